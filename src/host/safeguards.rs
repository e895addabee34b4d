//! Operators that would outlast their query or overstate their memory.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::config::ConfigOptions;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::coop::CooperativeExec;
use datafusion::physical_plan::{ExecutionPlan, replace_children_if_necessary};

use super::unslice::UnsliceExec;

/// Wraps each of them in one that makes up for it.
#[derive(Debug)]
pub struct Safeguards;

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
