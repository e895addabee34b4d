//! Reading scores, each type as itself.

use datafusion::arrow::array::{ArrayRef, AsArray};
use datafusion::arrow::compute::{CastOptions, cast_with_options};
use datafusion::arrow::datatypes::{
    ArrowPrimitiveType, DataType, Decimal64Type, Decimal128Type, Float32Type, Float64Type, Int32Type, Int64Type,
    UInt64Type,
};
use datafusion::common::Result;

use super::Call;
use super::function::plain_type;
use super::rows::{nan_error, plain, refuse_text};
use crate::kernel::vectorised;
use crate::state::ranked::{Key, Score};

/// The narrowest type with a key that holds every value of `given` exactly.
fn ranked_type(given: &DataType) -> DataType {
    use DataType::{
        Decimal32, Decimal64, Decimal128, Decimal256, Float16, Float32, Float64, Int32, Int64, UInt32, UInt64,
    };
    match *plain_type(given) {
        Float16 | Float32 => Float32,
        Float64 => Float64,
        Int64 | UInt32 => Int64,
        UInt64 => UInt64,
        Decimal32(digits, scale) | Decimal64(digits, scale) | Decimal128(digits, scale) | Decimal256(digits, scale) => {
            if digits <= 18 {
                Decimal64(digits, scale)
            } else {
                Decimal128(digits, scale)
            }
        }
        _ => Int32,
    }
}

pub fn key_bytes(given: &DataType) -> usize {
    ranked_type(given).primitive_width().unwrap_or_default()
}

/// Replaces `keys` with those of the scores. `K` must have at least [`key_bytes`].
pub fn read_keys<K: Key>(call: &Call, argument: usize, array: &ArrayRef, keys: &mut Vec<K>) -> Result<()> {
    /// Whether any score is NaN.
    fn encode<T: ArrowPrimitiveType<Native: Score>, K: Key>(scores: &ArrayRef, keys: &mut [K]) -> bool {
        let scores = &scores.as_primitive::<T>().values()[..];
        vectorised(
            #[inline(always)]
            || {
                let mut any_nan = false;
                for (key, &score) in keys.iter_mut().zip(scores) {
                    *key = K::narrow(score.key());
                    any_nan |= score.is_nan();
                }
                any_nan
            },
        )
    }

    refuse_text(call, argument, array)?;
    let exactly = CastOptions { safe: false, ..CastOptions::default() };
    let scores = cast_with_options(&plain(array)?, &ranked_type(array.data_type()), &exactly)?;
    keys.resize(scores.len(), K::zeroed());
    let any_nan = match scores.data_type() {
        DataType::Float32 => encode::<Float32Type, K>(&scores, keys),
        DataType::Float64 => encode::<Float64Type, K>(&scores, keys),
        DataType::Int64 => encode::<Int64Type, K>(&scores, keys),
        DataType::UInt64 => encode::<UInt64Type, K>(&scores, keys),
        DataType::Decimal64(..) => encode::<Decimal64Type, K>(&scores, keys),
        DataType::Decimal128(..) => encode::<Decimal128Type, K>(&scores, keys),
        _ => encode::<Int32Type, K>(&scores, keys),
    };
    if any_nan { Err(nan_error(call, argument)) } else { Ok(()) }
}

/// Turns the keys of such scores back into thresholds.
pub fn thresholds(given: &DataType) -> impl Fn(u64) -> f64 + Sync + use<> {
    let (from_key, scale): (fn(u64) -> f64, i8) = match ranked_type(given) {
        DataType::Float32 => (f32::from_key, 0),
        DataType::Float64 => (f64::from_key, 0),
        DataType::Int64 => (i64::from_key, 0),
        DataType::UInt64 => (u64::from_key, 0),
        DataType::Decimal64(_, scale) => (i64::from_key, scale),
        DataType::Decimal128(_, scale) => (i128::from_key, scale),
        _ => (i32::from_key, 0),
    };
    let unit = 10_f64.powi(scale.into());
    move |key| from_key(key) / unit
}
