//! One use of a function, with its constants checked.

use std::fmt::Display;
use std::sync::Arc;

use datafusion::arrow::array::{Array, AsArray, RecordBatch, RecordBatchOptions};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Float64Type, Schema};
use datafusion::arrow::util::display::array_value_to_string;
use datafusion::common::utils::quote_identifier;
use datafusion::common::{DataFusionError, Result, plan_err};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_expr_common::physical_expr::is_volatile;

use super::Function;

#[derive(Clone, Debug)]
pub struct Call {
    pub function: &'static Function,
    pub constants: Vec<f64>,
    /// Of the column arguments, and then of the weight.
    pub types: Vec<DataType>,
    /// The same arguments as the user would write them, for messages.
    names: Vec<String>,
}

impl Call {
    pub fn new(
        function: &'static Function,
        given: &[f64],
        types: Vec<DataType>,
        names: &[Option<&str>],
    ) -> Result<Self> {
        let mut constants = Vec::new();
        for (i, (name, constant)) in function.constants.iter().enumerate() {
            match given.get(i).copied().or(constant.default) {
                Some(value) if (constant.is_valid)(value) => constants.push(value),
                Some(value) => return plan_err!("{}: {name} must be {}, not {value}", function.name, constant.rule),
                None => return plan_err!("{}: {name} is missing; call it as {}", function.name, function.signature()),
            }
        }
        let parameters = function.columns.iter().chain(&["weight"]);
        let name = |(i, parameter): (usize, &&str)| match names.get(i) {
            Some(Some(name)) if !name.starts_with("__") => quote_identifier(name).into_owned(),
            _ => (*parameter).to_owned(),
        };
        let names = parameters.take(types.len()).enumerate().map(name).collect();
        Ok(Self { function, constants, types, names })
    }

    /// The call that a physical plan makes with these arguments.
    pub fn planned(
        function: &'static Function,
        arguments: &[Arc<dyn PhysicalExpr>],
        types: &[DataType],
        distinct: bool,
    ) -> Result<Self> {
        let name = function.name;
        if distinct {
            return plan_err!(
                "{name} does not take DISTINCT; remove repeated rows first, with SELECT DISTINCT in a subquery"
            );
        }
        let mut constants = Vec::new();
        for ((parameter, constant), argument) in function.constants.iter().zip(&arguments[function.columns.len()..]) {
            match constant_value(argument)? {
                Some(value) => constants.push(value),
                None => {
                    return plan_err!(
                        "{name}: {parameter} must be a constant, {}; call it as {}",
                        constant.rule,
                        function.signature()
                    );
                }
            }
        }
        let columns = Self::without_constants(function, arguments);
        let names: Vec<_> = columns.iter().map(|column| column.downcast_ref::<Column>().map(Column::name)).collect();
        Self::new(function, &constants, Self::without_constants(function, types), &names)
    }

    /// Of all a call's arguments, the columns and the weight.
    pub fn without_constants<T: Clone>(function: &Function, arguments: &[T]) -> Vec<T> {
        let weight = arguments.last().filter(|_| function.is_weighted(arguments.len()));
        arguments[..function.columns.len()].iter().chain(weight).cloned().collect()
    }

    pub fn is_weighted(&self) -> bool {
        self.types.len() > self.function.columns.len()
    }

    pub fn name(&self, argument: usize) -> &str {
        &self.names[argument]
    }

    /// The call as SQL, with one argument written otherwise.
    pub fn rewritten(&self, argument: usize, text: impl Display) -> String {
        let mut arguments = self.names.clone();
        arguments[argument] = text.to_string();
        let columns = self.function.columns.len();
        arguments.splice(columns..columns, self.constants.iter().map(f64::to_string));
        format!("{}({})", self.function.name, arguments.join(", "))
    }

    /// "auc: the label y holds 2", followed by `advice`.
    pub fn bad_value(&self, argument: usize, array: &dyn Array, row: usize, advice: impl Display) -> DataFusionError {
        self.bad_argument(argument, format_args!("holds {}{advice}", literal(array, row)))
    }

    pub fn bad_argument(&self, argument: usize, fault: impl Display) -> DataFusionError {
        let role = match self.function.columns.get(argument) {
            Some(&"pred") => "prediction",
            Some(&"is_current") => "label",
            Some(&("score_a" | "score_b")) => "score",
            other => other.unwrap_or(&"weight"),
        };
        let name = self.name(argument);
        let named = if name == role { String::new() } else { format!(" {name}") };
        self.error(format_args!("the {role}{named} {fault}"))
    }

    pub fn error(&self, fault: impl Display) -> DataFusionError {
        DataFusionError::Execution(format!("{}: {fault}", self.function.name))
    }
}

/// A value as SQL would write it, cut short if it is long.
pub fn literal(array: &dyn Array, row: usize) -> String {
    const LONGEST: usize = 60;
    let text = array_value_to_string(array, row).unwrap_or_default();
    if !super::function::plain_type(array.data_type()).is_string() {
        return text;
    }
    let shown: String = text.chars().take(LONGEST).collect();
    format!("'{}{}'", shown.replace('\'', "''"), if shown.len() < text.len() { "…" } else { "" })
}

/// The number that an expression always has, if there is one.
fn constant_value(argument: &Arc<dyn PhysicalExpr>) -> Result<Option<f64>> {
    if !collect_columns(argument).is_empty() || is_volatile(argument) {
        return Ok(None);
    }
    let one_row = RecordBatchOptions::new().with_row_count(Some(1));
    let value =
        argument.evaluate(&RecordBatch::try_new_with_options(Arc::new(Schema::empty()), Vec::new(), &one_row)?)?;
    if !value.data_type().is_numeric() {
        return Ok(None);
    }
    Ok(cast(&value.into_array(1)?, &DataType::Float64)?.as_primitive::<Float64Type>().iter().next().flatten())
}
