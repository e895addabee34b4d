//! Cells into arrays.

use std::borrow::Cow;
use std::sync::Arc;

use datafusion::arrow::array::{
    ArrayRef, BooleanArray, ListArray, NullArray, NullBufferBuilder, PrimitiveArray, StringViewBuilder, StructArray,
};
use datafusion::arrow::buffer::{NullBuffer, OffsetBuffer};
use datafusion::arrow::datatypes::{
    ArrowPrimitiveType, DataType, Date32Type, Field, Float64Type, Int64Type, TimestampMicrosecondType,
};

use super::dates::MICROSECONDS_A_DAY;
use super::value::{Kinds, Notation, Value};
use super::{TextType, json};

/// A cell without its quotes and padding, and how to read it.
pub type Content<'a> = (Cow<'a, str>, Notation);

/// The cells as an array, or `None` if the type does not hold one of them.
pub fn column<'a>(
    mut cells: impl ExactSizeIterator<Item = Content<'a>>,
    text_type: &TextType,
    date_format: Option<&str>,
) -> Option<ArrayRef> {
    match text_type {
        TextType::Unknown => {
            let empty = Arc::new(NullArray::new(cells.len()));
            cells.all(|(cell, _)| cell.is_empty()).then_some(empty)
        }
        TextType::Scalar(holds) => scalars(cells, Kinds::from_bits_retain(*holds), &text_type.data_type(), date_format),
        TextType::Text => {
            let mut texts = StringViewBuilder::with_capacity(cells.len());
            for (cell, notation) in cells {
                texts.append_option((!cell.is_empty() || notation == Notation::Text).then_some(cell));
            }
            Some(Arc::new(texts.finish()))
        }
        TextType::List(item) => lists(&cells.collect::<Vec<_>>(), item, date_format),
        TextType::Struct(fields) => structs(&cells.collect::<Vec<_>>(), fields, date_format),
    }
}

fn scalars<'a>(
    cells: impl ExactSizeIterator<Item = Content<'a>>,
    holds: Kinds,
    data_type: &DataType,
    date_format: Option<&str>,
) -> Option<ArrayRef> {
    // The doubtful cells that this column reads the other way.
    let reversed = match holds {
        _ if holds.contains(Kinds::POINT) => Kinds::DOUBTFUL_COMMA,
        _ if holds.contains(Kinds::COMMA) => Kinds::DOUBTFUL_POINT,
        _ if holds.contains(Kinds::DAY_FIRST) => Kinds::EITHER_FIRST,
        _ => Kinds::empty(),
    };
    let values = cells.map(|(cell, notation)| Value::read(&cell, notation, date_format));
    let whole = |value: Value| if value.kind.intersects(reversed) { value.otherwise } else { value.whole };
    let real = |value: Value| if value.kind.intersects(reversed) { value.otherwise as f64 } else { value.real };
    Some(match data_type {
        DataType::Float64 => Arc::new(primitives::<Float64Type>(values, holds, real)?),
        DataType::Date32 => {
            Arc::new(primitives::<Date32Type>(values, holds, |value| (whole(value) / MICROSECONDS_A_DAY) as i32)?)
        }
        _ => {
            let integers = primitives::<Int64Type>(values, holds, whole)?;
            match data_type {
                DataType::Boolean => Arc::new(BooleanArray::from_unary(&integers, |bit| bit == 1)),
                DataType::Int64 => Arc::new(integers),
                _ => {
                    Arc::new(integers.reinterpret_cast::<TimestampMicrosecondType>().with_data_type(data_type.clone()))
                }
            }
        }
    })
}

fn primitives<T: ArrowPrimitiveType>(
    values: impl ExactSizeIterator<Item = Value>,
    holds: Kinds,
    native: impl Fn(Value) -> T::Native,
) -> Option<PrimitiveArray<T>> {
    let (mut natives, mut nulls) = (Vec::with_capacity(values.len()), NullBufferBuilder::new(values.len()));
    for value in values {
        if !holds.contains(value.kind) {
            return None;
        }
        nulls.append(!Kinds::MISSING.contains(value.kind));
        natives.push(native(value));
    }
    Some(PrimitiveArray::new(natives.into(), nulls.finish()))
}

/// Which cells are of this nested kind, unless one is neither that nor missing.
fn present(cells: &[Content], kind: Kinds) -> Option<NullBuffer> {
    let is_present = |(cell, notation): &Content| {
        let own = Value::read(cell, *notation, None).kind;
        (kind | Kinds::MISSING).contains(own).then_some(own == kind)
    };
    cells.iter().map(is_present).collect()
}

fn of_json(values: &[&str], text_type: &TextType, date_format: Option<&str>) -> Option<ArrayRef> {
    // Collected, so that this is the one form of `column` that nesting calls.
    column(values.iter().map(|value| json::unquote(value)).collect::<Vec<_>>().into_iter(), text_type, date_format)
}

fn lists(cells: &[Content], item: &TextType, date_format: Option<&str>) -> Option<ArrayRef> {
    let (present, mut items, mut ends) = (present(cells, Kinds::ARRAY)?, Vec::new(), vec![0]);
    for ((cell, _), is_present) in cells.iter().zip(&present) {
        if is_present {
            json::for_each_part(cell, |_, value| {
                items.push(value);
                Some(())
            })?;
        }
        ends.push(items.len() as i32);
    }
    let (field, items) = (Field::new_list_field(item.data_type(), true), of_json(&items, item, date_format)?);
    Some(Arc::new(ListArray::new(field.into(), OffsetBuffer::new(ends.into()), items, Some(present))))
}

fn structs(cells: &[Content], fields: &[(String, TextType)], date_format: Option<&str>) -> Option<ArrayRef> {
    let (present, mut values) = (present(cells, Kinds::OBJECT)?, vec![vec![""; cells.len()]; fields.len()]);
    let places: foldhash::HashMap<_, _> = fields.iter().map(|(name, _)| name.as_str()).zip(0..).collect();
    for row in present.valid_indices() {
        json::for_each_part(&cells[row].0, |key, value| {
            values[*places.get(key?)?][row] = value;
            Some(())
        })?;
    }
    let field = |((name, own), values): (&(String, TextType), Vec<&str>)| {
        Some((Field::new(name, own.data_type(), true), of_json(&values, own, date_format)?))
    };
    let (fields, columns): (Vec<_>, _) = fields.iter().zip(values).map(field).collect::<Option<_>>()?;
    Some(Arc::new(StructArray::new(fields.into(), columns, Some(present))))
}
