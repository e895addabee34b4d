//! CSV and JSON Lines.
//!
//! A file is read in [`blocks`] of whole records, which threads split into cells ([`csv`], [`json`]).
//! Each cell is a [`value`], and the [`evidence`] of all of a column's values gives its type.

mod blocks;
mod build;
mod csv;
mod evidence;
mod header;
mod json;
mod value;

use std::borrow::Cow;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use datafusion::arrow::array::ArrayRef;
use datafusion::common::Result;
use encoding_rs::Encoding;
use rayon::prelude::*;

pub use self::blocks::Block;
use self::blocks::Blocks;
pub use self::build::parse_key;
use self::csv::Csv;
pub use self::evidence::{Evidence, TextType};
use self::value::Notation;
use super::file::DataFile;
use super::format::Compression;
use super::{InputFormat, ReadOptions, file_error};
use crate::kernel::Cancel;

/// The limit on a file's columns.
const MAX_COLUMNS: usize = 100_000;

/// A text file, and what is known so far of its columns.
#[derive(Clone, Debug)]
pub struct TextFile {
    source: Source,
    layout: Layout,
    pub names: Arc<[String]>,
    pub evidence: Vec<Evidence>,
}

/// How to get at a file's text.
#[derive(Clone, Debug)]
struct Source {
    file: Arc<DataFile>,
    /// For messages; standard input is not named by its copy.
    shown: Arc<Path>,
    compression: Compression,
    encoding: Option<&'static Encoding>,
}

#[derive(Clone, Debug)]
enum Layout {
    Csv(Arc<Csv>),
    Json,
}

/// Where some columns' cells are in a block.
struct Cells {
    rows: usize,
    columns: Vec<Vec<Range<u32>>>,
    /// JSON keys that are not among the file's names.
    new_names: Vec<String>,
}

impl TextFile {
    /// Looks at the first `sample` bytes. `like` is a file whose layout this one may share.
    pub fn open(
        file: &DataFile,
        shown: &Path,
        (format, compression): (InputFormat, Compression),
        options: &ReadOptions,
        sample: usize,
        like: Option<&Self>,
    ) -> Result<Self> {
        let source =
            Source { file: Arc::new(file.clone()), shown: shown.into(), compression, encoding: options.encoding };
        let (layout, names) = if format == InputFormat::JsonLines {
            (Layout::Json, Arc::default())
        } else {
            let head = Blocks::head(&source, sample)?;
            match like.map(|like| (&like.layout, &like.names)) {
                Some((Layout::Csv(csv), names)) if csv.fits(&head) => (Layout::Csv(Arc::clone(csv)), Arc::clone(names)),
                _ => header::detect(&head, options).map(|(csv, names)| (Layout::Csv(Arc::new(csv)), names.into()))?,
            }
        };
        let mut file = Self { source, layout, evidence: vec![Evidence::default(); names.len()], names };
        let mut blocks = file.blocks_of(sample)?;
        let first = blocks.next().transpose()?;
        file.survey(
            &Vec::from_iter(0..file.names.len()),
            first.map(Ok).into_iter(),
            blocks.is_finished(),
            &Cancel::default(),
        )?;
        if file.names.is_empty() {
            return Err(file_error(shown, "the file is empty but for blank lines; write it again, or remove it"));
        }
        Ok(file)
    }

    pub fn blocks(&self) -> Result<Blocks> {
        self.blocks_of(blocks::BLOCK_BYTES)
    }

    fn blocks_of(&self, bytes: usize) -> Result<Blocks> {
        Blocks::open(&self.source, self.csv().cloned(), bytes)
    }

    fn csv(&self) -> Option<&Arc<Csv>> {
        if let Layout::Csv(csv) = &self.layout { Some(csv) } else { None }
    }

    /// Whether more columns may turn up further on.
    pub fn may_have_more_columns(&self) -> bool {
        self.csv().is_none() && self.evidence.iter().any(|evidence| !evidence.complete)
    }

    /// Reads the whole file to learn the types of `columns`, unless they are known.
    pub fn settle(&mut self, mut columns: Vec<usize>, cancel: &Cancel) -> Result<()> {
        if self.may_have_more_columns() {
            columns = Vec::from_iter(0..self.names.len());
        }
        columns.retain(|&column| !self.evidence[column].complete);
        if columns.is_empty() { Ok(()) } else { self.survey(&columns, self.blocks()?, true, cancel) }
    }

