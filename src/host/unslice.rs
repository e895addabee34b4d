//! DataFusion's sorts and loop joins bill each slice for the whole batch that it was cut from, and so
//! would run out of memory on one large frame, Arrow file or result. They are given copies instead.

use std::fmt;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, RecordBatch, UInt32Array};
use datafusion::arrow::compute::take_record_batch;
use datafusion::arrow::datatypes::DataType;
use datafusion::common::Result;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties};
use futures::StreamExt;

/// So much in excess of a batch's own size is not worth a copy.
const SLACK_BYTES: usize = 1 << 16;

/// Copies those batches of its input that are a small part of their buffers.
#[derive(Debug)]
pub struct UnsliceExec(pub Arc<dyn ExecutionPlan>);

impl UnsliceExec {
    /// Whether `plan` keeps the batches of its first input.
    pub fn is_needed_under(plan: &dyn ExecutionPlan) -> bool {
        ["SortExec", "CrossJoinExec", "NestedLoopJoinExec"].iter().any(|name| plan.name().starts_with(name))
    }
}

fn unslice(batch: RecordBatch) -> Result<RecordBatch> {
    let own = batch.columns().iter().map(|column| column.to_data().get_slice_memory_size());
    if batch.get_array_memory_size() <= 2 * own.sum::<Result<usize, _>>()? + SLACK_BYTES {
        return Ok(batch);
    }
    compact(&take_record_batch(&batch, &UInt32Array::from_iter_values(0..batch.num_rows() as u32))?)
}

/// The batch without the bytes of other rows' text, which views would keep.
pub fn compact(batch: &RecordBatch) -> Result<RecordBatch> {
    let compact = |column: &ArrayRef| -> ArrayRef {
        match column.data_type() {
            DataType::Utf8View => Arc::new(column.as_string_view().gc()),
            DataType::BinaryView => Arc::new(column.as_binary_view().gc()),
            _ => Arc::clone(column),
        }
    };
    Ok(RecordBatch::try_new(batch.schema(), batch.columns().iter().map(compact).collect())?)
}

impl DisplayAs for UnsliceExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl ExecutionPlan for UnsliceExec {
    fn name(&self) -> &'static str {
        "UnsliceExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.0.properties()
    }

    fn maintains_input_order(&self) -> Vec<bool> {
        vec![true]
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        vec![&self.0]
    }

    fn with_new_children(self: Arc<Self>, mut children: Vec<Arc<dyn ExecutionPlan>>) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(Arc::new(Self(children.swap_remove(0))))
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let batches = self.0.execute(partition, context)?.map(|batch| unslice(batch?));
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches)))
    }
}
