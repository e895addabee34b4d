//! The objects that a URL stands for, by the rules for local folders and globs.

use std::collections::HashSet;
use std::io;
use std::path::{Path, PathBuf};

use datafusion::common::Result;
use futures::TryStreamExt;
use glob::{MatchOptions, Pattern};
use itertools::Itertools;
use object_store::path::Path as Key;
use object_store::{GetOptions, ObjectMeta, ObjectStoreExt};

use super::{Object, failed};
use crate::source::file::DataFile;
use crate::source::listing::{TABLE_LOGS, WILDCARDS, is_data, is_marker, not_data, table_log};
use crate::source::{ReadOptions, file_error};

impl Object {
    /// `url` is the one that names this.
    pub fn list(&self, url: &Path, options: &ReadOptions) -> Result<Vec<DataFile>> {
        let text = url.to_string_lossy();
        let bucket: String = text.split_inclusive('/').take(3).collect();
        let file = |meta: ObjectMeta| DataFile {
            path: PathBuf::from(format!("{}/{}", bucket.trim_end_matches('/'), meta.location)),
            size: meta.size,
            modified: meta.last_modified.into(),
            keys: Vec::new(),
            object: Some(Self { key: meta.location, e_tag: meta.e_tag, ..self.clone() }),
        };
        let key = self.key.as_ref();
        if self.is_signed || !(key.is_empty() || key.contains('*') || text.ends_with('/')) {
            match self.meta() {
                // Some tools stand an empty object in for a folder.
                Ok(meta) if meta.size == 0 && Path::new(key).extension().is_none() => {}
                Ok(meta) => return Ok(vec![file(meta)]),
                Err(error) if error.kind() == io::ErrorKind::NotFound && !self.is_web => {}
                Err(error) => return Err(failed(url, &error)),
            }
        }

        let root = key.split('/').take_while(|part| !part.contains(WILDCARDS)).join("/");
        let (store, prefix) = (self.store.clone(), Key::parse(&root)?);
        let objects: Vec<_> = match self.wait(async move { Ok(store.list(Some(&prefix)).try_collect().await?) }) {
            listed if self.is_web && listed.as_ref().ok().is_none_or(Vec::is_empty) => {
                return Err(file_error(url, "this server lists no such folder; name one file"));
            }
            listed => listed.map_err(|error| failed(url, &error))?,
        };
        let pattern = Pattern::new(key).map_err(|error| file_error(url, error))?;
        let by_folder = MatchOptions { require_literal_separator: true, ..MatchOptions::new() };
        let matches = |path: &&Path| *path == Path::new(key) || pattern.matches_path_with(path, by_folder);
        let keys: Vec<_> = objects.iter().map(|meta| PathBuf::from(meta.location.as_ref())).collect();
        let folders: HashSet<_> = keys.iter().flat_map(|key| key.ancestors().skip(1)).collect();

        let mut files = Vec::new();
        for (meta, path) in objects.into_iter().zip(&keys) {
            let Some(matched) = path.ancestors().filter(matches).last() else { continue };
            let is_folder = folders.contains(&**path) || meta.location.as_ref().ends_with("_$folder$");
            let (is_empty, file) = (meta.size == 0, file(meta).with_keys());
            let marker = path.ancestors().take_while(|part| *part != Path::new(&root)).filter(|part| is_marker(part));
            if let Some(marker) = marker.last() {
                let is_in_folder = marker != matched && marker.starts_with(matched);
                match TABLE_LOGS.iter().find(|log| is_in_folder && marker.ends_with(log)) {
                    Some(log) => return Err(table_log(url, log)),
                    None => continue,
                }
            }
            if is_empty && (is_folder || path.extension().is_none()) {
                continue;
            }
            if matched != path && !is_data(path, options) {
                return Err(not_data(&file.path, Path::new(&format!("{}/{root}", bucket.trim_end_matches('/')))));
            }
            files.push(file);
        }
        Ok(files)
    }

    fn meta(&self) -> io::Result<ObjectMeta> {
        let Self { store, key, is_web, .. } = self.clone();
        // A signed URL may allow nothing but GET.
        let first_byte = GetOptions::new().with_range(Some(0..1));
        self.wait(async move {
            Ok(if is_web { store.get_opts(&key, first_byte).await?.meta } else { store.head(&key).await? })
        })
    }

    /// Whether this is on a web server that sends only whole files.
    pub fn lacks_ranges(&self) -> bool {
        let is_unsupported = |error: io::Error| {
            matches!(error.downcast::<object_store::Error>(), Ok(object_store::Error::NotSupported { .. }))
        };
        self.is_web && self.meta().is_err_and(is_unsupported)
    }
}
