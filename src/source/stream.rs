//! Scanning the formats that are read from start to end: text and Arrow.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions};
use datafusion::arrow::datatypes::{Field, Schema, SchemaRef};
use datafusion::catalog::Session;
use datafusion::common::runtime::SpawnedTask;
use datafusion::common::{DataFusionError, Result, ScalarValue};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::{PartitionStream, StreamingTableExec};
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};

use super::shard::Shard;
use super::table::Request;
use super::text::{Block, TextType};
use super::{Reading, arrow};

pub fn scan(request: Request, session: &dyn Session, reading: Option<&Arc<Reading>>) -> Result<Arc<dyn ExecutionPlan>> {
    let (first, names) = (&request.shards[0], request.shards[0].names());
    let field = |(&i, text_type): (&usize, &TextType)| {
        let data_type =
            first.schema().map_or_else(|| text_type.data_type(), |schema| schema.field(i).data_type().clone());
        Field::new(&names[i], data_type, true)
    };
    let fields: Vec<_> = request.stored.iter().zip(&request.text_types).map(field).chain(request.key_fields).collect();
    let schema = Arc::new(Schema::new(fields));
    let columns =
        Arc::new(Columns { schema: Arc::clone(&schema), stored: request.stored, text_types: request.text_types });

    let threads = session.config().target_partitions();
    let shards: Vec<_> = request.shards.iter().cloned().zip(request.keys).collect();
    let partitions = shards.chunks(shards.len().div_ceil(threads));
    let ahead = 2 * threads.div_ceil(partitions.len());
    let partition = |shards: &[_]| -> Arc<dyn PartitionStream> {
        reading.inspect(|reading| reading.scan_planned());
        Arc::new(Partition { columns: Arc::clone(&columns), shards: shards.to_vec(), ahead, reading: reading.cloned() })
    };
    Ok(Arc::new(StreamingTableExec::try_new(
        schema,
        partitions.map(partition).collect(),
        None,
        [],
        false,
        request.limit,
    )?))
}

#[derive(Debug)]
struct Columns {
    schema: SchemaRef,
    stored: Vec<usize>,
    text_types: Vec<TextType>,
}

#[derive(Debug)]
struct Partition {
    columns: Arc<Columns>,
    /// Each with the values of its keys.
    shards: Vec<(Arc<Shard>, Vec<ScalarValue>)>,
    /// How many blocks are parsed at once. They are still yielded in order.
    ahead: usize,
    reading: Option<Arc<Reading>>,
}

impl PartitionStream for Partition {
    fn schema(&self) -> &SchemaRef {
        &self.columns.schema
    }

    fn execute(&self, context: Arc<TaskContext>) -> SendableRecordBatchStream {
        let (columns, ahead, batch_size) =
            (Arc::clone(&self.columns), self.ahead, context.session_config().batch_size());
        let read = move |(shard, keys): (Arc<Shard>, Vec<ScalarValue>)| {
            let arrays = Arc::clone(&columns).read(&shard, ahead, batch_size)?;
            let schema = Arc::clone(&columns.schema);
            Ok::<_, DataFusionError>(arrays.map(move |arrays| {
                let (arrays, rows) = arrays?;
                let arrays = arrays.into_iter().map(Ok).chain(keys.iter().map(|key| key.to_array_of_size(rows)));
                let options = RecordBatchOptions::new().with_row_count(Some(rows));
                Ok(RecordBatch::try_new_with_options(Arc::clone(&schema), arrays.collect::<Result<_>>()?, &options)?)
            }))
        };
        let batches = stream::iter(self.shards.clone()).map(read).try_flatten().boxed();
        let batches = if let Some(reading) = &self.reading { reading.watch(batches) } else { batches };
        Box::pin(RecordBatchStreamAdapter::new(Arc::clone(&self.columns.schema), batches))
    }
}

impl Columns {
    /// A file's stored columns, with their number of rows.
    fn read(
        self: Arc<Self>,
        shard: &Shard,
        ahead: usize,
        batch_size: usize,
    ) -> Result<BoxStream<'static, Result<(Vec<ArrayRef>, usize)>>> {
        let Some(text) = shard.text() else {
            let slices = move |batch: RecordBatch| {
                let (columns, rows) = (Arc::clone(&self), batch.num_rows());
                stream::iter((0..rows).step_by(batch_size).map(move |start| {
                    let len = batch_size.min(rows - start);
                    Ok((columns.stored.iter().map(|&i| batch.column(i).slice(start, len)).collect(), len))
                }))
            };
            return Ok(stream::iter(arrow::open(&shard.file.path, &shard.shown)?.1)
                .map_ok(slices)
                .try_flatten()
                .boxed());
        };
        let (blocks, text) = (text.blocks()?, Arc::new(text.clone()));
        let parse = move |block: Result<Block>| {
            let (columns, text) = (Arc::clone(&self), Arc::clone(&text));
            let task = SpawnedTask::spawn(async move { text.parse(&block?, &columns.stored, &columns.text_types) });
            async { task.await.map_err(|error| DataFusionError::ExecutionJoin(error.into()))? }
        };
        Ok(stream::iter(blocks).map(parse).buffered(ahead).boxed())
    }
}
