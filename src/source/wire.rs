//! A scan of text or Arrow files, as it travels to a worker.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::Result;
use datafusion::physical_plan::ExecutionPlan;
use serde::{Deserialize, Serialize};

use super::file::DataFile;
use super::shard::{Content, Shard};
use super::table::Selection;
use super::text::Detected;
use super::{Stores, StreamExec, is_url};

/// A [`StreamExec`] but for its schema.
#[derive(Serialize, Deserialize)]
pub struct StreamScan {
    columns: Selection,
    files: Vec<File>,
    partitions: usize,
}

#[derive(Serialize, Deserialize)]
struct File {
    /// From the root, or as a URL.
    path: PathBuf,
    shown: PathBuf,
    size: u64,
    modified: SystemTime,
    keys: Vec<(String, String)>,
    /// Absent for Arrow.
    text: Option<Detected>,
}

impl StreamScan {
    pub fn of(scan: &StreamExec) -> Result<Self> {
        let file = |shard: &Arc<Shard>| {
            let DataFile { path, size, modified, keys, object } = shard.file.clone();
            let path = match object {
                Some(object) => object.url().into(),
                None => std::path::absolute(path)?,
            };
            Ok(File {
                path,
                shown: shard.shown.to_path_buf(),
                size,
                modified,
                keys,
                text: shard.text().map(Detected::of),
            })
        };
        let files = scan.shards.iter().map(file).collect::<Result<_>>()?;
        Ok(Self { columns: Selection::clone(&scan.columns), files, partitions: scan.partitions() })
    }

    pub fn into_exec(self, schema: &SchemaRef, stores: &Arc<Stores>) -> Result<StreamExec> {
        let shard = |File { path, shown, size, modified, keys, text }| {
            let object = is_url(&path).then(|| stores.object(&path)).transpose()?;
            let (file, shown) = (DataFile { path, size, modified, keys, object }, Arc::<Path>::from(shown));
            let content = match text {
                Some(detected) => Content::Text(detected.apply(file.clone(), Arc::clone(&shown))),
                None => Content::Arrow(Arc::clone(schema)),
            };
            Ok(Arc::new(Shard { file, shown, content }))
        };
        let shards = self.files.into_iter().map(shard).collect::<Result<_>>()?;
        Ok(StreamExec::new(Arc::clone(schema), self.columns, shards, self.partitions, None))
    }
}

impl StreamExec {
    /// The scan of one of so many runs of its files.
    pub fn share(&self, share: usize, shares: usize) -> Self {
        let (columns, shards) = (Selection::clone(&self.columns), self.run(share, shares).to_vec());
        Self::new(self.schema(), columns, shards, self.partitions(), None)
    }

    /// The path, size and time of each of its local files.
    pub fn local_files(&self) -> impl Iterator<Item = (PathBuf, u64, SystemTime)> {
        let files = self.shards.iter().map(|shard| &shard.file).filter(|file| file.object.is_none());
        files.map(|file| (file.path.clone(), file.size, file.modified))
    }
}
