//! Hints for memory that is read at random places.

#[cfg(target_arch = "x86_64")]
fearless_simd::kernel!(
    #[inline(always)]
    fn fetch(_token: Sse2, address: *const i8) {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T1 }>(address)
    }
);

/// Starts to load the cache line of `values[at]`, where the processor can. Any `at` is harmless.
#[inline(always)]
pub fn prefetch<T>(values: &[T], at: usize) {
    let _address = values.as_ptr().wrapping_add(at);
    #[cfg(target_arch = "x86_64")]
    if let Some(token) = fearless_simd::Level::baseline().as_sse2() {
        fetch(token, _address.cast());
    }
}

/// Starts to load the lists of the `keys` that are soon to be read, in turn.
#[inline(always)]
pub fn prefetch_lists<T>(offsets: &[usize], values: &[T], keys: &[u32]) {
    let [near, far] = [4, 8].map(|ahead| keys.get(ahead).map_or(usize::MAX, |&key| key as usize));
    prefetch(offsets, far);
    offsets
        .get(near)
        .inspect(|&&first| [0, 8].into_iter().for_each(|ahead| prefetch(values, first + ahead)));
}

/// Asks for huge pages under a large allocation that is not yet touched. With small ones, finding the page
/// costs a random read more than the read itself.
#[allow(unsafe_code)]
pub fn on_huge_pages<T>(#[allow(unused_mut)] mut values: Vec<T>) -> Vec<T> {
    #[cfg(target_os = "linux")]
    {
        const HUGE: usize = 2 << 20;
        let (start, bytes) = (values.as_mut_ptr().cast::<u8>(), values.capacity() * size_of::<T>());
        let skipped = start.align_offset(HUGE);
        let length = bytes.saturating_sub(skipped) / HUGE * HUGE;
        if length > 0 {
            let advice = rustix::mm::Advice::LinuxHugepage;
            // SAFETY: the range lies within the vector's own allocation, and this advice changes no content.
            _ = unsafe { rustix::mm::madvise(start.wrapping_add(skipped).cast(), length, advice) };
        }
    }
    values
}

/// Collects `count` items, or fewer, onto huge pages.
pub fn scattered<T>(count: usize, items: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut values = on_huge_pages(Vec::with_capacity(count));
    values.extend(items.into_iter().take(count));
    values
}

/// A copy on huge pages, made by all threads.
pub fn copied<T: Copy + Default + Send + Sync>(values: &[T]) -> Vec<T> {
    let mut copy = on_huge_pages(vec![T::default(); values.len()]);
    crate::blocks::update(&mut copy, values, |out, value| *out = value);
    copy
}

#[cfg(test)]
mod tests {
    #[test]
    fn hints_change_no_value() {
        let values = super::scattered(3 << 20, 0u32..);
        super::prefetch(&values, usize::MAX);
        assert!(super::copied(&values).into_iter().eq(0..3 << 20));
    }
}
