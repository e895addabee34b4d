//! One file of a table.

use std::path::Path;
use std::sync::Arc;

use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::Result;
use rayon::prelude::*;

use super::file::DataFile;
use super::format::identify;
use super::parquet::ParquetFile;
use super::text::TextFile;
use super::{InputFormat, ReadOptions, arrow, unique_names};

/// Text is sampled for its types: about so many bytes in all, and at least so many from each file.
const SAMPLE_BYTES: usize = 1 << 17;
const MIN_SAMPLE_BYTES: usize = 1 << 13;
/// Opening an object is nearly all waiting.
const REQUESTS_AT_ONCE: usize = 64;

#[derive(Clone, Debug)]
pub struct Shard {
    pub file: DataFile,
    pub shown: Arc<Path>,
    pub content: Content,
}

#[derive(Clone, Debug)]
pub enum Content {
    Parquet(ParquetFile),
    Arrow(SchemaRef),
    Text(TextFile),
}

impl Shard {
    /// Opens files in parallel. `shown` stands for a lone file's path in messages.
    pub fn open_all(files: &[DataFile], shown: Option<&Path>, options: &ReadOptions) -> Result<Vec<Self>> {
        let sample = MIN_SAMPLE_BYTES.max(SAMPLE_BYTES / files.len());
        let open = |file: &DataFile, like: Option<&TextFile>| {
            let shown = shown.unwrap_or(&file.path);
            let content = match identify(file, shown, options)? {
                (InputFormat::Parquet, _) => Content::Parquet(ParquetFile::open(file, shown)?),
                (InputFormat::Arrow, _) => Content::Arrow(arrow::open(file, shown)?.0),
                text => Content::Text(TextFile::open(file, shown, text, options, sample, like)?),
            };
            Ok(Self { file: file.clone(), shown: shown.into(), content })
        };
        let first = open(&files[0], None)?;
        let open_rest = || files[1..].par_iter().map(|file| open(file, first.text())).collect::<Vec<_>>();
        let rest = match files.get(1).and_then(|file| file.object.as_ref()) {
            Some(_) => {
                let threads = rayon::ThreadPoolBuilder::new().num_threads(REQUESTS_AT_ONCE.min(files.len())).build();
                threads.map_err(std::io::Error::other)?.install(open_rest)
            }
            None => open_rest(),
        };
        std::iter::once(Ok(first)).chain(rest).collect()
    }

    pub fn text(&self) -> Option<&TextFile> {
        if let Content::Text(text) = &self.content { Some(text) } else { None }
    }

    /// The schema of a file that has one.
    pub fn schema(&self) -> Option<&SchemaRef> {
        match &self.content {
            Content::Parquet(ParquetFile { schema, .. }) | Content::Arrow(schema) => Some(schema),
            Content::Text(_) => None,
        }
    }

    /// The columns' names, trimmed and all different.
    pub fn names(&self) -> Vec<String> {
        let stored = self.schema().into_iter().flat_map(|schema| schema.fields()).map(|field| field.name().clone());
        unique_names(self.text().map_or_else(|| stored.collect(), |text| text.names.to_vec()))
    }

    /// Whether one scan can read both.
    pub fn is_like(&self, other: &Self) -> bool {
        let same_columns = match (&self.content, &other.content) {
            (Content::Parquet(a), Content::Parquet(b)) => a.schema == b.schema,
            (Content::Arrow(a), Content::Arrow(b)) => a.fields() == b.fields(),
            (Content::Text(a), Content::Text(b)) => a.names == b.names,
            _ => false,
        };
        same_columns && self.key_names().eq(other.key_names())
    }

    pub fn key_names(&self) -> impl Iterator<Item = &String> {
        self.file.keys.iter().map(|(name, _)| name)
    }

    /// What was detected.
    pub fn describe(&self) -> String {
        match &self.content {
            Content::Parquet(_) => InputFormat::Parquet.name().into(),
            Content::Arrow(_) => InputFormat::Arrow.name().into(),
            Content::Text(text) => text.describe(),
        }
    }
}
