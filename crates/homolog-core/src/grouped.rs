//! Lists of values by key, in one allocation.

use homolog_kernels::memory::{on_huge_pages, scattered};

pub(crate) struct Grouped<T> {
    pub offsets: Vec<usize>,
    pub values: Vec<T>,
}

impl<T: Copy + Default> Grouped<T> {
    /// Each key's values keep their order.
    pub fn new(count: usize, entries: impl Iterator<Item = (usize, T)> + Clone) -> Self {
        let mut offsets = on_huge_pages(vec![0; count + 2]);
        entries.clone().for_each(|(key, _)| offsets[key + 2] += 1);
        (2..offsets.len()).for_each(|key| offsets[key] += offsets[key - 1]);
        let mut values = scattered(offsets[count + 1], std::iter::repeat(T::default()));
        entries.for_each(|(key, value)| {
            values[offsets[key + 1]] = value;
            offsets[key + 1] += 1;
        });
        offsets.pop();
        Self { offsets, values }
    }

    #[inline]
    pub fn of(&self, key: usize) -> &[T] {
        &self.values[self.offsets[key]..self.offsets[key + 1]]
    }
}
