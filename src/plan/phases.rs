//! Running an aggregation: read on every partition, then answer on every thread.

use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::common::runtime::JoinSet;
use datafusion::common::{DataFusionError, Result};
use datafusion::execution::SendableRecordBatchStream;
use datafusion::execution::memory_pool::MemoryReservation;
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties};
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};

use itertools::multiunzip;
use rayon::prelude::*;

use super::aggregation::{Aggregation, Stage};
use super::buckets::{BUCKETS, Buckets, Order};
use super::resources::Resources;
use super::states::States;
use super::table::{SealedTable, Table};
use crate::functions::failure;
use crate::kernel::CancelOnDrop;
use crate::state::workspace::Workspace;

/// A table with more groups than this misses the cache on every row.
pub const MAX_TABLE_GROUPS: usize = 1 << 16;
/// Tables with more state than this, ranked rows aside, are joined by bucket on all threads.
const MAX_JOINED_BYTES: usize = 1 << 24;
/// What a table's buffers take, however few its rows.
const BUFFER_BYTES: usize = 1 << 22;

pub async fn run(
    aggregation: Arc<Aggregation>,
    input: Arc<dyn ExecutionPlan>,
    resources: Arc<Resources>,
) -> Result<BoxStream<'static, Result<RecordBatch>>> {
    let cancel = CancelOnDrop(resources.workspace.cancel.clone());
    let states = Arc::new(States::new(&aggregation, &resources, input.output_partitioning().partition_count()));
    let mut readers = read(&aggregation, &input, &states, &resources).await?;
    readers.retain(|reader| reader.table.len() > 0);
    if readers.is_empty() && aggregation.stage == Stage::Final {
        return Ok(stream::empty().boxed());
    }
    if readers.is_empty() {
        return Ok(aggregation.of_nothing.execute(0, Arc::clone(&resources.context))?.boxed());
    }
    let batch_size = resources.context.session_config().batch_size();
    let is_large = |table: &Table| table.len() > BUCKETS && table.unspillable() * table.growth() > MAX_JOINED_BYTES;
    let answers = if readers.iter().any(|reader| reader.buckets.is_some() || is_large(&reader.table)) {
        let all = Arc::new(resources.spawn(|_| ByBucket::new(states, readers)).await?);
        let threads = resources.threads.current_num_threads();
        let answer = move |bucket| {
            let all = Arc::clone(&all);
            resources.spawn(move |resources| all.answer(bucket, &resources.workspace.share(threads + 1)))
        };
        stream::iter(0..BUCKETS).map(answer).buffered(threads + 1).boxed()
    } else {
        stream::once(resources.spawn(move |resources| answer_whole(&aggregation, readers, &resources.workspace)))
            .boxed()
    };
    let slices = move |batch: RecordBatch| {
        let _held_until_the_stream_ends = &cancel;
        let rows = batch.num_rows();
        stream::iter(
            (0..rows).step_by(batch_size).map(move |start| Ok(batch.slice(start, batch_size.min(rows - start)))),
        )
    };
    Ok(answers.map_ok(slices).try_flatten().boxed())
}

/// Reads all partitions at once, and stops at the first failure.
async fn read(
    aggregation: &Arc<Aggregation>,
    input: &Arc<dyn ExecutionPlan>,
    states: &Arc<States>,
    resources: &Arc<Resources>,
) -> Result<Vec<Reader>> {
    let partitions = input.output_partitioning().partition_count();
    let mut tasks = JoinSet::new();
    for (partition, table) in Table::for_readers(aggregation, partitions)?.into_iter().enumerate() {
        let reader = Reader {
            table,
            buckets: None,
            states: Arc::clone(states),
            reservation: resources.reservation(),
            workspace: resources.workspace.share(partitions),
        };
        let batches = input.execute(partition, Arc::clone(&resources.context))?;
        let read = reader.read(Arc::clone(aggregation), batches, Arc::clone(resources));
        tasks.spawn(async move { read.await.map(|reader| (partition, reader)) });
    }
    let mut readers = Vec::new();
    while let Some(outcome) = tasks.join_next().await {
        readers.push(outcome.map_err(|error| DataFusionError::ExecutionJoin(error.into()))??);
    }
    readers.sort_by_key(|&(partition, _)| partition);
    Ok(readers.into_iter().map(|(_, reader)| reader).collect())
}

/// What one partition has read.
struct Reader {
    table: Table,
    /// Takes all further rows once the table has grown too large.
    buckets: Option<Buckets>,
    states: Arc<States>,
    reservation: MemoryReservation,
    /// Its budget is also the most that this reader holds.
    workspace: Workspace,
}

