//! Lists of values by key, in one allocation.

use homolog_kernels::blocks;
use homolog_kernels::memory::{on_huge_pages, scattered};

/// From this many keys on, a write to each key's place would miss the cache.
const MANY_KEYS: usize = 1 << 17;

#[derive(Clone)]
pub(crate) struct Grouped<T> {
    pub offsets: Vec<usize>,
    pub values: Vec<T>,
}

/// Where each key's values start, and last their number.
fn starts(count: usize, keys: impl Iterator<Item = usize>) -> Vec<usize> {
    let mut starts = vec![0; count + 1];
    keys.for_each(|key| starts[key + 1] += 1);
    (1..=count).for_each(|key| starts[key] += starts[key - 1]);
    starts
}

fn blank<T: Copy + Default>(count: usize, spare: usize) -> Vec<T> {
    let mut values = on_huge_pages(vec![T::default(); count + spare]);
    values.truncate(count);
    values
}

/// Gives each key's next free place in turn.
#[inline(always)]
fn take(places: &mut [usize], key: usize) -> usize {
    places[key] += 1;
    places[key] - 1
}

impl<T: Copy + Default + Send + Sync> Grouped<T> {
    /// Each key's values keep their order.
    pub fn new(count: usize, entries: impl Iterator<Item = (usize, T)> + Clone) -> Self {
        Self::with_room(count, entries, 0)
    }

    /// The same, where the values can grow by `spare` without moving.
    pub fn with_room(
        count: usize,
        entries: impl Iterator<Item = (usize, T)> + Clone,
        spare: usize,
    ) -> Self {
        if count >= MANY_KEYS {
            return Self::by_buckets(count, entries, spare);
        }
        let offsets = starts(count, entries.clone().map(|entry| entry.0));
        let (mut values, mut places) = (blank(offsets[count], spare), offsets.clone());
        entries.for_each(|(key, value)| values[take(&mut places, key)] = value);
        Self { offsets, values }
    }

    /// From each key's values in turn, which are at most `total` in all.
    pub fn from_rows(
        count: usize,
        total: usize,
        rows: impl Iterator<Item = impl Iterator<Item = T>>,
    ) -> Self {
        let (mut offsets, mut values) = (scattered(count + 1, [0]), scattered(total, []));
        for row in rows {
            values.extend(row);
            offsets.push(values.len());
        }
        Self { offsets, values }
    }

    /// Groups by the keys' high bits, and then each bucket, which fits the cache, by their low bits.
    fn by_buckets(
        count: usize,
        entries: impl Iterator<Item = (usize, T)> + Clone,
        spare: usize,
    ) -> Self {
        let shift = (count.ilog2() - 6).min(u16::BITS);
        let mut places =
            starts(count.div_ceil(1 << shift), entries.clone().map(|entry| entry.0 >> shift));
        let (firsts, total) = (places.clone(), places[places.len() - 1]);
        let (mut values, mut keys) = (blank(total, spare), on_huge_pages(vec![0u16; total]));
        entries.for_each(|(key, value)| {
            let place = take(&mut places, key >> shift);
            (values[place], keys[place]) = (value, (key & ((1 << shift) - 1)) as u16);
        });
        let (mut offsets, mut rest) = (on_huge_pages(vec![0; count + 1]), &mut values[..]);
        let tasks = offsets[..count].chunks_mut(1 << shift).zip(firsts.array_windows()).map(
            |(offsets, &[first, end])| {
                (
                    offsets,
                    first,
                    &keys[first..end],
                    rest.split_off_mut(..end - first).unwrap_or_default(),
                )
            },
        );
        blocks::map_in_order(tasks.collect(), Vec::new, |copy, (offsets, first, keys, values)| {
            let mut places = starts(offsets.len(), keys.iter().map(|&key| key.into()));
            offsets.iter_mut().zip(&places).for_each(|(offset, place)| *offset = first + place);
            values.clone_into(copy);
            keys.iter()
                .zip(copy)
                .for_each(|(&key, value)| values[take(&mut places, key.into())] = *value);
        });
        offsets[count] = total;
        Self { offsets, values }
    }

    #[inline]
    pub fn of(&self, key: usize) -> &[T] {
        &self.values[self.offsets[key]..self.offsets[key + 1]]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn equals_a_stable_sort() {
        for count in [1, 9, MANY_KEYS, 3 * MANY_KEYS + 5] {
            let entries = (0..200_000usize).map(|k| (count - 1 - k * k % count, k));
            let (grouped, mut sorted) =
                (Grouped::new(count, entries.clone()), entries.collect::<Vec<_>>());
            sorted.sort();
            assert!(
                (0..count)
                    .flat_map(|key| grouped.of(key).iter().map(move |&k| (key, k)))
                    .eq(sorted)
            );
        }
    }
}
