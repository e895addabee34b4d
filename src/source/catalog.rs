//! The default schema: tables in memory, files by name, and files by path.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard};

use async_trait::async_trait;
use datafusion::catalog::{MemorySchemaProvider, SchemaProvider, TableProvider};
use datafusion::common::runtime::SpawnedTask;
use datafusion::common::{DataFusionError, Result};
use datafusion::logical_expr::TableType;
use tempfile::NamedTempFile;

use super::reading::{Doubt, lock};
use super::remote::failed;
use super::stream::joined;
use super::table::{FileTable, Location};
use super::{ReadOptions, Reading, Stores, expand_path, file_error, hide_secrets, is_url, storage_fault};
use crate::kernel::{Cancel, CancelOnDrop};
use crate::state::workspace::spill_error;

#[derive(Debug)]
pub struct FileCatalog {
    in_memory: MemorySchemaProvider,
    /// Every table of files that has been used, as it was last seen, and whether it was given a name.
    files: Mutex<BTreeMap<String, (Arc<FileTable>, bool)>>,
    pub options: ReadOptions,
    temp_dir: PathBuf,
    stores: Arc<Stores>,
}

impl FileCatalog {
    pub fn new(options: ReadOptions, temp_dir: PathBuf, stores: Arc<Stores>) -> Self {
        Self { in_memory: MemorySchemaProvider::new(), files: Mutex::default(), options, temp_dir, stores }
    }

    fn files(&self) -> MutexGuard<'_, BTreeMap<String, (Arc<FileTable>, bool)>> {
        lock(&self.files)
    }

    /// Opens a file, a folder, a glob, a URL or a named pipe.
    pub async fn open(&self, path: &Path, options: ReadOptions) -> Result<Arc<FileTable>> {
        let path = expand_path(path);
        if path.metadata().is_ok_and(|metadata| !metadata.is_file() && !metadata.is_dir()) {
            let pipe = File::open(&path).map_err(|error| file_error(&path, error))?;
            return self.open_stream(&path, pipe, options).await;
        }
        if is_url(&path) {
            let (stores, url) = (Arc::clone(&self.stores), path.clone());
            let whole = move |_: &Cancel| {
                let object = stores.object(&url)?;
                object.lacks_ranges().then(|| object.whole().map_err(|error| failed(&url, &error))).transpose()
            };
            if let Some(whole) = blocking(whole).await? {
                return self.open_stream(hide_secrets(&path.to_string_lossy()).as_ref(), whole, options).await;
            }
        }
        let location = Location { path, options, copy: None, stores: Arc::clone(&self.stores) };
        blocking(move |_| FileTable::open(location.clone(), &location.list()?).map(Arc::new)).await
    }

    /// Copies a stream to the temp folder, since it may be read more than once.
    pub async fn open_stream(
        &self,
        shown: &Path,
        mut stream: impl Read + Send + 'static,
        options: ReadOptions,
    ) -> Result<Arc<FileTable>> {
        let (folder, source) = (self.temp_dir.clone(), shown.to_owned());
        let failed = move |error: io::Error| match storage_fault(&error) {
            Some(fault) => file_error(&source, fault),
            None => DataFusionError::Execution(spill_error(&folder, &error).to_string()),
        };
        // Held here, so that it is removed even while the copying waits on a silent pipe.
        let copy = NamedTempFile::with_prefix_in("rocql-", &self.temp_dir).map_err(&failed)?;
        let mut file = copy.reopen().map_err(&failed)?;
        blocking(move |_| io::copy(&mut stream, &mut file).map_err(failed)).await?;
        let (copy, stores) = (Some(Arc::new(copy)), Arc::clone(&self.stores));
        let location = Location { path: shown.into(), options, copy, stores };
        blocking(move |_| FileTable::open(location.clone(), &location.list()?).map(Arc::new)).await
    }

    /// The table with this name or path as its files are now, perhaps with the types of a sample.
    async fn current(&self, name: &str) -> Result<Option<Arc<FileTable>>> {
        let known = self.files().get(name).map(|(table, _)| Arc::clone(table));
        let table = match known {
            Some(known) => {
                let refresh = move |_: &Cancel| match known.location.list()? {
                    files if files.iter().eq(known.files()) => Ok(known),
                    files => FileTable::open(known.location.clone(), &files).map(Arc::new),
                };
                blocking(refresh).await?
            }
            None if name.contains(['/', '\\', '.', '*', '?']) || Path::new(name).exists() => {
                self.open(name.as_ref(), self.options.clone()).await?
            }
            None => return Ok(None),
        };
        self.remember(name, &table);
        Ok(Some(table))
    }

    fn remember(&self, name: &str, table: &Arc<FileTable>) {
        self.files().entry(name.to_owned()).or_insert_with(|| (Arc::clone(table), false)).0 = Arc::clone(table);
    }

    async fn settle(&self, name: &str, table: &Arc<FileTable>, columns: BTreeSet<usize>) -> Result<Arc<FileTable>> {
        let guessed = Arc::clone(table);
        let table =
            blocking(move |cancel| guessed.settle(&columns, cancel)).await?.map_or_else(|| Arc::clone(table), Arc::new);
        self.remember(name, &table);
        Ok(table)
    }

    /// Settles the types that a statement was planned on but has not proved. True if one was wrong.
    pub async fn correct(&self, doubts: Vec<Doubt>) -> Result<bool> {
        let mut corrected = false;
        for (name, guessed, columns) in doubts {
            corrected |= !self.settle(&name, &guessed, columns).await?.is_read_like(&guessed);
        }
        Ok(corrected)
    }

    /// Fails with the file to blame, if one of the statement's Parquet files is damaged.
    pub async fn find_damage(reading: &Reading) -> Result<()> {
        let tables = reading.tables();
        blocking(move |cancel| tables.iter().try_for_each(|table| table.check_parquet(cancel))).await
    }

    /// Fails if one of the statement's files has changed since it was planned.
    pub async fn check_unchanged(reading: &Reading) -> Result<()> {
        let tables = reading.tables();
        if tables.is_empty() {
            return Ok(());
        }
        blocking(move |_| tables.iter().try_for_each(|table| table.check_unchanged())).await
    }

    /// Every table of files that has been used.
    pub fn known_tables(&self) -> Vec<Arc<FileTable>> {
        self.files().values().map(|(table, _)| Arc::clone(table)).collect()
    }

    /// The tables of files that were given a name.
    pub fn named_tables(&self) -> Vec<Arc<FileTable>> {
        self.files().values().filter(|(_, named)| *named).map(|(table, _)| Arc::clone(table)).collect()
    }

    /// A table of files, if `name` is one.
    pub async fn file_table(&self, name: &str) -> Result<Option<Arc<FileTable>>> {
        let reading = Reading::current();
        if let Some(table) = reading.as_ref().and_then(|reading| reading.table(name)) {
            return Ok(Some(table));
        }
        if self.in_memory.table_exist(name) {
            return Ok(None);
        }
        let Some(mut table) = self.current(name).await? else { return Ok(None) };
        if !reading.as_ref().is_some_and(|reading| reading.may_guess) {
            table = self.settle(name, &table, (0..table.columns.len()).collect()).await?;
        }
        reading.inspect(|reading| reading.note_table(name, &table));
        Ok(Some(table))
    }
}

