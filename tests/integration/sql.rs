//! Runs `tests/sql/*.slt`, on stock DataFusion and on rocql's own session.

use itertools::Itertools;
use rocql::Session;
use rocql::datafusion::arrow::array::{Array, AsArray};
use rocql::datafusion::arrow::datatypes::DataType;
use rocql::datafusion::arrow::util::display::array_value_to_string;
use rocql::datafusion::error::DataFusionError;
use rocql::datafusion::prelude::{SessionConfig, SessionContext};
use sqllogictest::{DB, DBOutput, DefaultColumnType, Runner};

use crate::support::{block_on, reals, repository_files, stock};

struct Database(SessionContext);

impl DB for Database {
    type Error = DataFusionError;
    type ColumnType = DefaultColumnType;

    fn run(&mut self, sql: &str) -> Result<DBOutput<DefaultColumnType>, DataFusionError> {
        let context = self.0.clone();
        // The runner has an executor of its own on this thread.
        let run = || block_on(async { context.sql(sql).await?.collect().await });
        let batches = std::thread::scope(|scope| scope.spawn(run).join().unwrap())?;
        let rows = batches.iter().flat_map(|batch| {
            (0..batch.num_rows()).map(|row| batch.columns().iter().map(|column| text(column, row)).collect())
        });
        Ok(DBOutput::Rows { types: Vec::new(), rows: rows.collect() })
    }
}

/// Doubles have nine decimals at most; lists are `[a, b]` and structs `{name: a}`.
fn text(column: &dyn Array, row: usize) -> String {
    match column.data_type() {
        _ if column.logical_nulls().is_some_and(|nulls| nulls.is_null(row)) => "NULL".into(),
        DataType::Float64 => {
            let rounded: f64 = format!("{:.9}", reals(column)[row].unwrap()).parse().unwrap();
            (rounded + 0.0).to_string()
        }
        DataType::List(_) => {
            let items = column.as_list::<i32>().value(row);
            format!("[{}]", (0..items.len()).map(|item| text(&items, item)).join(", "))
        }
        DataType::Struct(fields) => {
            let values = fields.iter().zip(column.as_struct().columns());
            format!(
                "{{{}}}",
                values.map(|(field, values)| format!("{}: {}", field.name(), text(values, row))).join(", ")
            )
        }
        _ => array_value_to_string(column, row).unwrap(),
    }
}

fn run_all(context: fn() -> SessionContext) {
    for path in repository_files("tests/sql", "slt") {
        let mut runner = Runner::new(|| async { Ok(Database(context())) });
        runner.run_file(&path).unwrap_or_else(|error| panic!("{}", error.display(false)));
    }
}

#[test]
fn on_stock_datafusion() {
    run_all(|| stock(SessionConfig::new().with_target_partitions(3)));
}

#[test]
fn on_rocqls_session() {
    run_all(|| Session::builder().threads(3).build().unwrap().context().clone());
}
