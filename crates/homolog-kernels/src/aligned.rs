//! Values that start on a cache line, so that no vector load straddles two.

use std::ops::{Deref, DerefMut};

use memmap2::MmapMut;

use crate::tile::LANES;

#[derive(Default)]
pub struct Aligned {
    storage: Vec<f32>,
    start: usize,
}

impl Aligned {
    pub fn zeros(count: usize) -> Self {
        let mut storage = vec![0.0f32; count + LANES];
        let start = storage.as_ptr().align_offset(4 * LANES).min(LANES);
        storage.truncate(start + count);
        Self { storage, start }
    }
}

impl Deref for Aligned {
    type Target = [f32];

    #[inline(always)]
    fn deref(&self) -> &[f32] {
        &self.storage[self.start..]
    }
}

impl DerefMut for Aligned {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [f32] {
        &mut self.storage[self.start..]
    }
}

/// Aligned values that are read at random places. Many of them lie on huge pages, because finding a
/// small page would cost more than the read itself.
pub enum Scattered {
    Few(Aligned),
    Many(MmapMut),
}

impl Scattered {
    pub fn zeros(count: usize) -> Self {
        let Some(Ok(map)) = (count >= 1 << 20).then(|| MmapMut::map_anon(4 * count)) else {
            return Self::Few(Aligned::zeros(count));
        };
        #[cfg(target_os = "linux")]
        drop(map.advise(memmap2::Advice::HugePage));
        Self::Many(map)
    }

    pub fn values(&mut self) -> &mut [f32] {
        match self {
            Self::Few(values) => values,
            Self::Many(map) => bytemuck::cast_slice_mut(map),
        }
    }
}
