//! From a path to a table, by the rules in `docs/files.md`.
//!
//! [`listing`] finds the files, each is opened as a [`shard`], and [`table`] matches their
//! [`columns`] by name. [`catalog`] is how SQL finds such tables, by name or by path.

mod arrow;
mod catalog;
mod columns;
mod exact;
mod external;
mod format;
mod listing;
mod options;
mod parquet;
mod reading;
mod shard;
mod stream;
mod table;
mod text;

use std::fmt::Display;
use std::path::Path;

pub(crate) use catalog::FileCatalog;
pub(crate) use columns::{Column, Stray, fold_case, unique_names};
use datafusion::common::DataFusionError;
pub(crate) use external::ExternalTables;
pub use format::{InputFormat, table_name};
pub use listing::expand_home;
pub use options::{ReadOptions, parse_encoding, parse_separator};
pub(crate) use reading::Reading;
pub(crate) use table::FileTable;

fn file_error(path: &Path, fault: impl Display) -> DataFusionError {
    DataFusionError::Execution(format!("{}: {fault}", path.display()))
}
