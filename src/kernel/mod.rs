//! Sorting, and the vector instructions that the processor turns out to have.

mod cancel;
mod scatter;
pub mod sort;
#[cfg(target_arch = "x86_64")]
#[allow(unsafe_code)]
mod x86;

pub use cancel::{Cancel, CancelOnDrop};
pub use scatter::{counting_sort, in_eights, map_in_eights, scatter};
pub use sort::{Kernel, partition_without_branches, sort_by_wide_key};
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

/// One bit for each item, lowest first.
#[inline]
pub fn pack_bits<T: Copy>(items: &[T], is_set: impl Fn(T) -> bool) -> Vec<u8> {
    vectorised(
        #[inline(always)]
        || {
            let mut flags = vec![0; items.len().next_multiple_of(8)];
            flags.iter_mut().zip(items).for_each(|(flag, &item)| *flag = u8::from(is_set(item)));
            // The product's top byte has the lowest bit of each byte.
            let pack = |&eight| (u64::from_le_bytes(eight).wrapping_mul(0x0102_0408_1020_4080) >> 56) as u8;
            flags.as_chunks().0.iter().map(pack).collect()
        },
    )
}
