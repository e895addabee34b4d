//! Scanning the formats that are read from start to end: text and Arrow.

use std::fmt;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions};
use datafusion::arrow::datatypes::{Field, Schema, SchemaRef};
use datafusion::catalog::Session;
use datafusion::common::runtime::SpawnedTask;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{DataFusionError, Result};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr};
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::metrics::{BaselineMetrics, ExecutionPlanMetricsSet, MetricsSet, RecordOutput};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PlanProperties};
use futures::stream::{self, BoxStream};
use futures::{Stream, StreamExt, TryStreamExt};

use super::shard::Shard;
use super::table::{Request, Selection};
use super::text::{Block, TextType};
use super::{Reading, arrow};
use crate::host::with_null_keys;

pub fn scan(request: Request, session: &dyn Session, reading: Option<&Arc<Reading>>) -> StreamExec {
    let (first, names) = (&request.shards[0], request.shards[0].names());
    let field = |(&i, text_type): (&usize, &TextType)| {
        let data_type =
            first.schema().map_or_else(|| text_type.data_type(), |schema| schema.field(i).data_type().clone());
        Field::new(&names[i], data_type, true)
    };
    let stored = request.columns.stored.iter().zip(&request.columns.text_types).map(field);
    let schema = Arc::new(Schema::new(stored.chain(request.key_fields).collect::<Vec<_>>()));
    let partitions = session.config().target_partitions().min(request.shards.len());
    reading.inspect(|reading| reading.scans_planned(partitions));
    StreamExec::new(schema, request.columns, request.shards.to_vec(), partitions, reading.cloned())
}

/// Each partition reads a run of whole files.
#[derive(Debug)]
pub struct StreamExec {
    pub(super) columns: Arc<Selection>,
    pub(super) shards: Vec<Arc<Shard>>,
    reading: Option<Arc<Reading>>,
    properties: Arc<PlanProperties>,
    metrics: ExecutionPlanMetricsSet,
}

impl StreamExec {
    pub(super) fn new(
        schema: SchemaRef,
        columns: Selection,
        shards: Vec<Arc<Shard>>,
        partitions: usize,
        reading: Option<Arc<Reading>>,
    ) -> Self {
        let properties = Arc::new(PlanProperties::new(
            EquivalenceProperties::new(schema),
            Partitioning::UnknownPartitioning(partitions),
            EmissionType::Incremental,
            Boundedness::Bounded,
        ));
        Self { columns: Arc::new(columns), shards, reading, properties, metrics: ExecutionPlanMetricsSet::new() }
    }

    pub(super) fn partitions(&self) -> usize {
        self.properties.partitioning.partition_count()
    }

    /// One of so many runs of the files.
    pub(super) fn run(&self, run: usize, runs: usize) -> &[Arc<Shard>] {
        let start = |run: usize| (run * self.shards.len()).div_ceil(runs);
        &self.shards[start(run)..start(run + 1)]
    }
}

impl DisplayAs for StreamExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "StreamExec: files={}", self.shards.len())
    }
}

impl ExecutionPlan for StreamExec {
    fn name(&self) -> &'static str {
        "StreamExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        Vec::new()
    }

    fn with_new_children(self: Arc<Self>, _: Vec<Arc<dyn ExecutionPlan>>) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(self)
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let (config, columns, schema) = (context.session_config(), Arc::clone(&self.columns), self.schema());
        let (ahead, batch_size) = (2 * config.target_partitions().div_ceil(self.partitions()), config.batch_size());
        let read = move |shard: Arc<Shard>| {
            let (keys, schema) = (columns.key_values(&shard)?, Arc::clone(&schema));
            Ok::<_, DataFusionError>(read(shard, Arc::clone(&columns), ahead, batch_size).map(move |arrays| {
                let (arrays, rows) = arrays?;
                let arrays = arrays.into_iter().map(Ok).chain(keys.iter().map(|key| key.to_array_of_size(rows)));
                let options = RecordBatchOptions::new().with_row_count(Some(rows));
                Ok(RecordBatch::try_new_with_options(Arc::clone(&schema), arrays.collect::<Result<_>>()?, &options)?)
            }))
        };
        let baseline = BaselineMetrics::new(&self.metrics, partition);
        let batches = stream::iter(self.run(partition, self.partitions()).to_vec()).map(read).try_flatten();
        let batches = batches.map(move |batch: Result<RecordBatch>| batch.record_output(&baseline)).boxed();
        let batches = if let Some(reading) = &self.reading { reading.watch(batches) } else { batches };
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches)))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }
}

/// A file's stored columns, with their number of rows. So many blocks are parsed `ahead`, and still
/// yielded in order.
fn read(
    shard: Arc<Shard>,
    columns: Arc<Selection>,
    ahead: usize,
    batch_size: usize,
) -> BoxStream<'static, Result<(Vec<ArrayRef>, usize)>> {
    let Some(text) = shard.text().cloned().map(Arc::new) else {
        let slices = move |batch: RecordBatch| {
            let (columns, rows) = (Arc::clone(&columns), batch.num_rows());
            stream::iter((0..rows).step_by(batch_size).map(move |start| {
                let len = batch_size.min(rows - start);
                let arrays = columns.stored.iter().map(|&i| with_null_keys(&batch.column(i).slice(start, len)));
                Ok((arrays.collect::<Result<_>>()?, len))
            }))
        };
        return aside(move || Ok(arrow::open(&shard.file, &shard.shown)?.1)).map_ok(slices).try_flatten().boxed();
    };
    let source = Arc::clone(&text);
    let parse = move |block: Result<Block>| {
        let (columns, text) = (Arc::clone(&columns), Arc::clone(&text));
        joined(SpawnedTask::spawn(async move { text.parse(&block?, &columns.stored, &columns.text_types) }))
    };
    aside(move || source.blocks()).map(parse).buffered(ahead).boxed()
}

/// Opens and advances an iterator off the async threads, since it waits for a disk or a network.
fn aside<T, I>(open: impl FnOnce() -> Result<I> + Send + 'static) -> impl Stream<Item = Result<T>>
where
    T: Send + 'static,
    I: Iterator<Item = Result<T>> + Send + 'static,
{
    let next = |mut items: I| {
        joined(SpawnedTask::spawn_blocking(move || Ok(items.next().transpose()?.map(|item| (item, items)))))
    };
    let opened = stream::once(async { joined(SpawnedTask::spawn_blocking(open)).await });
    opened.map_ok(move |items| stream::try_unfold(items, next)).try_flatten()
}

pub async fn joined<T: 'static>(task: SpawnedTask<Result<T>>) -> Result<T> {
    task.await.map_err(|error| DataFusionError::ExecutionJoin(error.into()))?
}