impl Reader {
    async fn read(
        mut self,
        aggregation: Arc<Aggregation>,
        mut batches: SendableRecordBatchStream,
        resources: Arc<Resources>,
    ) -> Result<Self> {
        while let Some(batch) = batches.try_next().await? {
            if batch.num_rows() == 0 {
                continue;
            }
            let (key_sets, inputs) = aggregation.evaluate(&batch)?;
            match (&mut self.buckets, &aggregation.rollup) {
                (Some(buckets), _) => {
                    key_sets.iter().try_for_each(|keys| buckets.push(keys, &inputs))?;
                    resources.bucketed_rows.add(key_sets.len() * batch.num_rows());
                }
                (None, Some(rollup)) => self.table.update(rollup.finest_keys(&key_sets), &inputs, batch.num_rows())?,
                (None, None) => {
                    key_sets.iter().try_for_each(|keys| self.table.update(keys, &inputs, batch.num_rows()))?;
                }
            }
            let (growth, unspillable) = (self.table.growth(), self.table.unspillable() * self.table.growth());
            let too_large = self.table.len() * growth > MAX_TABLE_GROUPS
                || (unspillable > self.workspace.budget / 2 && self.table.len() > 1);
            if too_large && self.buckets.is_none() {
                self.buckets = Some(Buckets::new(&aggregation));
            }
            if !self.fits() || self.buckets.as_ref().is_some_and(|buckets| self.states.wants(buckets)) {
                self = resources.spawn(|_| self.spill()).await?;
            }
        }
        self.buckets.iter_mut().try_for_each(Buckets::seal)?;
        Ok(self)
    }

    /// Whether what it holds is within its budget, and reserved.
    fn fits(&self) -> bool {
        let (unspillable, budget) = (self.table.unspillable(), self.workspace.budget);
        let spillable = self.table.spillable() + self.buckets.as_ref().map_or(0, Buckets::size);
        spillable <= budget.saturating_sub(unspillable).max(budget / 2)
            && self.reservation.try_resize(unspillable + spillable).is_ok()
    }

    fn spill(mut self) -> Result<Self> {
        self.table.spill(&self.workspace)?;
        self.buckets.iter_mut().try_for_each(|buckets| self.states.drain(buckets, &self.workspace))?;
        let (left, share) = (self.table.unspillable(), self.workspace.budget);
        // Others may fill the pool with what they can spill, so its own share is never refused.
        // Nor is a table that has stopped growing.
        if left <= share.max(BUFFER_BYTES) || self.buckets.is_some() {
            self.reservation.resize(left.min(share));
        } else {
            self.reservation.try_resize(left)?;
        }
        Ok(self)
    }
}

/// Answers few groups, in one table.
fn answer_whole(aggregation: &Arc<Aggregation>, readers: Vec<Reader>, workspace: &Workspace) -> Result<RecordBatch> {
    let (mut tables, _reservations): (Vec<_>, Vec<_>) =
        readers.into_iter().map(|reader| (reader.table, reader.reservation)).unzip();
    let mut table = if aggregation.rollup.is_some() { Table::new(aggregation)? } else { tables.remove(0) };
    for other in tables {
        let other = Arc::new(other.seal()?);
        table.join(&other, &Vec::from_iter(0..other.key_rows() as u32))?;
    }
    table.answer(workspace)
}

/// Answers many groups, in one table for each bucket.
struct ByBucket {
    states: Arc<States>,
    /// The groups from before the buckets, each table's ordered by bucket.
    tables: Vec<(Arc<SealedTable>, Order, Vec<u32>)>,
    buckets: Vec<Buckets>,
    _reservations: Vec<MemoryReservation>,
}

impl ByBucket {
    fn new(states: Arc<States>, readers: Vec<Reader>) -> Result<Self> {
        let seal = |Reader { table, buckets, reservation, .. }| {
            let table = table.seal()?;
            let (order, groups) = Order::of(&table.keys)?;
            Ok(((Arc::new(table), order, groups), buckets, reservation))
        };
        let (tables, buckets, reservations): (_, Vec<_>, _) =
            multiunzip(readers.into_par_iter().map(seal).collect::<Result<Vec<_>>>()?);
        Ok(Self { states, tables, buckets: buckets.into_iter().flatten().collect(), _reservations: reservations })
    }

    fn answer(&self, bucket: usize, workspace: &Workspace) -> Result<RecordBatch> {
        let (mut table, workspace) = (self.states.take(bucket)?, workspace.share(2));
        // First, as they were read: only the first piece of a group's state has its ordinary aggregates.
        for (other, order, groups) in &self.tables {
            table.join(other, &groups[order.rows(bucket)])?;
        }
        for buckets in &self.buckets {
            buckets.read(bucket, |keys, inputs, rows| {
                workspace.cancel.check().map_err(failure)?;
                table.update(keys, inputs, rows)?;
                if table.spillable() > workspace.budget { table.spill(&workspace) } else { Ok(()) }
            })?;
        }
        table.answer(&workspace)
    }
}
