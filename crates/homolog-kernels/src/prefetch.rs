//! Asks for memory before it is needed.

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
