//! Results as text, files and pictures.

mod cells;
mod destination;
mod grid;
mod json;
mod lines;
pub mod plot;
mod spread;
mod table;
mod terminal;

use std::path::Path;
use std::sync::Arc;

pub use cells::{Cells, number};
use clap::ValueEnum;
pub use destination::Destination;
pub use plot::nothing_to_draw;
use rocql::datafusion::arrow::array::RecordBatch;
use rocql::datafusion::arrow::datatypes::SchemaRef;
use rocql::datafusion::arrow::util::display::array_value_to_string;
use rocql::datafusion::parquet::arrow::ArrowWriter;
use rocql::datafusion::parquet::basic::Compression;
use rocql::datafusion::parquet::file::properties::WriterProperties;
pub use spread::{Pieces, spread};
pub use terminal::{Colours, Screen, harmless, truncate};

use crate::failure::Result;

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Format {
    Table,
    Csv,
    Tsv,
    Json,
    Ndjson,
    Markdown,
    Plot,
    #[value(skip)]
    Parquet,
    #[value(skip)]
    Svg,
    #[value(skip)]
    Png,
}

impl Format {
    /// The format of a file with this name. A text format that was asked for comes first.
    fn for_file(path: &Path, asked: Option<Self>) -> std::result::Result<Self, String> {
        let extension = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
        let named = match extension.as_str() {
            "parquet" | "pq" => Some(Self::Parquet),
            "svg" => Some(Self::Svg),
            "png" => Some(Self::Png),
            "jsonl" => Some(Self::Ndjson),
            "md" => Some(Self::Markdown),
            "txt" => Some(Self::Table),
            other => Self::from_str(other, false).ok(),
        };
        match (named, asked) {
            (Some(named), None) | (Some(named @ (Self::Svg | Self::Png)), Some(Self::Plot)) => Ok(named),
            (Some(Self::Parquet | Self::Svg | Self::Png), Some(_)) => {
                Err(format!("a .{extension} file has one format; leave --format out"))
            }
            (_, Some(asked)) if !matches!(extension.as_str(), "gz" | "zst" | "xlsx" | "pdf" | "jpg" | "html") => {
                Ok(asked)
            }
            _ => Err(format!(
                "{}: end the name in .csv, .tsv, .json, .jsonl, .md, .txt, .parquet, .svg or .png",
                path.display()
            )),
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Style {
    pub format: Format,
    /// A table's decimal places, or all of them.
    pub digits: Option<usize>,
    pub max_rows: usize,
    pub raw_text: bool,
}

impl Default for Style {
    fn default() -> Self {
        Self { format: Format::Table, digits: Some(4), max_rows: 60, raw_text: false }
    }
}

impl Style {
    /// This style for a file, which gets every row.
    pub fn for_file(self, path: &Path, asked: Option<Format>) -> std::result::Result<Self, String> {
        Ok(Self { format: Format::for_file(path, asked)?, max_rows: usize::MAX, ..self })
    }
}

/// Turns one result into bytes, as it arrives.
pub trait Encoder {
    /// Cuts a batch into what [`Self::encode`] takes.
    fn pieces(&self, batch: RecordBatch) -> Pieces {
        Box::new(std::iter::once(Ok(batch)))
    }

    fn encode(&mut self, piece: &RecordBatch, out: &mut Vec<u8>) -> Result<()>;
    fn finish(&mut self, out: &mut Vec<u8>) -> Result<()>;
}

pub fn encoder(schema: &SchemaRef, style: Style, screen: Screen) -> Result<Box<dyn Encoder>> {
    Ok(match style.format {
        Format::Table if schema.fields().iter().map(|field| field.name()).eq(["plan_type", "plan"]) => Box::new(Plans),
        Format::Table => Box::new(table::Table::new(schema, style, screen)?),
        Format::Csv | Format::Tsv | Format::Markdown => Box::new(lines::Lines::new(schema, style, screen)?),
        Format::Json | Format::Ndjson => json::encoder(style.format == Format::Json, screen),
        Format::Plot | Format::Svg | Format::Png => Box::new(plot::Plot::new(schema, style.format, screen)?),
        Format::Parquet => {
            let properties = WriterProperties::builder().set_compression(Compression::SNAPPY).build();
            Box::new(ArrowWriter::try_new(Vec::new(), Arc::clone(schema), Some(properties))?)
        }
    })
}

/// The result of EXPLAIN, whose lines a table would cut.
struct Plans;

impl Encoder for Plans {
    fn encode(&mut self, piece: &RecordBatch, out: &mut Vec<u8>) -> Result<()> {
        for row in 0..piece.num_rows() {
            let (kind, plan) =
                (array_value_to_string(piece.column(0), row)?, array_value_to_string(piece.column(1), row)?);
            out.extend(harmless(&format!("{kind}:\n{}\n\n", plan.trim_end()), &['\n']).as_bytes());
        }
        Ok(())
    }

    fn finish(&mut self, _: &mut Vec<u8>) -> Result<()> {
        Ok(())
    }
}

impl Encoder for ArrowWriter<Vec<u8>> {
    fn encode(&mut self, piece: &RecordBatch, out: &mut Vec<u8>) -> Result<()> {
        self.write(piece)?;
        out.append(self.inner_mut());
        Ok(())
    }

    fn finish(&mut self, out: &mut Vec<u8>) -> Result<()> {
        ArrowWriter::finish(self)?;
        out.append(self.inner_mut());
        Ok(())
    }
}
