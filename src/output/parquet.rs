//! Parquet, with each column encoded on a thread of its own.

use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::Result;
use datafusion::parquet::arrow::ArrowWriter;
use datafusion::parquet::arrow::arrow_writer::{ArrowColumnWriter, ArrowRowGroupWriterFactory, compute_leaves};
use datafusion::parquet::basic::Compression;
use datafusion::parquet::file::properties::{DEFAULT_MAX_ROW_GROUP_ROW_COUNT, WriterProperties};
use datafusion::parquet::file::writer::SerializedFileWriter;
use rayon::prelude::*;

use super::Encoder;

pub struct Parquet {
    schema: SchemaRef,
    file: SerializedFileWriter<Vec<u8>>,
    factory: ArrowRowGroupWriterFactory,
    /// The open row group, if it has rows.
    columns: Vec<ArrowColumnWriter>,
    rows: usize,
}

impl Parquet {
    pub fn new(schema: &SchemaRef) -> Result<Self> {
        let properties = WriterProperties::builder().set_compression(Compression::SNAPPY).build();
        let (file, factory) =
            ArrowWriter::try_new(Vec::new(), Arc::clone(schema), Some(properties))?.into_serialized_writer()?;
        Ok(Self { schema: Arc::clone(schema), file, factory, columns: Vec::new(), rows: 0 })
    }

    fn close_row_group(&mut self) -> Result<()> {
        if std::mem::take(&mut self.rows) > 0 {
            let mut group = self.file.next_row_group()?;
            for column in self.columns.drain(..) {
                column.close()?.append_to_row_group(&mut group)?;
            }
            group.close()?;
        }
        Ok(())
    }
}

impl Encoder for Parquet {
    fn encode(&mut self, piece: &RecordBatch, out: &mut Vec<u8>) -> Result<()> {
        if self.rows == 0 {
            self.columns = self.factory.create_column_writers(self.file.flushed_row_groups().len())?;
        }
        let mut leaves = Vec::new();
        for (field, column) in self.schema.fields().iter().zip(piece.columns()) {
            leaves.extend(compute_leaves(field, column)?);
        }
        self.columns.par_iter_mut().zip(leaves).try_for_each(|(column, leaf)| column.write(&leaf))?;
        self.rows += piece.num_rows();
        if self.rows >= DEFAULT_MAX_ROW_GROUP_ROW_COUNT {
            self.close_row_group()?;
            out.append(self.file.inner_mut());
        }
        Ok(())
    }

    fn finish(&mut self, out: &mut Vec<u8>) -> Result<()> {
        self.close_row_group()?;
        self.file.finish()?;
        out.append(self.file.inner_mut());
        Ok(())
    }
}
