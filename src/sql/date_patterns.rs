//! `to_char` copies all but `%` codes as they stand, so `'YYYY-MM'` would give every month one name.

use datafusion::arrow::array::AsArray;
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::DataType;
use datafusion::common::tree_node::Transformed;
use datafusion::common::{DFSchema, Result, exec_err};
use datafusion::logical_expr::{ColumnarValue, Expr, ExprSchemable};
use itertools::Itertools;

use crate::rewrite::{Hidden, update};

pub const CHECKED: Hidden = Hidden::new("__date_pattern", checked);

/// The codes of PostgreSQL, Oracle, Spark and Excel.
const FOREIGN_CODES: [&str; 13] =
    ["yyyy", "yy", "mm", "mmm", "dd", "hh", "hh24", "mi", "ss", "ww", "iw", "yyyymm", "yyyymmdd"];

pub fn check(mut expr: Expr, schema: &DFSchema) -> Result<Transformed<Expr>> {
    if let Expr::ScalarFunction(call) = &mut expr
        && call.name() == "to_char"
        && let [value, pattern] = &mut call.args[..]
        && !matches!(value.get_type(schema)?, DataType::Duration(_))
        && !CHECKED.is_called_by(pattern)
    {
        update(pattern, |pattern| CHECKED.call([pattern]));
        return Ok(Transformed::yes(expr));
    }
    Ok(Transformed::no(expr))
}

fn checked(values: &[ColumnarValue]) -> Result<ColumnarValue> {
    let rows = if let ColumnarValue::Array(array) = &values[0] { array.len() } else { 1 };
    let patterns = cast(&values[0].to_array(rows)?, &DataType::Utf8)?;
    match patterns.as_string::<i32>().iter().flatten().dedup().find(|pattern| is_foreign(pattern)) {
        Some(pattern) => exec_err!("to_char: '{pattern}' is no date pattern; write it with % codes, as in '%Y-%m-%d'"),
        None => Ok(values[0].clone()),
    }
}

fn is_foreign(pattern: &str) -> bool {
    let mut words = pattern.split(|c: char| !c.is_ascii_alphanumeric() && c != '%');
    !pattern.contains('%') || words.any(|word| FOREIGN_CODES.iter().any(|code| code.eq_ignore_ascii_case(word)))
}
