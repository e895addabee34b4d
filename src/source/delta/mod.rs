//! What a Delta table's log says of its current version.

#[cfg(feature = "delta")]
mod log;

use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;

#[cfg(feature = "delta")]
pub use self::log::live_files;

/// What the log says of one file.
#[derive(Debug, PartialEq)]
pub struct DeltaFile {
    /// Those of the whole table.
    pub columns: Arc<[DeltaColumn]>,
    pub keys: Vec<(String, String)>,
    /// The numbers of its deleted rows, ascending.
    pub deleted: Vec<u64>,
}

#[derive(Debug, PartialEq)]
pub struct DeltaColumn {
    pub name: String,
    /// Its name in the files, which outlasts a renaming.
    pub stored_name: String,
    pub data_type: DataType,
}

#[cfg(not(feature = "delta"))]
#[expect(clippy::unused_async, reason = "as with the feature")]
pub async fn live_files(
    tree: &super::listing::Tree,
    table: &std::path::Path,
) -> datafusion::common::Result<std::collections::HashMap<std::path::PathBuf, Arc<DeltaFile>>> {
    Err(super::file_error(&tree.shown(table), "this build reads no Delta tables; turn on rocql's feature `delta`"))
}
