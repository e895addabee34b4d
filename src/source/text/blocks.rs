//! Cutting a file into blocks of whole records, which can be parsed apart from one another.

use std::fmt::Display;
use std::io::{self, Read};
use std::path::Path;
use std::sync::Arc;

use datafusion::common::{DataFusionError, Result};
use encoding_rs_io::DecodeReaderBytesBuilder;

use super::Source;
use super::csv::Csv;
use crate::source::file_error;
use crate::source::format::unreadable;

/// A block and its cells stay in the cache.
pub const BLOCK_BYTES: usize = 1 << 19;
/// The limit on one record.
const MAX_RECORD_BYTES: usize = 1 << 24;
const REPLACEMENT: &[u8] = "\u{FFFD}".as_bytes();

pub struct Block {
    pub file: Arc<Path>,
    pub bytes: Vec<u8>,
    /// Of its first byte, from 1.
    pub line: usize,
}

impl Block {
    pub fn text(&self) -> Result<&str> {
        str::from_utf8(&self.bytes).map_err(|error| {
            self.error_at(
                error.valid_up_to(),
                "this is not UTF-8; name the file's encoding, as in --encoding windows-1252 or --encoding gbk",
            )
        })
    }

    pub fn line_at(&self, offset: usize) -> usize {
        self.line + line_ends(&self.bytes[..offset])
    }

    pub fn error_at(&self, offset: usize, fault: impl Display) -> DataFusionError {
        DataFusionError::Execution(format!("{}, line {}: {fault}", self.file.display(), self.line_at(offset)))
    }
}

fn line_ends(bytes: &[u8]) -> usize {
    match memchr::memchr_iter(b'\n', bytes).count() {
        0 => memchr::memchr_iter(b'\r', bytes).count(),
        newlines => newlines,
    }
}

/// The end of the last line. A `\r` at the very end may yet have its `\n`.
pub fn last_line_end(bytes: &[u8]) -> Option<usize> {
    memchr::memrchr2(b'\n', b'\r', bytes.strip_suffix(b"\r").unwrap_or(bytes)).map(|at| at + 1)
}

pub struct Blocks {
    file: Arc<Path>,
    /// Absent once it has ended or failed.
    reader: Option<Box<dyn Read + Send>>,
    csv: Option<Arc<Csv>>,
    block_bytes: usize,
    is_transcoded: bool,
    /// The start of a record that the last block did not finish.
    rest: Vec<u8>,
    line: usize,
}

impl Blocks {
    /// The blocks after a CSV file's header.
    pub(super) fn open(source: &Source, csv: Option<Arc<Csv>>, block_bytes: usize) -> Result<Self> {
        let start = csv.as_ref().map_or(&[][..], |csv| &csv.start);
        let encoding = source.encoding.filter(|&encoding| encoding != encoding_rs::UTF_8);
        let open = || {
            let mut decoder = DecodeReaderBytesBuilder::new();
            decoder.encoding(encoding);
            let mut reader = decoder
                .bom_override(true)
                .utf8_passthru(true)
                .strip_bom(true)
                .build(source.compression.open(&source.file)?);
            io::copy(&mut (&mut reader).take(start.len() as u64), &mut io::sink())?;
            Ok(reader)
        };
        let reader = open().map_err(|error| unreadable(&source.shown, &error))?;
        let (file, line) = (Arc::clone(&source.shown), 1 + line_ends(start));
        Ok(Self {
            file,
            reader: Some(Box::new(reader)),
            csv,
            block_bytes,
            is_transcoded: encoding.is_some(),
            rest: Vec::new(),
            line,
        })
    }

    /// A file's first whole lines: at least `bytes` of them, and enough to tell the header from the rows.
    pub(super) fn head(source: &Source, bytes: usize) -> Result<Block> {
        const LINES: usize = 50;
        let mut head = Block { file: Arc::clone(&source.shown), bytes: Vec::new(), line: 1 };
        for block in Self::open(source, None, bytes)? {
            head.bytes.extend(block?.bytes);
            if line_ends(&head.bytes) >= LINES || head.bytes.len() > 2 * MAX_RECORD_BYTES {
                break;
            }
        }
        Ok(head)
    }

    pub(super) fn is_finished(&self) -> bool {
        self.reader.is_none()
    }

    fn read(&mut self, mut reader: Box<dyn Read + Send>) -> Result<Block> {
        let mut block = Block { file: Arc::clone(&self.file), bytes: std::mem::take(&mut self.rest), line: self.line };
        loop {
            let wanted = self.block_bytes.max(block.bytes.len());
            block.bytes.reserve_exact(wanted);
            let read = (&mut reader).take(wanted as u64).read_to_end(&mut block.bytes);
            let ended = read.map_err(|error| unreadable(&self.file, &error))? < wanted;
            if let Some(at) = memchr::memchr(0, &block.bytes) {
                let fault = "has a zero byte, so it is damaged or not text; for UTF-16 use --encoding utf-16le";
                return Err(file_error(&self.file, format_args!("line {} {fault}", block.line_at(at))));
            }
            // The decoder puts this for what it cannot decode, so two different texts could become one.
            let undecoded = if self.is_transcoded { memchr::memmem::find(&block.bytes, REPLACEMENT) } else { None };
            if let Some(at) = undecoded.or((ended && block.bytes.ends_with(REPLACEMENT)).then_some(block.bytes.len())) {
                return Err(
                    block.error_at(at, "this is cut off, or not in the encoding that was given; check --encoding")
                );
            }
            let end = self
                .csv
                .as_ref()
                .map_or_else(|| last_line_end(&block.bytes), |csv| csv.dialect.last_record_end(&block.bytes));
            if end.is_none() && block.bytes.len() >= MAX_RECORD_BYTES {
                return Err(
                    block.error_at(0, "this record is longer than 16 MiB; look for a quote that is never closed")
                );
            }
            if ended {
                return Ok(block);
            }
            if let Some(end) = end {
                self.rest = block.bytes.split_off(end);
                self.line += line_ends(&block.bytes);
                self.reader = Some(reader);
                return Ok(block);
            }
        }
    }
}

impl Iterator for Blocks {
    type Item = Result<Block>;

    fn next(&mut self) -> Option<Result<Block>> {
        self.reader.take().map(|reader| self.read(reader))
    }
}
