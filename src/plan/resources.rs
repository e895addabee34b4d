//! The threads, memory and disk of one execution.

use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::path::PathBuf;
use std::sync::Arc;

use datafusion::common::{DataFusionError, Result, exec_datafusion_err};
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryLimit, MemoryReservation};
use datafusion::physical_plan::metrics::{Count, ExecutionPlanMetricsSet, MetricBuilder, SpillMetrics};
use futures::channel::oneshot;
use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::kernel::Cancel;
use crate::state::workspace::{Disk, Strategy, Workspace, spill_error};

pub struct Resources {
    pub context: Arc<TaskContext>,
    /// Half of the memory limit. The other half is for the rows that are held.
    pub workspace: Workspace,
    pub threads: ThreadPool,
    /// For EXPLAIN ANALYZE: the rows that were set aside in buckets.
    pub bucketed_rows: Count,
}

impl Resources {
    pub fn new(context: Arc<TaskContext>, metrics: &ExecutionPlanMetricsSet) -> Result<Arc<Self>> {
        let limit = match context.memory_pool().memory_limit() {
            MemoryLimit::Finite(limit) => limit,
            MemoryLimit::Infinite | MemoryLimit::Unknown => usize::MAX,
        };
        let threads = ThreadPoolBuilder::new().num_threads(context.session_config().target_partitions()).build();
        let threads = threads
            .map_err(|error| exec_datafusion_err!("cannot start threads: {error}; ask for fewer with --threads"))?;
        let disk = Arc::new(SessionDisk { context: Arc::clone(&context), metrics: SpillMetrics::new(metrics, 0) });
        let counter = |name| MetricBuilder::new(metrics).counter(name, 0);
        let rows = Strategy::ALL.map(|strategy| counter(format!("{strategy:?}_rows").to_lowercase()));
        let observer = Arc::new(move |strategy: Strategy, more| rows[strategy as usize].add(more));
        let workspace =
            Workspace { budget: limit / 2, cancel: Cancel::default(), disk: Some(disk), observer: Some(observer) };
        Ok(Arc::new(Self { context, workspace, threads, bucketed_rows: counter("bucketed_rows".into()) }))
    }

    pub fn reservation(&self) -> MemoryReservation {
        MemoryConsumer::new("MetricsExec").with_can_spill(true).register(self.context.memory_pool())
    }

    /// Runs `work` on the threads, leaving the async runtime free.
    pub fn spawn<R, F>(self: &Arc<Self>, work: F) -> impl Future<Output = Result<R>> + use<R, F>
    where
        R: Send + 'static,
        F: FnOnce(&Self) -> Result<R> + Send + 'static,
    {
        let (sender, receiver) = oneshot::channel();
        let resources = Arc::clone(self);
        self.threads.spawn(move || {
            let outcome = catch_unwind(AssertUnwindSafe(|| work(&resources)));
            // The temp folder goes with the last hold on the session, which must not be this one.
            drop(resources);
            _ = sender.send(outcome);
        });
        async {
            let outcome = receiver.await.map_err(|error| DataFusionError::External(error.into()))?;
            outcome.unwrap_or_else(|panic| resume_unwind(panic))
        }
    }
}

struct SessionDisk {
    context: Arc<TaskContext>,
    metrics: SpillMetrics,
}

impl Disk for SessionDisk {
    fn folder(&self) -> io::Result<PathBuf> {
        self.metrics.spill_file_count.add(1);
        // The disk manager makes its folder only when it is first asked for a file.
        let disk_manager = &self.context.runtime_env().disk_manager;
        let fallback = || disk_manager.temp_dir_paths().pop().unwrap_or_else(std::env::temp_dir);
        let file =
            disk_manager.create_tmp_file("aggregating").map_err(|error| spill_error(&fallback(), &error.message()))?;
        Ok(file.path().and_then(|path| path.parent()).map_or_else(fallback, PathBuf::from))
    }

    fn record(&self, rows: usize, bytes: usize) {
        self.metrics.spilled_rows.add(rows);
        self.metrics.spilled_bytes.add(bytes);
    }
}
