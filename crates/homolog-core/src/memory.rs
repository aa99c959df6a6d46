//! Refuses work that would not fit in memory, before anything is allocated.

use crate::error::{Error, Result};

/// Requests below this are granted without asking the system, which takes a while.
const SMALL_BYTES: f64 = 2e8;

/// Fails unless `bytes` more fit in memory; `work` names what needs them.
pub fn reserve(bytes: f64, work: impl FnOnce() -> String) -> Result<()> {
    if bytes < SMALL_BYTES {
        return Ok(());
    }
    let mut system = sysinfo::System::new();
    system.refresh_memory();
    // A container's own cache counts as used there, so only its resident memory is subtracted.
    let container =
        system.cgroup_limits().map(|limit| limit.total_memory.saturating_sub(limit.rss));
    let known = [Some(system.available_memory()), container, address_space_limit()];
    match known.into_iter().flatten().filter(|&free| free > 0).min() {
        Some(free) if bytes > free as f64 => {
            Err(Error::TooLarge { work: work(), needed_bytes: bytes, available_bytes: free as f64 })
        }
        _ => Ok(()),
    }
}

/// Has the allocator keep freed blocks of a few megabytes, which a job on images asks for again and
/// again. glibc returns them to the system until it has seen a larger one freed, and touching their
/// pages anew then takes a third of the time. The block itself is never touched.
pub fn keep_freed_blocks() {
    static ONCE: std::sync::Once = std::sync::Once::new();
    ONCE.call_once(|| drop(std::hint::black_box(Vec::<u8>::with_capacity(30 << 20))));
}

#[cfg(unix)]
fn address_space_limit() -> Option<u64> {
    rustix::process::getrlimit(rustix::process::Resource::As).current
}

#[cfg(not(unix))]
fn address_space_limit() -> Option<u64> {
    None
}
