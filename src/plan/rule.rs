use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::config::ConfigOptions;
use datafusion::execution::SessionStateBuilder;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_optimizer::filter_pushdown::FilterPushdown;
use datafusion::physical_optimizer::optimizer::PhysicalOptimizer;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode};
use datafusion::physical_plan::coop::CooperativeExec;
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties, replace_children_if_necessary};

use super::aggregation::{Aggregation, Stage};
use super::dictionary::keep_dictionaries;
use super::early_checks::EarlyChecks;
use super::exec::MetricsExec;
use super::unslice::UnsliceExec;
use crate::functions::function_of;

pub fn add_rules(mut builder: SessionStateBuilder) -> SessionStateBuilder {
    let rules = &mut builder.physical_optimizers().get_or_insert_with(PhysicalOptimizer::default).rules;
    // Before filters move into the scans, and before partitions are settled.
    let place = rules.iter().position(|rule| rule.name() == FilterPushdown::new().name()).unwrap_or(0);
    rules.insert(place, Arc::new(UseMetricsExec));
    rules.push(Arc::new(Safeguards));
    builder.with_analyzer_rule(Arc::new(EarlyChecks))
}

#[derive(Debug)]
struct UseMetricsExec;

impl PhysicalOptimizerRule for UseMetricsExec {
    fn optimize(&self, plan: Arc<dyn ExecutionPlan>, _: &ConfigOptions) -> Result<Arc<dyn ExecutionPlan>> {
        let replace = |plan: Arc<dyn ExecutionPlan>| {
            let Some(partial) = replaceable_partial(&plan) else { return Ok(Transformed::no(plan)) };
            let aggregation = Aggregation::new(partial, plan.schema(), Stage::Whole)?;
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

/// Wraps those of DataFusion's operators that would outlast their query or overstate their memory.
#[derive(Debug)]
struct Safeguards;

impl PhysicalOptimizerRule for Safeguards {
    fn optimize(&self, plan: Arc<dyn ExecutionPlan>, _: &ConfigOptions) -> Result<Arc<dyn ExecutionPlan>> {
        let unslice = |plan: Arc<dyn ExecutionPlan>| {
            if !UnsliceExec::is_needed_under(&*plan) {
                return Ok(Transformed::no(plan));
            }
            let mut inputs: Vec<_> = plan.children().into_iter().cloned().collect();
            inputs[0] = Arc::new(UnsliceExec(Arc::clone(&inputs[0])));
            replace_children_if_necessary(plan, inputs).map(Transformed::yes)
        };
        // DataFusion checks for a dropped query only as it reads, and these multiply rows.
        let interrupt = |plan: Arc<dyn ExecutionPlan>| {
            Ok(if plan.name().ends_with("JoinExec") || plan.name() == "UnnestExec" {
                Transformed::yes(Arc::new(CooperativeExec::new(plan)) as _)
            } else {
                Transformed::no(plan)
            })
        };
        plan.transform_up(unslice).data()?.transform_up(interrupt).data()
    }

    fn name(&self) -> &'static str {
        "rocql_safeguards"
    }

    fn schema_check(&self) -> bool {
        true
    }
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
