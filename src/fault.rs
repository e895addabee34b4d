use std::any::Any;

use datafusion::common::DataFusionError;

/// Libraries panic on some damaged files.
#[must_use]
pub fn of_panic(panic: &(dyn Any + Send)) -> DataFusionError {
    let cause = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
    DataFusionError::Internal(cause.unwrap_or_default().into())
}
