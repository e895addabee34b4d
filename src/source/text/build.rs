//! Cells into arrays.

use std::borrow::Cow;
use std::sync::Arc;

use datafusion::arrow::array::{
    ArrayRef, AsArray, BooleanArray, NullArray, NullBufferBuilder, PrimitiveArray, StringViewBuilder,
};
use datafusion::arrow::datatypes::{ArrowPrimitiveType, Date32Type, Float64Type, Int64Type, TimestampMicrosecondType};
use datafusion::common::{Result, ScalarValue};

use super::TextType;
use super::value::{Kinds, Notation, Value};

const MICROSECONDS_A_DAY: i64 = 86_400_000_000;

/// The cells as an array, or the first row that the type does not hold.
pub fn column<'a>(
    mut cells: impl ExactSizeIterator<Item = (Cow<'a, str>, Notation)>,
    text_type: TextType,
) -> Result<ArrayRef, usize> {
    let time = |value: Value| if value.kind == Kinds::DATE { value.whole * MICROSECONDS_A_DAY } else { value.whole };
    match text_type {
        TextType::Unknown => {
            let empty = Arc::new(NullArray::new(cells.len()));
            cells.position(|(cell, _)| !cell.is_empty()).map_or(Ok(empty), Err)
        }
        TextType::Boolean => {
            let bits = numbers::<Int64Type>(cells, text_type, |value| value.whole)?;
            Ok(Arc::new(BooleanArray::from_unary(bits.as_primitive::<Int64Type>(), |bit| bit == 1)))
        }
        TextType::Integer => numbers::<Int64Type>(cells, text_type, |value| value.whole),
        TextType::PointReal | TextType::CommaReal => numbers::<Float64Type>(cells, text_type, |value| value.real),
        TextType::Date => numbers::<Date32Type>(cells, text_type, |value| value.whole as i32),
        TextType::Time | TextType::ZonedTime => numbers::<TimestampMicrosecondType>(cells, text_type, time),
        TextType::Text => {
            let mut texts = StringViewBuilder::with_capacity(cells.len());
            for (cell, notation) in cells {
                texts.append_option((!cell.is_empty() || notation == Notation::Text).then_some(cell));
            }
            Ok(Arc::new(texts.finish()))
        }
    }
}

fn numbers<'a, T: ArrowPrimitiveType>(
    cells: impl ExactSizeIterator<Item = (Cow<'a, str>, Notation)>,
    text_type: TextType,
    native: impl Fn(Value) -> T::Native,
) -> Result<ArrayRef, usize> {
    let (mut values, mut nulls) = (Vec::with_capacity(cells.len()), NullBufferBuilder::new(cells.len()));
    let holds = text_type.holds();
    for (row, (cell, notation)) in cells.enumerate() {
        let value = Value::read(&cell, notation);
        if !holds.contains(value.kind) {
            return Err(row);
        }
        nulls.append(!Kinds::MISSING.contains(value.kind));
        values.push(native(value));
    }
    let array = PrimitiveArray::<T>::new(values.into(), nulls.finish());
    let retyped = PrimitiveArray::<T>::is_compatible(&text_type.data_type());
    Ok(Arc::new(if retyped { array.with_data_type(text_type.data_type()) } else { array }))
}

/// The value of a `key=value` folder, whose evidence went into `text_type`.
pub fn parse_key(value: &str, text_type: TextType) -> Result<ScalarValue> {
    match column([(value.into(), Notation::Point)].into_iter(), text_type) {
        Ok(array) => ScalarValue::try_from_array(&array, 0),
        Err(_) => ScalarValue::try_from(text_type.data_type()),
    }
}
