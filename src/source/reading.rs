//! What one statement reads.
//!
//! Knowing a text column's type takes all its cells, and parsing a file twice takes twice as long.
//! So a statement is planned on the types of a sample, and its scans refuse any value that does not
//! fit. A metric has read everything before its first row, which proves the sample right. Otherwise
//! the session has the types settled before it yields a row, and starts again if they changed.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::Poll;

use datafusion::arrow::array::RecordBatch;
use datafusion::common::Result;
use datafusion::physical_plan::ExecutionPlan;
use futures::StreamExt;
use futures::stream::{self, BoxStream};

use itertools::Itertools;

use super::{Column, FileTable};

tokio::task_local! {
    static CURRENT: Arc<Reading>;
}

/// A table's name in the statement, the table, and some of its columns.
pub type Doubt = (String, Arc<FileTable>, BTreeSet<usize>);

#[derive(Debug, Default)]
pub struct Reading {
    /// Whether tables may be planned on the types of a sample.
    pub(super) may_guess: bool,
    /// The tables that were looked up, and the columns scanned.
    tables: Mutex<Vec<Doubt>>,
    files: Mutex<Vec<PathBuf>>,
    unfinished_scans: AtomicUsize,
    scan_failed: AtomicBool,
    /// Absent unless scans run elsewhere.
    is_proved_by_first_row: Mutex<Option<bool>>,
}

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// How many rows the scans of a plan have yielded so far.
pub fn rows_scanned(plan: &Arc<dyn ExecutionPlan>) -> usize {
    let own = plan.metrics().filter(|_| matches!(plan.name(), "DataSourceExec" | "StreamExec"));
    own.and_then(|metrics| metrics.output_rows()).unwrap_or_else(|| plan.children().into_iter().map(rows_scanned).sum())
}

impl Reading {
    pub fn new(may_guess: bool) -> Arc<Self> {
        Arc::new(Self { may_guess, ..Self::default() })
    }

    /// Records what `planning` looks up and scans. DataFusion has no other way to pass this down.
    pub async fn scope<T>(self: &Arc<Self>, planning: impl Future<Output = T>) -> T {
        CURRENT.scope(Arc::clone(self), planning).await
    }

    pub fn current() -> Option<Arc<Self>> {
        CURRENT.try_with(Arc::clone).ok()
    }

    pub(super) fn table(&self, name: &str) -> Option<Arc<FileTable>> {
        lock(&self.tables).iter().find(|(known, ..)| known == name).map(|(_, table, _)| Arc::clone(table))
    }

    pub(super) fn note_table(&self, name: &str, table: &Arc<FileTable>) {
        lock(&self.files).extend(table.files().map(|file| file.path.clone()));
        lock(&self.tables).push((name.to_owned(), Arc::clone(table), BTreeSet::new()));
    }

    /// Whether this statement looked `table` up itself, and did not get it from a view.
    pub(super) fn note_scan(&self, table: &FileTable, columns: &[usize]) -> bool {
        lock(&self.files).extend(table.files().map(|file| file.path.clone()));
        let mut tables = lock(&self.tables);
        tables
            .iter_mut()
            .find(|(_, known, _)| std::ptr::eq(Arc::as_ptr(known), table))
            .map(|(.., scanned)| scanned.extend(columns))
            .is_some()
    }

    pub(super) fn scans_planned(&self, scans: usize) {
        self.unfinished_scans.fetch_add(scans, Ordering::SeqCst);
    }

    /// Notes how a planned scan ends.
    pub(super) fn watch(
        self: &Arc<Self>,
        mut batches: BoxStream<'static, Result<RecordBatch>>,
    ) -> BoxStream<'static, Result<RecordBatch>> {
        let reading = Arc::clone(self);
        let watched = stream::poll_fn(move |context| {
            let next = batches.poll_next_unpin(context);
            match &next {
                Poll::Ready(Some(Err(_))) => reading.scan_failed.store(true, Ordering::SeqCst),
                Poll::Ready(None) => _ = reading.unfinished_scans.fetch_sub(1, Ordering::SeqCst),
                Poll::Ready(Some(Ok(_))) | Poll::Pending => {}
            }
            next
        });
        watched.fuse().boxed()
    }

    pub fn tables(&self) -> Vec<Arc<FileTable>> {
        lock(&self.tables).iter().map(|(_, table, _)| Arc::clone(table)).collect()
    }

    pub fn files(&self) -> Vec<PathBuf> {
        lock(&self.files).clone()
    }

    /// Notes a plan that runs elsewhere, and whether all its scans end before its first row.
    #[cfg(feature = "cluster")]
    pub fn runs_elsewhere(&self, reads_all_first: bool) {
        *lock(&self.is_proved_by_first_row).get_or_insert(true) &= reads_all_first;
    }

    /// The tables and columns whose types the scans have not proved.
    pub fn unproved(&self, has_first_row: bool) -> Vec<Doubt> {
        let is_proved = self.unfinished_scans.load(Ordering::SeqCst) == 0 && !self.scan_failed.load(Ordering::SeqCst)
            || has_first_row && *lock(&self.is_proved_by_first_row) == Some(true);
        if is_proved { Vec::new() } else { lock(&self.tables).clone() }
    }

    /// The tables, each with its columns that are `suspect`.
    pub fn suspects(&self, suspect: impl Fn(&Column) -> bool) -> Vec<Doubt> {
        let doubt = |(name, table, _): &Doubt| {
            (name.clone(), Arc::clone(table), table.columns.iter().positions(&suspect).collect())
        };
        lock(&self.tables).iter().map(doubt).collect()
    }
}
