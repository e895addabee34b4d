//! Widening one file's column to the table's type without losing a digit.

use std::path::Path;
use std::sync::Arc;

use datafusion::arrow::compute::kernels::cmp::distinct;
use datafusion::arrow::compute::{CastOptions, cast, cast_with_options};
use datafusion::arrow::datatypes::{DataType, Schema};
use datafusion::arrow::util::display::array_value_to_string;
use datafusion::common::{Result, exec_err};
use datafusion::logical_expr::{ColumnarValue, ScalarUDF, Signature, SimpleScalarUDF, Volatility};
use datafusion::physical_expr::expressions::{CastExpr, Column, lit};
use datafusion::physical_expr::{PhysicalExpr, ScalarFunctionExpr};

/// A column of `schema`, which is that of `file` and its like, as `wider`.
pub fn widened(schema: &Schema, column: usize, wider: &DataType, file: &Path) -> Result<Arc<dyn PhysicalExpr>> {
    let (name, stored) = (schema.field(column).name().clone(), schema.field(column).data_type().clone());
    let column: Arc<dyn PhysicalExpr> = Arc::new(Column::new(&name, column));
    if stored == *wider {
        return Ok(column);
    }
    if !(matches!(stored, DataType::Int64 | DataType::UInt64) && wider.is_floating()) {
        return Ok(Arc::new(CastExpr::new(column, wider.clone(), None)));
    }
    let arguments = vec![column, lit(name), lit(file.display().to_string())];
    Ok(Arc::new(ScalarFunctionExpr::try_new(exact_double().into(), arguments, schema, Arc::default())?))
}

/// Takes whole numbers, and their column's and file's names. A worker finds it by its name.
pub fn exact_double() -> ScalarUDF {
    let convert = |arguments: &[ColumnarValue]| {
        let [whole, ColumnarValue::Scalar(name), ColumnarValue::Scalar(file)] = arguments else {
            return exec_err!("exact_double takes a column and two names");
        };
        let whole = whole.to_array(1)?;
        let reals = cast_with_options(&whole, &DataType::Float64, &CastOptions::default())?;
        if let Some(row) = distinct(&whole, &cast(&reals, whole.data_type())?)?.values().set_indices().next() {
            let value = array_value_to_string(&whole, row)?;
            return exec_err!(
                "{file}: {name} holds {value}, which would be rounded, since other files have it as DOUBLE; write them alike"
            );
        }
        Ok(ColumnarValue::Array(reals))
    };
    let signature = Signature::any(3, Volatility::Immutable);
    SimpleScalarUDF::new_with_signature("exact_double", signature, DataType::Float64, Arc::new(convert)).into()
}
