//! Confusion matrices, with their classes as labels.

use datafusion::arrow::array::{Array, AsArray, RecordBatch};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Fields, Float64Type, Schema};
use datafusion::common::Result;
use itertools::Itertools;

use super::Cells;
use super::cells::texts;

pub struct Matrix {
    pub classes: Vec<String>,
    /// By actual, then predicted class.
    pub counts: Vec<Vec<f64>>,
}

pub fn is_confusion(data_type: &DataType) -> bool {
    let has_list = |fields: &Fields, name| matches!(fields.find(name), Some((_, field)) if matches!(field.data_type(), DataType::List(_)));
    matches!(data_type, DataType::Struct(fields) if has_list(fields, "classes") && has_list(fields, "matrix") && fields.find("tp").is_some())
}

/// The confusion column of a result in which nothing else is nested.
pub fn lone_confusion(schema: &Schema) -> Option<usize> {
    let nested = schema.fields().iter().positions(|field| field.data_type().is_nested());
    nested.exactly_one().ok().filter(|&column| is_confusion(schema.field(column).data_type()))
}

impl Matrix {
    pub fn read(column: &dyn Array, row: usize) -> Result<Option<Self>> {
        let field = |name| Some(column.as_struct_opt()?.column_by_name(name)?.as_list_opt::<i32>()?.value(row));
        let Some((classes, matrix)) = field("classes").zip(field("matrix")).filter(|_| column.is_valid(row)) else {
            return Ok(None);
        };
        let counts = cast(&matrix, &DataType::new_list(DataType::Float64, true))?;
        let counts =
            counts.as_list::<i32>().iter().flatten().map(|row| row.as_primitive::<Float64Type>().values().to_vec());
        Ok(Some(Self { classes: texts(&classes, None)?.into_iter().flatten().collect(), counts: counts.collect() }))
    }

    /// Weights are not always whole.
    pub fn count_text(&self, count: f64) -> String {
        if self.counts.iter().flatten().all(|count| count.fract() == 0.0) {
            format!("{count:.0}")
        } else {
            super::number(count, 2)
        }
    }
}

/// One table for all rows: the other columns, the actual class, and a column for each predicted class.
pub fn grid(schema: &Schema, batches: &[RecordBatch], column: usize, digits: Option<usize>) -> Result<Cells> {
    let others: Vec<_> = (0..schema.fields().len()).filter(|&other| other != column).collect();
    let projected = batches.iter().map(|batch| batch.project(&others)).collect::<std::result::Result<Vec<_>, _>>()?;
    let Cells { mut names, mut numeric, rows } = Cells::of(&schema.project(&others)?, &projected, digits)?;
    let matrices =
        batches.iter().flat_map(|batch| (0..batch.num_rows()).map(|row| Matrix::read(batch.column(column), row)));
    let matrices = matrices.collect::<Result<Vec<_>>>()?;

    let classes = matrices.iter().flatten().flat_map(|matrix| &matrix.classes).unique();
    let classes: Vec<_> = classes.sorted_by_key(|class| (class.parse::<i64>().ok(), *class)).collect();
    names.push("actual".into());
    names.extend(classes.iter().map(|class| format!("pred {class}")));
    numeric.push(false);
    numeric.resize(names.len(), true);

    let is_weighted =
        matrices.iter().flatten().flat_map(|matrix| &matrix.counts).flatten().any(|count| count.fract() != 0.0);
    let show = |count: f64| {
        digits.filter(|_| is_weighted).map_or_else(|| count.to_string(), |digits| super::number(count, digits))
    };
    let mut grid = Vec::new();
    for (start, matrix) in rows.into_iter().zip(&matrices) {
        let Some(Matrix { classes: own, counts }) = matrix else {
            grid.push(start.into_iter().pad_using(names.len(), |_| None).collect());
            continue;
        };
        let places: Vec<_> = classes.iter().map(|&class| own.iter().position(|own| own == class)).collect();
        for (actual, counts) in own.iter().zip(counts) {
            let counts = places.iter().map(|place| {
                Some(place.and_then(|place| counts.get(place)).map(|&count| show(count)).unwrap_or_default())
            });
            grid.push(start.iter().cloned().chain([Some(actual.clone())]).chain(counts).collect());
        }
    }
    Ok(Cells { names, numeric, rows: grid })
}
