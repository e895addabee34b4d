//! Splitting CSV into cells.
//!
//! A quote counts only at the start of a cell, padding aside, so an inch mark swallows nothing.

use std::borrow::Cow;
use std::ops::Range;

use datafusion::common::Result;

use super::blocks::last_line_end;
use super::value::Notation;
use super::{Block, Cells};
use crate::kernel::vectorised;

const QUOTE: u8 = b'"';

#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "cluster", derive(serde::Serialize, serde::Deserialize))]
pub struct Dialect {
    pub separator: u8,
}

#[derive(Clone, Debug)]
#[cfg_attr(feature = "cluster", derive(serde::Serialize, serde::Deserialize))]
pub struct Csv {
    pub dialect: Dialect,
    pub width: usize,
    /// Everything before the first row.
    pub start: Vec<u8>,
    /// The header's line, if there is one.
    pub header: Option<(usize, String)>,
}

impl Csv {
    /// Whether another file starts with the same header.
    pub fn fits(&self, head: &Block) -> bool {
        let rest = head.bytes.strip_prefix(&self.start[..]);
        self.header.is_some() && rest.is_some_and(|rest| matches!(rest.first(), None | Some(b'\n' | b'\r')))
    }

    pub fn describe(&self) -> String {
        let header =
            self.header.as_ref().map_or_else(|| "no header".into(), |(line, _)| format!("header on line {line}"));
        format!("CSV, separator '{}', {header}", self.dialect.separator.escape_ascii())
    }

    pub(super) fn cells(&self, block: &Block, text: &str, wanted: &[usize]) -> Result<Cells> {
        let mut cells = Cells { rows: 0, columns: vec![Vec::new(); wanted.len()], new_names: Vec::new() };
        let header = self.header.as_ref().map_or("", |(_, header)| header.as_str());
        let is_empty = |cell: &Range<u32>| unquote(&text[cell.start as usize..cell.end as usize]).is_empty();
        self.dialect.split(block, |row| {
            let line = &text.as_bytes()[row[0].start as usize..row[row.len() - 1].end as usize];
            // Files that were joined end to end repeat their header, perhaps with a byte-order mark.
            let is_header =
                self.width > 1 && line.strip_prefix("\u{FEFF}".as_bytes()).unwrap_or(line) == header.as_bytes();
            // In a table of one column, pandas writes a NULL as "" to keep its row.
            let is_blank = !line.first().is_some_and(u8::is_ascii_alphanumeric)
                && row.iter().all(is_empty)
                && (self.width > 1 || line != b"\"\"");
            if is_header || is_blank {
                return Ok(());
            }
            if row.len() != self.width && !row.get(self.width..).is_some_and(|extra| extra.iter().all(is_empty)) {
                let (found, width, separator) = (row.len(), self.width, self.dialect.separator.escape_ascii());
                let advice = format_args!("mend or remove the line, or use --separator if that is not '{separator}'");
                return Err(block.error_at(
                    row[0].start as usize,
                    format_args!("{found} cells where the table has {width} columns; {advice}"),
                ));
            }
            cells.rows += 1;
            cells.columns.iter_mut().zip(wanted).for_each(|(cells, &column)| cells.push(row[column].clone()));
            Ok(())
        })?;
        Ok(cells)
    }
}

impl Dialect {
    /// Hands each record's cells to `take`, as they stand in the block.
    #[inline]
    pub fn split(self, block: &Block, mut take: impl FnMut(&[Range<u32>]) -> Result<()>) -> Result<()> {
        let bytes = &block.bytes[..];
        let (mut row, mut start, mut quoted_until) = (Vec::new(), 0, 0);
        for (i, mut marks) in self.marks(bytes).into_iter().enumerate() {
            while marks != 0 {
                let at = 64 * i + marks.trailing_zeros() as usize;
                marks &= marks - 1;
                if at < quoted_until {
                    continue;
                }
                let byte = bytes[at];
                if byte == QUOTE {
                    if self.opens_cell(bytes, at) {
                        quoted_until = self.check_quoted(block, at)?;
                    }
                    continue;
                }
                row.push(start as u32..at as u32);
                start = at + 1;
                if byte != self.separator {
                    if row.len() > 1 || !row[0].is_empty() {
                        take(&row)?;
                    }
                    row.clear();
                }
            }
        }
        if start < bytes.len() || !row.is_empty() {
            row.push(start as u32..bytes.len() as u32);
            take(&row)?;
        }
        Ok(())
    }

