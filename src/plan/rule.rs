use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::config::ConfigOptions;
use datafusion::execution::SessionStateBuilder;
use datafusion::physical_expr::aggregate::AggregateFunctionExpr;
use datafusion::physical_expr::window::{PlainAggregateWindowExpr, SlidingAggregateWindowExpr};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_optimizer::filter_pushdown::FilterPushdown;
use datafusion::physical_optimizer::optimizer::PhysicalOptimizer;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode};
use datafusion::physical_plan::windows::{BoundedWindowAggExec, WindowAggExec};
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties};

use super::aggregation::Aggregation;
use super::dictionary::keep_dictionaries;
use super::exec::MetricsExec;
use crate::functions::function_of;

/// Installs the rule before filters move into the scans and before partitions are settled.
pub fn add_rule(builder: &mut SessionStateBuilder) {
    let rules = &mut builder.physical_optimizers().get_or_insert_with(PhysicalOptimizer::default).rules;
    let place = rules.iter().position(|rule| rule.name() == FilterPushdown::new().name()).unwrap_or(0);
    rules.insert(place, Arc::new(UseMetricsExec));
}

#[derive(Debug)]
struct UseMetricsExec;

impl PhysicalOptimizerRule for UseMetricsExec {
    fn optimize(&self, plan: Arc<dyn ExecutionPlan>, _: &ConfigOptions) -> Result<Arc<dyn ExecutionPlan>> {
        let replace = |plan: Arc<dyn ExecutionPlan>| {
            check_windows(&*plan)?;
            let Some(partial) = replaceable_partial(&plan) else { return Ok(Transformed::no(plan)) };
            let aggregation = Aggregation::new(partial, plan.schema())?;
            let input = keep_dictionaries(partial.input(), &aggregation.interned_columns())?;
            Ok(Transformed::yes(Arc::new(MetricsExec::new(aggregation, input)) as _))
        };
        plan.transform_up(replace).data()
    }

    fn name(&self) -> &'static str {
        "rocql"
    }

    fn schema_check(&self) -> bool {
        true
    }
}

/// Checks the constants of windows, which DataFusion leaves until it has sorted its input.
fn check_windows(plan: &dyn ExecutionPlan) -> Result<()> {
    let bounded = plan.downcast_ref::<BoundedWindowAggExec>().map(BoundedWindowAggExec::window_expr);
    for window in bounded.or(plan.downcast_ref::<WindowAggExec>().map(WindowAggExec::window_expr)).into_iter().flatten()
    {
        let plain = window.as_any().downcast_ref().map(PlainAggregateWindowExpr::get_aggregate_expr);
        let call = plain.or(window.as_any().downcast_ref().map(SlidingAggregateWindowExpr::get_aggregate_expr));
        call.filter(|call| function_of(call.fun()).is_some())
            .map(AggregateFunctionExpr::create_accumulator)
            .transpose()?;
    }
    Ok(())
}

/// The partial aggregate under `plan`, if the two make an aggregation that the operator can run.
fn replaceable_partial(plan: &Arc<dyn ExecutionPlan>) -> Option<&AggregateExec> {
    let last = plan.downcast_ref::<AggregateExec>()?;
    let partial = last.input().downcast_ref::<AggregateExec>()?;
    let calls = partial.aggr_expr();
    let replaceable = matches!(last.mode(), AggregateMode::Final | AggregateMode::FinalPartitioned)
        && *partial.mode() == AggregateMode::Partial
        && calls.iter().any(|call| function_of(call.fun()).is_some())
        // Neither the order of rows nor an answer before their end is on offer.
        && calls.iter().all(|call| call.order_bys().is_empty())
        && !partial.input().boundedness().is_unbounded();
    replaceable.then_some(partial)
}
