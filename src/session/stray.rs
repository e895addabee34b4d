//! A column of numbers that a stray word has made text: saying so wherever it is used as a number.

use datafusion::arrow::error::ArrowError;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::common::utils::quote_identifier;
use datafusion::common::{DataFusionError, Result};
use datafusion::datasource::source_as_provider;
use datafusion::logical_expr::{BinaryExpr, Expr, LogicalPlan, Operator, SortExpr};

use super::lineage::{self, Origin};
use super::message;
use crate::source::{Column, FileTable, Reading, Stray};

fn error(name: &str, stray: &Stray) -> DataFusionError {
    let (name, cause) = (quote_identifier(name), &stray.cause);
    DataFusionError::Execution(format!(
        "the column {name} is text, since it has {cause}; mend the file, or make such values NULL with TRY_CAST({name} AS DOUBLE)"
    ))
}

/// Replaces an error about types with its cause, if the statement names such a column.
pub fn explain(error: DataFusionError, sql: &str, reading: &Reading) -> DataFusionError {
    let text = message(&error);
    let is_cast = matches!(error.find_root(), DataFusionError::ArrowError(error, _) if matches!(**error, ArrowError::CastError(_)));
    let is_about_text = is_cast || ["Utf8View", "Text", "one is text"].iter().any(|sign| text.contains(sign));
    let is_cause = |column: &&Column| {
        text.contains(&format!(" {} holds '", quote_identifier(&column.name)))
            || (is_about_text && column.is_named_in(sql))
    };
    let tables = reading.tables();
    let mut causes = tables.iter().flat_map(|table| &table.columns).filter(is_cause);
    causes.find_map(|column| Some(self::error(&column.name, column.stray.as_ref()?))).unwrap_or(error)
}

/// Refuses to order such a column as text, which would put 10 before 9 without a word.
/// Whole numbers may be codes, so only extremes and comparisons count for them, and not ORDER BY.
pub fn refuse_ordering(plan: &LogicalPlan) -> Result<()> {
    let check_node = |node: &LogicalPlan| {
        let check = |expr: &Expr, only_sorted: bool| match origin(node, expr) {
            Some((name, stray)) if stray.has_fractions || !only_sorted => Err(error(&name, &stray)),
            _ => Ok(()),
        };
        let check_call = |name: &str, arguments: &[Expr], order: &[SortExpr]| {
            let compared = arguments.iter().filter(|_| matches!(name, "min" | "max" | "least" | "greatest"));
            compared
                .map(|expr| (expr, false))
                .chain(order.iter().map(|sort| (&sort.expr, true)))
                .try_for_each(|(expr, sorted)| check(expr, sorted))
        };
        if let LogicalPlan::Sort(sort) = node {
            check_call("", &[], &sort.expr)?;
        }
        let check_expr = |expr: &Expr| {
            match expr {
                Expr::BinaryExpr(BinaryExpr {
                    left,
                    op: Operator::Lt | Operator::LtEq | Operator::Gt | Operator::GtEq,
                    right,
                }) => {
                    check(left, false).and(check(right, false))?;
                }
                Expr::Between(between) => check(&between.expr, false)?,
                Expr::ScalarFunction(call) => check_call(call.name(), &call.args, &[])?,
                Expr::AggregateFunction(call) => {
                    check_call(call.func.name(), &call.params.args, &call.params.order_by)?;
                }
                Expr::WindowFunction(call) => check_call(call.fun.name(), &call.params.args, &call.params.order_by)?,
                _ => {}
            }
            Ok(TreeNodeRecursion::Continue)
        };
        node.apply_expressions(|expr| expr.apply(check_expr))
    };
    plan.apply_with_subqueries(check_node).map(drop)
}

/// The stray column whose values an expression of `node` hands on unchanged.
fn origin(node: &LogicalPlan, expr: &Expr) -> Option<(String, Stray)> {
    lineage::of_expr(node, expr).into_iter().find_map(|origin| {
        let Origin::Stored(scan, column) = origin else { return None };
        let provider = source_as_provider(&scan.source).ok()?;
        let column = provider.downcast_ref::<FileTable>()?.columns.get(column)?;
        Some((column.name.clone(), column.stray.clone()?))
    })
}