    /// One bit for each separator, quote and line end.
    fn marks(self, bytes: &[u8]) -> Vec<u64> {
        let (chunks, tail) = bytes.as_chunks::<64>();
        let mut last = [b'0'; 64];
        last[..tail.len()].copy_from_slice(tail);
        let mut marks = vec![0; chunks.len() + 1];
        vectorised(
            #[inline(always)]
            || {
                for (marks, chunk) in marks.iter_mut().zip(chunks.iter().chain([&last])) {
                    let mut flags = [0; 64];
                    for (flag, &byte) in flags.iter_mut().zip(chunk) {
                        *flag =
                            u8::from((byte == self.separator) | (byte == QUOTE) | (byte == b'\n') | (byte == b'\r'));
                    }
                    for (i, &eight) in flags.as_chunks::<8>().0.iter().enumerate() {
                        // The product has the low bit of each byte in its top byte.
                        *marks |= (u64::from_le_bytes(eight).wrapping_mul(0x0102_0408_1020_4080) >> 56) << (8 * i);
                    }
                }
            },
        );
        marks
    }

    fn is_boundary(self, byte: Option<&u8>) -> bool {
        byte.is_none_or(|&byte| byte == self.separator || byte == b'\n' || byte == b'\r')
    }

    fn is_padding(self, byte: u8) -> bool {
        (byte == b' ' || byte == b'\t') && byte != self.separator
    }

    fn opens_cell(self, bytes: &[u8], quote: usize) -> bool {
        self.is_boundary(bytes[..quote].iter().rfind(|&&byte| !self.is_padding(byte)))
    }

    /// Like [`after_closing`], but refuses a stray quote that would swallow rows.
    fn check_quoted(self, block: &Block, open: usize) -> Result<usize> {
        let bytes = &block.bytes[..];
        let ends_cell = |end: usize| self.is_boundary(bytes[end..].iter().find(|&&byte| !self.is_padding(byte)));
        let is_sound = |&end: &usize| ends_cell(end) || memchr::memchr2(b'\n', b'\r', &bytes[open..end]).is_none();
        let fault = "a cell opens a quote that it never closes; mend the line, or copy the file again if it is cut off";
        after_closing(bytes, open).filter(is_sound).ok_or_else(|| block.error_at(open, fault))
    }

    /// The end of the last line that does not end inside quotes.
    pub fn last_record_end(self, bytes: &[u8]) -> Option<usize> {
        let (mut quoted, mut at) = (Vec::new(), 0);
        while let Some(quote) = memchr::memchr(QUOTE, &bytes[at..]).map(|found| at + found) {
            at = quote + 1;
            if self.opens_cell(bytes, quote) {
                at = after_closing(bytes, quote).unwrap_or(bytes.len());
                quoted.push(quote..at);
            }
        }
        let mut end = last_line_end(bytes)?;
        for span in quoted.iter().rev() {
            if span.contains(&(end - 1)) {
                end = last_line_end(&bytes[..=span.start])?;
            }
        }
        Some(end)
    }

    pub fn notation(self) -> Notation {
        if self.separator == b';' { Notation::Comma } else { Notation::Point }
    }
}

/// A cell without its padding and quotes.
#[inline]
pub fn unquote(cell: &str) -> Cow<'_, str> {
    let is_plain = |byte: &u8| byte.is_ascii_graphic() && *byte != QUOTE;
    if cell.as_bytes().first().is_none_or(is_plain) && cell.as_bytes().last().is_none_or(is_plain) {
        return cell.into();
    }
    let cell = cell.trim();
    match cell.strip_prefix('"').and_then(|inner| inner.strip_suffix('"')) {
        Some(inner) if inner.contains('"') => inner.replace("\"\"", "\"").into(),
        Some(inner) => inner.into(),
        None => cell.into(),
    }
}

/// The place after the quote that closes the one at `open`.
fn after_closing(bytes: &[u8], open: usize) -> Option<usize> {
    let mut at = open;
    while bytes.get(at) == Some(&QUOTE) {
        at += 2 + memchr::memchr(QUOTE, &bytes[at + 1..])?;
    }
    Some(at)
}
