//! A column of numbers that a stray word has made text: saying so wherever it is used as a number.

use datafusion::arrow::error::ArrowError;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::common::utils::quote_identifier;
use datafusion::common::{DataFusionError, Result};
use datafusion::logical_expr::{BinaryExpr, Expr, ExprSchemable, LogicalPlan, Operator, WindowFunctionDefinition};

use super::message;
use crate::source::{Column, Reading, Stray, fold_case};

fn error(column: &Column, stray: &Stray) -> DataFusionError {
    let (name, cause) = (quote_identifier(&column.name), &stray.cause);
    DataFusionError::Execution(format!(
        "the column {name} is text, since it has {cause}; mend the file, or make such values NULL with TRY_CAST({name} AS DOUBLE)"
    ))
}

/// Replaces an error about types with its cause, if the statement names such a column.
pub fn explain(error: DataFusionError, sql: &str, reading: &Reading) -> DataFusionError {
    let (text, sql) = (message(&error), fold_case(sql));
    let is_cast = matches!(error.find_root(), DataFusionError::ArrowError(error, _) if matches!(**error, ArrowError::CastError(_)));
    let tables = reading.tables();
    let is_named = |text: &str, column: &Column| {
        text.split(|c: char| !c.is_alphanumeric() && c != '_').any(|word| word == column.name)
            || (column.name.contains([' ', '-', '.']) && text.contains(&column.name))
    };
    let is_cause = |column: &&Column| {
        let holds_text = text.contains(&format!(" {} holds '", quote_identifier(&column.name)));
        holds_text || ((is_cast || text.contains("Utf8View") || text.contains("one is text")) && is_named(&sql, column))
    };
    let mut causes =
        tables.iter().flat_map(|table| &table.columns).filter(|column| column.stray.is_some()).filter(is_cause);
    causes.find_map(|column| Some(self::error(column, column.stray.as_ref()?))).unwrap_or(error)
}

/// Refuses to order such a column as text, which would put 10 before 9 without a word.
/// Whole numbers may be codes, so only `min`, `max` and comparisons count for them, and not ORDER BY.
pub fn refuse_ordering(plan: &LogicalPlan, reading: &Reading) -> Result<()> {
    let tables = reading.tables();
    let strays: Vec<_> = tables
        .iter()
        .flat_map(|table| &table.columns)
        .filter_map(|column| Some((column, column.stray.as_ref()?)))
        .collect();
    if strays.is_empty() {
        return Ok(());
    }
    let check_node = |node: &LogicalPlan| {
        let check = |expr: &Expr, only_sorted: bool| {
            let is_text =
                |input: &&LogicalPlan| expr.get_type(input.schema()).is_ok_and(|data_type| data_type.is_string());
            let name = expr.try_as_col().filter(|_| node.inputs().iter().any(is_text)).map(|column| &column.name);
            let found = strays
                .iter()
                .find(|(column, stray)| Some(&column.name) == name && (stray.has_fractions || !only_sorted));
            found.map_or(Ok(()), |(column, stray)| Err(error(column, stray)))
        };
        let is_extreme = |name: &str| matches!(name, "min" | "max");
        if let LogicalPlan::Sort(sort) = node {
            sort.expr.iter().try_for_each(|sort| check(&sort.expr, true))?;
        }
        node.apply_expressions(|expr| {
            expr.apply(|expr| {
                match expr {
                    Expr::BinaryExpr(BinaryExpr { left, op: Operator::Lt | Operator::LtEq | Operator::Gt | Operator::GtEq, right }) => {
                        check(left, false).and(check(right, false))?;
                    }
                    Expr::Between(between) => check(&between.expr, false)?,
                    Expr::AggregateFunction(call) if is_extreme(call.func.name()) => call.params.args.iter().try_for_each(|arg| check(arg, false))?,
                    Expr::WindowFunction(call) => {
                        call.params.order_by.iter().try_for_each(|sort| check(&sort.expr, true))?;
                        if matches!(&call.fun, WindowFunctionDefinition::AggregateUDF(function) if is_extreme(function.name())) {
                            call.params.args.iter().try_for_each(|arg| check(arg, false))?;
                        }
                    }
                    _ => {}
                }
                Ok(TreeNodeRecursion::Continue)
            })
        })
    };
    plan.apply_with_subqueries(check_node).map(drop)
}
