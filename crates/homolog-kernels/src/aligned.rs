//! Values that start on a cache line, so that no vector load straddles two.

use std::ops::{Deref, DerefMut};

use crate::tile::LANES;

#[derive(Default)]
pub struct Aligned {
    storage: Vec<f32>,
    start: usize,
}

impl Aligned {
    pub fn zeros(count: usize) -> Self {
        Self::within(vec![0.0; count + LANES])
    }

    /// For values that are read at random places.
    pub fn scattered(count: usize) -> Self {
        Self::within(crate::memory::on_huge_pages(vec![0.0; count + LANES]))
    }

    fn within(mut storage: Vec<f32>) -> Self {
        let count = storage.len() - LANES;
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
