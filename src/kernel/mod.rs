//! Sorting, and the vector instructions that the processor turns out to have.

mod cancel;
pub mod sort;
#[cfg(target_arch = "x86_64")]
#[allow(unsafe_code)]
mod x86;

pub use cancel::{Cancel, CancelOnDrop};
pub use sort::{Kernel, sort_by_wide_key};
#[cfg(target_arch = "x86_64")]
pub use x86::{prefetch, vectorised};

/// Runs `work`. Other processors have no wider vectors to choose at run time.
#[cfg(not(target_arch = "x86_64"))]
pub fn vectorised<R>(work: impl FnOnce() -> R) -> R {
    work()
}

/// Asks for `items[at]` to be brought into the cache, on processors where that has been measured.
#[cfg(not(target_arch = "x86_64"))]
pub fn prefetch<T>(_items: &[T], _at: usize) {}

/// Visits `items`, reading eight before visiting any. A loop that writes to computed places is
/// nearly twice as fast this way where the processor may not read ahead of such writes, as in most
/// virtual machines.
#[inline(always)]
pub fn in_eights<T: Copy>(mut items: impl ExactSizeIterator<Item = T>, mut visit: impl FnMut(T)) {
    while items.len() >= 8 {
        let eight: [_; 8] = std::array::from_fn(|_| items.next());
        eight.into_iter().flatten().for_each(&mut visit);
    }
    items.for_each(visit);
}