/// Runs `work` off the async threads, and asks it to stop if this is dropped.
async fn blocking<T: Send + 'static>(work: impl FnOnce(&Cancel) -> Result<T> + Send + 'static) -> Result<T> {
    let guard = CancelOnDrop::default();
    let cancel = guard.0.clone();
    joined(SpawnedTask::spawn_blocking(move || work(&cancel))).await
}

#[async_trait]
impl SchemaProvider for FileCatalog {
    fn table_names(&self) -> Vec<String> {
        let named = self.files().iter().filter(|(_, (_, named))| *named).map(|(name, _)| name.clone()).collect();
        let mut names = [named, self.in_memory.table_names()].concat();
        names.sort();
        names
    }

    async fn table(&self, name: &str) -> Result<Option<Arc<dyn TableProvider>>> {
        match self.file_table(name).await? {
            Some(table) => Ok(Some(table)),
            None => self.in_memory.table(name).await,
        }
    }

    async fn table_type(&self, name: &str) -> Result<Option<TableType>> {
        Ok(self.in_memory.table_type(name).await?.or_else(|| self.table_exist(name).then_some(TableType::Base)))
    }

    fn register_table(&self, name: String, table: Arc<dyn TableProvider>) -> Result<Option<Arc<dyn TableProvider>>> {
        let replaced = self.deregister_table(&name)?;
        match (Arc::clone(&table) as Arc<dyn std::any::Any + Send + Sync>).downcast::<FileTable>() {
            Ok(files) => _ = self.files().insert(name, (files, true)),
            Err(_) => _ = self.in_memory.register_table(name, table)?,
        }
        Ok(replaced)
    }

    fn deregister_table(&self, name: &str) -> Result<Option<Arc<dyn TableProvider>>> {
        let files = self.files().remove(name).map(|(table, _)| table as Arc<dyn TableProvider>);
        Ok(self.in_memory.deregister_table(name)?.or(files))
    }

    fn table_exist(&self, name: &str) -> bool {
        self.in_memory.table_exist(name) || self.files().get(name).is_some_and(|(_, named)| *named)
    }
}
