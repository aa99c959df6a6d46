//! The classes of examples.

use std::collections::{BTreeSet, HashMap};

use homolog_core::{Error, Result};

/// A class for each signal, node or graph, where it is known.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Labels {
    pub names: Vec<Option<String>>,
    /// They stand for whole numbers, and not for text.
    pub whole: bool,
}

fn whole(name: &str) -> Option<i64> {
    name.parse().ok().filter(|number: &i64| number.to_string() == name)
}

impl Labels {
    /// From a file, where only their spelling tells numbers from text.
    pub fn read(names: Vec<Option<String>>) -> Self {
        Self { whole: names.iter().flatten().all(|name| whole(name).is_some()), names }
    }

    /// The labels without every `n`th known one, and those alone.
    pub fn hold_out(&self, n: usize) -> Result<[Self; 2]> {
        homolog_core::error::require(n > 1, "hold_out", n, "2 or more")?;
        let mut parts = [self.clone(), self.clone()];
        let known = (0..self.names.len()).filter(|&k| self.names[k].is_some());
        known.zip(1..).for_each(|(k, rank)| parts[usize::from(rank % n != 0)].names[k] = None);
        Ok(parts)
    }

    /// Their classes in order. Numbers below a given `count` need not all occur.
    pub(super) fn classes(&self, count: Option<usize>) -> Result<Vec<String>> {
        let distinct: BTreeSet<_> = self.names.iter().flatten().collect();
        let mut sorted: Vec<_> = distinct.into_iter().map(|name| (whole(name), name)).collect();
        sorted.sort_unstable();
        let is_below = |count: usize| {
            sorted.iter().all(|class| class.0.is_some_and(|k| (0..count as i64).contains(&k)))
        };
        match count {
            Some(count) if is_below(count) => Ok((0..count).map(|k| k.to_string()).collect()),
            Some(count) if count != sorted.len() => {
                let (first, last) = (sorted[0].1, sorted[sorted.len() - 1].1);
                let problem = format!(
                    "it has {} classes from {first} to {last}, but the model has {count}",
                    sorted.len()
                );
                Err(Error::invalid(
                    "y",
                    problem,
                    "correct the labels, mask the unknown ones, or leave classes out",
                ))
            }
            None if sorted.len() < 2 => Err(Error::invalid(
                "y",
                "it has fewer than two classes",
                "give examples of each class",
            )),
            _ => Ok(sorted.into_iter().map(|class| class.1.clone()).collect()),
        }
    }

    /// Each one's place among the `classes`, after checking that there is one for each of `count` items.
    pub(super) fn places(
        &self,
        classes: &[String],
        count: usize,
        items: &str,
    ) -> Result<Vec<Option<usize>>> {
        if self.names.len() != count {
            let problem = format!("it has {} labels for {count} {items}", self.names.len());
            return Err(Error::invalid("y", problem, "give one for each"));
        } else if self.names.iter().all(Option::is_none) {
            return Err(Error::invalid("y", "no label is known", "give at least one"));
        }
        let known: HashMap<_, _> = classes.iter().zip(0..).collect();
        let place = |(k, name): (usize, &Option<String>)| {
            let unknown = |name| {
                let cure = format!("use one of {}", classes[..classes.len().min(12)].join(", "));
                Error::invalid(format!("y[{k}]"), format!("the model has no class {name:?}"), cure)
            };
            name.as_ref()
                .map(|name| known.get(name).copied().ok_or_else(|| unknown(name)))
                .transpose()
        };
        self.names.iter().enumerate().map(place).collect()
    }
}