    /// Replaces the evidence of `columns`, and of any new JSON keys, with that of `blocks`.
    fn survey(
        &mut self,
        columns: &[usize],
        blocks: impl Iterator<Item = Result<Block>> + Send,
        complete: bool,
        cancel: &Cancel,
    ) -> Result<()> {
        let survey_block = |block: Result<Block>| {
            cancel.check().map_err(crate::functions::failure)?;
            let block = block?;
            let text = block.text()?;
            let cells = self.cells(&block, text, columns)?;
            let names = columns.iter().map(|&column| self.names[column].clone()).chain(cells.new_names);
            let evidence = cells.columns.iter().map(|cells| {
                let mut evidence = Evidence::default();
                for cell in cells {
                    let (content, notation) = self.content(text, cell);
                    evidence.add(&content, notation, || {
                        format!("{}, line {}", block.file.display(), block.line_at(cell.start as usize))
                    });
                }
                evidence
            });
            Ok((block.line, names.zip(evidence).collect::<Vec<_>>()))
        };
        let mut surveyed = blocks.par_bridge().map(survey_block).collect::<Result<Vec<_>>>()?;
        surveyed.sort_by_key(|&(line, _)| line);

        for &column in columns {
            self.evidence[column] = Evidence::of_nothing(complete);
        }
        let mut names = self.names.to_vec();
        let mut places: foldhash::HashMap<_, _> = names.iter().cloned().zip(0..).collect();
        for (name, evidence) in surveyed.into_iter().flat_map(|(_, columns)| columns) {
            let place = *places.entry(name).or_insert_with_key(|name| {
                names.push(name.clone());
                self.evidence.push(Evidence::of_nothing(complete));
                names.len() - 1
            });
            self.evidence[place].join(&Evidence { complete, ..evidence });
        }
        if names.len() > self.names.len() {
            check_width(&self.source.shown, names.len())?;
            self.names = names.into();
        }
        Ok(())
    }

    /// A block's columns as arrays, and its number of rows.
    pub fn parse(&self, block: &Block, columns: &[usize], types: &[TextType]) -> Result<(Vec<ArrayRef>, usize)> {
        let text = block.text()?;
        let cells = self.cells(block, text, columns)?;
        if let Some(name) = cells.new_names.first() {
            return Err(block.error_at(
                0,
                format_args!("a new key, {name}, follows; the file has changed, so run the query again"),
            ));
        }
        let build = |(cells, text_type): (&Vec<Range<u32>>, &TextType)| {
            build::column(cells.iter().map(|cell| self.content(text, cell)), *text_type).map_err(|row| {
                block.error_at(
                    cells[row].start as usize,
                    "a value does not fit its column; the file has changed, so run the query again",
                )
            })
        };
        Ok((cells.columns.iter().zip(types).map(build).collect::<Result<_>>()?, cells.rows))
    }

    fn cells(&self, block: &Block, text: &str, columns: &[usize]) -> Result<Cells> {
        match &self.layout {
            Layout::Csv(csv) => csv.cells(block, text, columns),
            Layout::Json => json::cells(block, text, &self.names, columns),
        }
    }

    /// A cell without its quotes and padding, and how to read it.
    #[inline]
    fn content<'a>(&self, text: &'a str, cell: &Range<u32>) -> (Cow<'a, str>, Notation) {
        let raw = &text[cell.start as usize..cell.end as usize];
        match &self.layout {
            Layout::Csv(csv) => (csv::unquote(raw), csv.dialect.notation()),
            Layout::Json => json::unquote(raw),
        }
    }

    /// What was detected.
    pub fn describe(&self) -> String {
        let format = self.csv().map_or_else(|| InputFormat::JsonLines.name().into(), |csv| csv.describe());
        let compression = (self.source.compression != Compression::None).then(|| self.source.compression.name());
        let parts = [Some(format.as_str()), compression, self.source.encoding.map(Encoding::name)];
        parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
    }
}

/// All that parsing a file takes to know of it.
#[cfg(feature = "cluster")]
#[derive(serde::Serialize, serde::Deserialize)]
pub struct Detected {
    compression: Compression,
    encoding: Option<String>,
    csv: Option<Csv>,
    names: Vec<String>,
}

#[cfg(feature = "cluster")]
impl Detected {
    pub fn of(text: &TextFile) -> Self {
        Self {
            compression: text.source.compression,
            encoding: text.source.encoding.map(|encoding| encoding.name().into()),
            csv: text.csv().map(|csv| Csv::clone(csv)),
            names: text.names.to_vec(),
        }
    }

    pub fn apply(self, file: DataFile, shown: Arc<Path>) -> TextFile {
        let encoding = self.encoding.and_then(|name| Encoding::for_label(name.as_bytes()));
        TextFile {
            source: Source { file: Arc::new(file), shown, compression: self.compression, encoding },
            layout: self.csv.map_or(Layout::Json, |csv| Layout::Csv(Arc::new(csv))),
            names: self.names.into(),
            evidence: Vec::new(),
        }
    }
}

fn check_width(file: &Path, columns: usize) -> Result<()> {
    if columns > MAX_COLUMNS {
        return Err(file_error(
            file,
            "there are more than 100,000 columns; check that each row is on a line of its own",
        ));
    }
    Ok(())
}
