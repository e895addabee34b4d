//! Sorting, and the vector instructions that the processor turns out to have.

mod cancel;
pub mod sort;
#[cfg(target_arch = "x86_64")]
#[allow(unsafe_code)]
mod x86;

pub use cancel::{Cancel, CancelOnDrop};
pub use sort::{Kernel, sort_by_wide_key};
#[cfg(target_arch = "x86_64")]
pub use x86::vectorised;

/// Runs `work`. Other processors have no wider vectors to choose at run time.
#[cfg(not(target_arch = "x86_64"))]
pub fn vectorised<R>(work: impl FnOnce() -> R) -> R {
    work()
}
