//! `p >= 0.5` with vector instructions. Arrow's comparison takes a fifth of the time of such an `f1`.

use std::sync::Arc;

use datafusion::arrow::array::{Array, AsArray, BooleanArray, PrimitiveArray, RecordBatch};
use datafusion::arrow::buffer::BooleanBuffer;
use datafusion::arrow::datatypes::{ArrowNativeTypeOp, ArrowPrimitiveType, Float32Type, Float64Type};
use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::{ColumnarValue, Operator};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::{BinaryExpr, Literal};

use crate::kernel::vectorised;

/// As [`PhysicalExpr::evaluate`].
pub fn evaluate(expression: &Arc<dyn PhysicalExpr>, batch: &RecordBatch) -> Result<ColumnarValue> {
    let Some(comparison) =
        expression.downcast_ref::<BinaryExpr>().filter(|own| matches!(own.op(), Operator::Gt | Operator::GtEq))
    else {
        return expression.evaluate(batch);
    };
    let scores = || comparison.left().evaluate(batch)?.into_array(batch.num_rows());
    let or_equal = *comparison.op() == Operator::GtEq;
    let is_plain = comparison.left().data_type(batch.schema_ref())?.is_floating();
    // Beside any other threshold, the sign of a zero makes no difference.
    let flags = match comparison.right().downcast_ref().map(Literal::value).filter(|_| is_plain) {
        Some(&ScalarValue::Float64(Some(at))) if at != 0.0 => {
            flag(scores()?.as_primitive::<Float64Type>(), at, or_equal)
        }
        Some(&ScalarValue::Float32(Some(at))) if at != 0.0 => {
            flag(scores()?.as_primitive::<Float32Type>(), at, or_equal)
        }
        _ => return expression.evaluate(batch),
    };
    Ok(ColumnarValue::Array(Arc::new(flags)))
}

/// Compares in Arrow's total order.
fn flag<T: ArrowPrimitiveType>(scores: &PrimitiveArray<T>, threshold: T::Native, or_equal: bool) -> BooleanArray {
    let mut words = vec![0_u64; scores.len().div_ceil(64)];
    vectorised(
        #[inline(always)]
        || {
            for (word, scores) in words.iter_mut().zip(scores.values().chunks(64)) {
                let flags =
                    scores.iter().map(|&score| if or_equal { score.is_ge(threshold) } else { score.is_gt(threshold) });
                *word = flags.zip(0..64).fold(0, |word, (flag, bit)| word | u64::from(flag) << bit).to_le();
            }
        },
    );
    BooleanArray::new(BooleanBuffer::new(words.into(), 0, scores.len()), scores.nulls().cloned())
}
