//! Queries on workers, by datafusion-distributed.
//!
//! The coordinator's [`planner`] splits each aggregation into two stages, which that library places
//! on workers and joins by its shuffle; [`shares`] deals out the files. [`codec`] puts rocql's operators on the wire, [`access`] makes
//! the connections, and a [`worker`] runs each [`task`].

mod access;
mod codec;
mod planner;
mod shares;
mod task;
mod worker;

pub use access::ClusterAccess;
use datafusion::common::{DataFusionError, exec_datafusion_err};
pub use planner::use_workers;
pub use worker::{TlsFiles, Worker};

/// How a worker speaks of itself in an error. Whoever called it puts in its URL.
const THIS_WORKER: &str = "this worker";
const VERSION: &str = env!("CARGO_PKG_VERSION");

fn cannot_read(fault: &str) -> DataFusionError {
    exec_datafusion_err!("{THIS_WORKER} cannot read the data: {fault}")
}
