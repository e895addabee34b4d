//! JSON and JSON Lines: nested, with explicit nulls.

use std::sync::Arc;

use datafusion::arrow::array::{Array, AsArray, Float64Array, RecordBatch};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, FieldRef, Float64Type};
use datafusion::arrow::error::ArrowError;
use datafusion::arrow::json::writer::{
    self, EncoderFactory, EncoderOptions, JsonArray, JsonFormat, LineDelimited, NullableEncoder,
};
use datafusion::arrow::json::{Writer, WriterBuilder};
use datafusion::common::Result;

use super::{Encoder, Screen};

pub fn encoder(as_array: bool, screen: Screen) -> Box<dyn Encoder> {
    let builder = WriterBuilder::new().with_explicit_nulls(true).with_encoder_factory(Arc::new(NonFinite));
    if as_array {
        Box::new(Json { writer: builder.build::<_, JsonArray>(Vec::new()), end: b"\n", screen })
    } else {
        Box::new(Json { writer: builder.build::<_, LineDelimited>(Vec::new()), end: b"", screen })
    }
}

struct Json<F: JsonFormat> {
    writer: Writer<Vec<u8>, F>,
    end: &'static [u8],
    screen: Screen,
}

impl<F: JsonFormat> Encoder for Json<F> {
    fn encode(&mut self, piece: &RecordBatch, out: &mut Vec<u8>) -> Result<()> {
        self.writer.write(piece)?;
        self.screen.emit(&std::mem::take(self.writer.get_mut()), out);
        Ok(())
    }

    fn finish(&mut self, out: &mut Vec<u8>) -> Result<()> {
        self.writer.finish()?;
        self.screen.emit(&[self.writer.get_ref(), self.end].concat(), out);
        Ok(())
    }
}

/// Arrow writes an infinite threshold as null, which would pass for the origin of a curve.
#[derive(Debug)]
struct NonFinite;

impl EncoderFactory for NonFinite {
    fn make_default_encoder<'a>(
        &self,
        _: &'a FieldRef,
        array: &'a dyn Array,
        _: &'a EncoderOptions,
    ) -> std::result::Result<Option<NullableEncoder<'a>>, ArrowError> {
        if !array.data_type().is_floating() {
            return Ok(None);
        }
        let reals = cast(array, &DataType::Float64)?.as_primitive::<Float64Type>().clone();
        let all_finite = reals.iter().flatten().all(f64::is_finite);
        Ok((!all_finite).then(|| NullableEncoder::new(Box::new(Reals(reals)), array.nulls().cloned())))
    }
}

struct Reals(Float64Array);

impl writer::Encoder for Reals {
    fn encode(&mut self, row: usize, out: &mut Vec<u8>) {
        let text = match self.0.value(row) {
            f64::INFINITY => "1e999".into(),
            f64::NEG_INFINITY => "-1e999".into(),
            real if real.is_nan() => "\"NaN\"".into(),
            real => format!("{real:?}"),
        };
        out.extend_from_slice(text.as_bytes());
    }
}
