//! Answers as Arrow arrays.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, Float64Array, Int64Array, ListArray, StructArray};
use datafusion::arrow::buffer::{BooleanBuffer, NullBuffer, OffsetBuffer};
use datafusion::arrow::datatypes::{DataType, Field, Fields};
use datafusion::common::{Result, exec_err};
use rayon::prelude::*;

use crate::kernel::pack_bits;
use crate::metrics::answer::{self, Answers, Kind, Shape};

/// With so many values, each field of a struct is worth a thread.
const PARALLEL_VALUES: usize = 1 << 20;

pub fn count_type(weighted: bool) -> DataType {
    if weighted { DataType::Float64 } else { DataType::Int64 }
}

pub fn list_of(item: DataType) -> DataType {
    DataType::new_list(item, true)
}

pub fn data_type(shape: Shape, weighted: bool) -> DataType {
    match shape {
        Shape::Number => DataType::Float64,
        Shape::Record(fields) => DataType::Struct(arrow_fields(fields, weighted)),
        Shape::List(fields) => list_of(DataType::Struct(arrow_fields(fields, weighted))),
    }
}

fn arrow_fields(fields: answer::Fields, weighted: bool) -> Fields {
    let field = |&(name, kind): &(&str, Kind)| {
        let data_type = match kind {
            Kind::Real => DataType::Float64,
            Kind::Index => DataType::Int64,
            Kind::Count => count_type(weighted),
        };
        Field::new(name.trim_start_matches("r#"), data_type, true)
    };
    fields.iter().map(field).collect()
}

pub fn to_array(answers: &Answers, shape: Shape, weighted: bool) -> Result<ArrayRef> {
    let Answers { chunks, records } = answers;
    let one_each = |width: usize| {
        let (mut given, null) = (chunks.iter().flat_map(|chunk| chunk.chunks(width)), vec![f64::NAN; width]);
        let mut values = Vec::with_capacity(width * records.len());
        for &records in records {
            values.extend(if records == 0 { &null } else { given.next().unwrap_or(&null) });
        }
        values
    };
    let structs = |chunks: &[Vec<f64>], fields: answer::Fields, nulls| {
        let (values, fields) = (chunks.iter().map(Vec::len).sum::<usize>(), arrow_fields(fields, weighted));
        let column = |(i, field): (usize, &Arc<Field>)| {
            let mut column = Vec::with_capacity(values / fields.len());
            for chunk in chunks {
                column.extend(chunk.chunks_exact(fields.len()).map(|record| record[i]));
            }
            numbers(column, field.data_type())
        };
        let columns = if values < PARALLEL_VALUES {
            fields.iter().enumerate().map(column).collect()
        } else {
            fields.par_iter().enumerate().map(column).collect()
        };
        StructArray::try_new(fields, columns, nulls).map(Arc::new)
    };
    Ok(match shape {
        Shape::Number => numbers(one_each(1), &DataType::Float64),
        Shape::Record(fields) => structs(&[one_each(fields.len())], fields, Some(non_empty(records)))?,
        Shape::List(fields) => lists(structs(chunks, fields, None)?, records)?,
    })
}

/// `values` as DOUBLE or BIGINT, with NULL for NaN.
pub fn numbers(values: Vec<f64>, data_type: &DataType) -> ArrayRef {
    let defined =
        NullBuffer::new(BooleanBuffer::new(pack_bits(&values, |value| !value.is_nan()).into(), 0, values.len()));
    let nulls = Some(defined).filter(|nulls| nulls.null_count() > 0);
    match data_type {
        DataType::Int64 => Arc::new(Int64Array::new(values.into_iter().map(|value| value as i64).collect(), nulls)),
        _ => Arc::new(Float64Array::new(values.into(), nulls)),
    }
}

/// Cuts `items` into lists; an empty one is NULL.
pub fn lists(items: ArrayRef, lengths: &[usize]) -> Result<ArrayRef> {
    if i32::try_from(items.len()).is_err() {
        return exec_err!("the result has more than 2^31 points; round the score first, as in round(p, 6)");
    }
    let field = Arc::new(Field::new_list_field(items.data_type().clone(), true));
    let offsets = OffsetBuffer::from_lengths(lengths.iter().copied());
    Ok(Arc::new(ListArray::try_new(field, offsets, items, Some(non_empty(lengths)))?))
}

pub fn non_empty(lengths: &[usize]) -> NullBuffer {
    NullBuffer::new(BooleanBuffer::collect_bool(lengths.len(), |i| lengths[i] > 0))
}
