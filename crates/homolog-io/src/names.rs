//! Names and their indices.

use foldhash::HashMap;

/// The names of some items, both ways round.
#[derive(Clone, Debug, Default)]
pub struct Names {
    list: Vec<String>,
    indices: HashMap<String, usize>,
}

impl Names {
    pub fn new(names: &[String]) -> Self {
        Self { list: names.to_vec(), indices: names.iter().cloned().zip(0..).collect() }
    }

    /// The given names, or else the indices as text.
    pub fn or_indices(names: Option<&[String]>, count: usize) -> Self {
        names.map_or_else(
            || Self::new(&(0..count).map(|index| index.to_string()).collect::<Vec<_>>()),
            Self::new,
        )
    }

    pub fn get(&self, index: usize) -> &str {
        &self.list[index]
    }

    pub fn find(&self, name: &str) -> Option<usize> {
        self.indices.get(name).copied()
    }

    pub(crate) fn len(&self) -> usize {
        self.list.len()
    }

    pub(crate) fn is_distinct(&self) -> bool {
        self.indices.len() == self.list.len()
    }

    /// The index of a name, which is added if it is new.
    pub(crate) fn intern(&mut self, name: &str) -> usize {
        self.find(name).unwrap_or_else(|| {
            self.indices.insert(name.into(), self.list.len());
            self.list.push(name.into());
            self.list.len() - 1
        })
    }

    pub(crate) fn into_vec(self) -> Vec<String> {
        self.list
    }
}
