//! The metrics straight from Arrow data, with no SQL and no async runtime.

use datafusion::arrow::array::{Array, ArrayRef, RecordBatch, make_array};
use datafusion::arrow::datatypes::DataType;
use datafusion::common::{DataFusionError, Result, ScalarValue, exec_err, plan_datafusion_err, plan_err};
use datafusion::logical_expr::Accumulator;

use super::accumulator::{Single, Use};
use super::{Call, Function};

/// A function with its constants, from [`metric`](crate::metric) or [`Metric::named`].
///
/// Its columns are the SQL function's, in the same order; one more is the weight. The rules for
/// labels, NULL and NaN are the same too. Large inputs are sorted on the current rayon pool.
///
/// ```
/// use rocql::datafusion::arrow::array::{BooleanArray, Float64Array};
///
/// let labels = BooleanArray::from(vec![false, false, true, true]);
/// let scores = Float64Array::from(vec![0.1, 0.4, 0.35, 0.8]);
/// assert_eq!(rocql::metric::auc().compute(&[&labels, &scores])?, 0.75.into());
/// # Ok::<(), rocql::datafusion::error::DataFusionError>(())
/// ```
#[derive(Clone, Debug)]
pub struct Metric {
    pub(super) function: &'static Function,
    pub(super) constants: Vec<f64>,
}

/// A [`Metric`] of the rows so far.
#[derive(Debug)]
pub struct RunningMetric {
    types: Vec<DataType>,
    accumulator: Single,
}

impl Metric {
    /// The function with this SQL name.
    ///
    /// # Errors
    /// If there is none, or it takes fewer constants.
    pub fn named(name: &str, constants: &[f64]) -> Result<Self> {
        let function =
            Function::named(name).ok_or_else(|| plan_datafusion_err!("rocql has no function named {name}"))?;
        if constants.len() > function.constants.len() {
            return plan_err!("{name} was given too many constants; call it as {}", function.signature());
        }
        Ok(Self { function, constants: constants.to_vec() })
    }

    /// The metric of whole columns.
    ///
    /// # Errors
    /// As the SQL function has, or if the columns differ in length.
    pub fn compute(&self, columns: &[&dyn Array]) -> Result<ScalarValue> {
        let mut running = self.start(&columns.iter().map(|column| column.data_type().clone()).collect::<Vec<_>>())?;
        running.update(columns)?;
        running.value()
    }

    /// The metric of the named columns of a stream of batches, such as a Parquet reader.
    /// NULL if there are no batches.
    ///
    /// # Errors
    /// As the SQL function has, if a column is missing, or if the stream fails.
    pub fn compute_batches<E>(
        &self,
        batches: impl IntoIterator<Item = Result<RecordBatch, E>>,
        names: &[&str],
    ) -> Result<ScalarValue>
    where
        DataFusionError: From<E>,
    {
        let mut running = None;
        for batch in batches {
            let batch = batch?;
            let column = |name: &&str| batch.schema_ref().index_of(name).map(|i| batch.column(i).as_ref());
            let columns = names
                .iter()
                .map(column)
                .collect::<Result<Vec<_>, _>>()
                .map_err(|error| DataFusionError::ArrowError(error.into(), None))?;
            let running = match &mut running {
                Some(running) => running,
                none => none.insert(
                    self.start_named(columns.iter().map(|column| column.data_type().clone()).collect(), names)?,
                ),
            };
            running.update(&columns)?;
        }
        running.map_or_else(|| self.start(&vec![DataType::Null; names.len()]), Ok)?.value()
    }

    /// Starts on columns of these types, to be fed piece by piece.
    ///
    /// # Errors
    /// If the types or the constants are wrong for the function.
    pub fn start(&self, types: &[DataType]) -> Result<RunningMetric> {
        self.start_named(types.to_vec(), &[])
    }

    fn start_named(&self, types: Vec<DataType>, names: &[&str]) -> Result<RunningMetric> {
        let Self { function, constants } = self;
        let columns = function.columns.len();
        if !(columns..=columns + usize::from(function.takes_weight())).contains(&types.len()) {
            return plan_err!(
                "{} was given {} columns; call it as {}",
                function.name,
                types.len(),
                function.signature()
            );
        }
        function.result_type(
            &[&types[..columns], &vec![DataType::Float64; function.constants.len()], &types[columns..]].concat(),
        )?;
        let names: Vec<_> = names.iter().map(|&name| Some(name.into())).collect();
        let accumulator = Single::new(Call::new(function, constants, types.clone(), &names)?, Use::OneGroup)?;
        Ok(RunningMetric { types, accumulator })
    }
}

impl RunningMetric {
    /// Adds rows.
    ///
    /// # Errors
    /// As the SQL function has, or if the columns differ in length or from the types it started on.
    pub fn update(&mut self, columns: &[&dyn Array]) -> Result<()> {
        if !columns.iter().map(|column| column.data_type()).eq(&self.types) {
            return exec_err!("{:?}: the columns must keep the types {:?}", self.accumulator, self.types);
        }
        if let Some(odd) = columns.iter().find(|column| column.len() != columns[0].len()) {
            return exec_err!(
                "{:?}: one column has {} rows and another {}",
                self.accumulator,
                columns[0].len(),
                odd.len()
            );
        }
        let arrays: Vec<ArrayRef> = columns.iter().map(|column| make_array(column.to_data())).collect();
        self.accumulator.change(&arrays, false)
    }

    /// The metric so far. More rows may follow.
    ///
    /// # Errors
    /// As the SQL function has.
    pub fn value(&mut self) -> Result<ScalarValue> {
        self.accumulator.evaluate()
    }
}
