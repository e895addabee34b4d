//! From a path to a table, by the rules in `docs/files.md`.
//!
//! [`listing`] finds the files, each is opened as a [`shard`], and [`table`] matches their
//! [`columns`] by name. [`catalog`] is how SQL finds such tables, by name or by path.

mod arrow;
mod catalog;
mod columns;
mod exact;
mod external;
mod file;
mod format;
mod identity;
mod listing;
mod options;
mod parquet;
mod reading;
mod remote;
mod shard;
mod stream;
mod table;
mod text;
#[cfg(feature = "cluster")]
mod wire;

use std::fmt::Display;
use std::path::Path;

pub(crate) use catalog::FileCatalog;
pub(crate) use columns::{Column, Stray, fold_case, sql_names, unique_names};
use datafusion::common::DataFusionError;
pub(crate) use external::ExternalTables;
pub use format::{InputFormat, table_name};
pub use identity::Identity;
pub use listing::expand_path;
pub use options::{ReadOptions, parse_encoding, parse_separator};
pub(crate) use reading::{Reading, lock, rows_scanned};
pub(crate) use remote::{Stores, storage_fault};
pub use remote::{download, hide_secrets, is_url, may_hold_secret, upload};
pub(crate) use table::FileTable;
#[cfg(feature = "cluster")]
pub(crate) use {exact::exact_double, parquet::RowGroupStarts, stream::StreamExec, wire::StreamScan};

fn file_error(path: &Path, fault: impl Display) -> DataFusionError {
    DataFusionError::Execution(format!("{}: {fault}", hide_secrets(&path.to_string_lossy())))
}
