//! Ranked scores: rows kept as sortable integers, in memory or on disk, and traced into curves.
//!
//! A row goes into a [`Store`] (many groups) or a [`Frame`] (one group, asked again and again).
//! Either hands each group on as sorted [`Part`]s, which [`with_curve`] turns into operating points.

mod entry;
mod frame;
mod group;
mod merge;
mod paired;
mod part;
mod store;
mod tally;
mod trace;

pub use entry::{Entry, Key, Paired, Rows, Score, Weighted};
pub use frame::Frame;
pub use group::{Source, answer_groups};
pub use paired::paired_placements;
pub use part::Part;
pub use store::Store;
pub use trace::with_curve;
