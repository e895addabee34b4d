//! Widening one file's column to the table's type without losing a digit.

use std::path::Path;
use std::sync::Arc;

use datafusion::arrow::compute::kernels::cmp::distinct;
use datafusion::arrow::compute::{CastOptions, cast, cast_with_options};
use datafusion::arrow::datatypes::{DataType, Schema};
use datafusion::arrow::util::display::array_value_to_string;
use datafusion::common::Result;
use datafusion::logical_expr::{ColumnarValue, Volatility, create_udf};
use datafusion::physical_expr::expressions::{CastExpr, Column};
use datafusion::physical_expr::{PhysicalExpr, ScalarFunctionExpr};

use super::file_error;

/// A column of `schema`, which is that of `file` and its like, as `wider`.
pub fn widened(schema: &Schema, column: usize, wider: &DataType, file: &Arc<Path>) -> Result<Arc<dyn PhysicalExpr>> {
    let (name, stored) = (schema.field(column).name().clone(), schema.field(column).data_type().clone());
    let column = Arc::new(Column::new(&name, column));
    if stored == *wider {
        return Ok(column);
    }
    if !(matches!(stored, DataType::Int64 | DataType::UInt64) && wider.is_floating()) {
        return Ok(Arc::new(CastExpr::new(column, wider.clone(), None)));
    }
    let file = Arc::clone(file);
    let convert = move |arguments: &[ColumnarValue]| {
        let whole = ColumnarValue::values_to_arrays(arguments)?.remove(0);
        let reals = cast_with_options(&whole, &DataType::Float64, &CastOptions::default())?;
        if let Some(row) = distinct(&whole, &cast(&reals, whole.data_type())?)?.values().set_indices().next() {
            let value = array_value_to_string(&whole, row)?;
            let fault = format_args!(
                "{name} holds {value}, which would be rounded, since other files have it as DOUBLE; write them alike"
            );
            return Err(file_error(&file, fault));
        }
        Ok(ColumnarValue::Array(reals))
    };
    let function =
        create_udf("exact_double", vec![stored], DataType::Float64, Volatility::Immutable, Arc::new(convert));
    Ok(Arc::new(ScalarFunctionExpr::try_new(function.into(), vec![column], schema, Arc::default())?))
}
