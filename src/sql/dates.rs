//! Dates written as other systems write them.

use datafusion::arrow::array::AsArray;
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Int64Type};
use datafusion::common::tree_node::Transformed;
use datafusion::common::{DFSchema, Result, exec_err};
use datafusion::logical_expr::{Cast, ColumnarValue, Expr, ExprSchemable, TryCast};
use itertools::Itertools;

use crate::rewrite::{Hidden, on_array, update};

pub const PATTERN: Hidden = Hidden::new("__date_pattern", checked_pattern);
pub const DAY_NUMBER: Hidden = Hidden::new("__day_number", checked_day_number);

/// The codes of PostgreSQL, Oracle, Spark and Excel.
const FOREIGN_CODES: [&str; 14] =
    ["yyyy", "yy", "mm", "mmm", "mon", "dd", "hh", "hh24", "mi", "ss", "ww", "iw", "yyyymm", "yyyymmdd"];

/// `to_char` copies all but `%` codes as they stand, so `'YYYY-MM'` would give every month one name.
pub fn check_patterns(mut expr: Expr, schema: &DFSchema) -> Result<Transformed<Expr>> {
    if let Expr::ScalarFunction(call) = &mut expr
        && call.name() == "to_char"
        && let [value, pattern] = &mut call.args[..]
        && !matches!(value.get_type(schema)?, DataType::Duration(_))
        && !PATTERN.is_called_by(pattern)
    {
        update(pattern, |pattern| PATTERN.call([pattern]));
        return Ok(Transformed::yes(expr));
    }
    Ok(Transformed::no(expr))
}

fn checked_pattern(values: &[ColumnarValue]) -> Result<ColumnarValue> {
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

/// An integer is cast to a date as a count of days, so 20240305 would be in the year 57386.
pub fn check_day_numbers(mut expr: Expr, schema: &DFSchema) -> Result<Transformed<Expr>> {
    if let Expr::Cast(Cast { expr: days, field }) | Expr::TryCast(TryCast { expr: days, field }) = &mut expr
        && *field.data_type() == DataType::Date32
        && days.get_type(schema)?.is_integer()
        && !DAY_NUMBER.is_called_by(days)
    {
        update(days, |days| DAY_NUMBER.call([days]));
        return Ok(Transformed::yes(expr));
    }
    Ok(Transformed::no(expr))
}

fn checked_day_number(values: &[ColumnarValue]) -> Result<ColumnarValue> {
    on_array(&values[0], |days| {
        let wide = cast(days, &DataType::Int64)?;
        match wide.as_primitive::<Int64Type>().iter().flatten().find(|day| (10_000_101..=99_991_231).contains(day)) {
            Some(day) => exec_err!("a cast reads {day} as days since 1970; write to_date(x::TEXT, '%Y%m%d')"),
            None => Ok(days.clone()),
        }
    })
}
