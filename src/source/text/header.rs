//! A CSV file's dialect, and which of its first lines is the header.

use std::collections::HashMap;

use csv_nose::{Quote, Sniffer};
use datafusion::common::Result;
use itertools::Itertools;

use super::blocks::last_line_end;
use super::csv::{Csv, Dialect};
use super::value::{Kinds, Value};
use super::{Block, check_width};
use crate::source::{ReadOptions, file_error};

/// The sniffer tries some thirty dialects on every byte that it is given.
const SNIFFED_BYTES: usize = 1 << 13;
/// Title lines end within so many rows.
const FIRST_ROWS: usize = 100;

struct Row {
    start: usize,
    end: usize,
    cells: Vec<String>,
    kinds: Vec<Kinds>,
}

impl Row {
    fn filled(&self) -> usize {
        self.cells.iter().filter(|cell| !cell.is_empty()).count()
    }
}

/// The layout and the columns' names.
pub fn detect(head: &Block, options: &ReadOptions) -> Result<(Csv, Vec<String>)> {
    let text = head.text()?;
    let dialect = sniff(head, options)?;
    let rows = first_rows(head, text, dialect)?;
    let widths = rows.iter().map(|row| row.cells.len()).counts();
    let Some((_, width)) = widths.into_iter().map(|(width, rows)| (rows, width)).max() else {
        return Err(file_error(&head.file, "the file is empty but for blank lines; write it again, or remove it"));
    };

    let header = match options.header {
        Some(false) => None,
        Some(true) => find_header(&rows, width).or_else(|| rows.iter().position(|row| row.cells.len() == width)),
        None => find_header(&rows, width),
    };
    let Some(header) = header.map(|header| &rows[header]) else {
        let skipped = if text.starts_with("sep=") { rows.get(1).map_or(0, |row| row.start) } else { 0 };
        let csv = Csv { dialect, width, start: head.bytes[..skipped].into(), header: None };
        return Ok((csv, unique_names(vec![String::new(); width])));
    };
    let mut names = header.cells.clone();
    // Rows with one cell too many end in a separator, or else begin with R's row names.
    let ends_empty = rows.iter().filter(|row| row.cells.len() == width).all(|row| row.cells[width - 1].is_empty());
    if names.len() < width && !ends_empty {
        names.insert(0, String::new());
    }
    while names.len() > 1 && names.last().is_some_and(String::is_empty) && names.len() > width {
        names.pop();
    }
    let line = (head.line_at(header.start), text[header.start..header.end].to_owned());
    let start = head.bytes[..head.bytes.len().min(header.end + 1)].into();
    Ok((Csv { dialect, width: names.len(), start, header: Some(line) }, unique_names(names)))
}

fn sniff(head: &Block, options: &ReadOptions) -> Result<Dialect> {
    let sample = &head.bytes[..head.bytes.len().min(SNIFFED_BYTES)];
    let mut sniffer = Sniffer::new();
    if let Some(separator) = options.separator {
        sniffer.delimiter(separator);
    }
    let whole_lines = if sample.len() < head.bytes.len() { last_line_end(sample) } else { None };
    let found = sniffer.sniff_bytes(&sample[..whole_lines.unwrap_or(sample.len())]).map_err(|error| {
        file_error(
            &head.file,
            format_args!("no separator was found ({error}); is the file empty? If not, use --separator"),
        )
    })?;
    // A sample without quotes says nothing of the rest, and an ASCII separator splits no character.
    let quote = if let Quote::Some(quote) = found.dialect.quote { quote } else { b'"' };
    Ok(Dialect { separator: Some(found.dialect.delimiter).filter(u8::is_ascii).unwrap_or(b','), quote })
}

/// The first rows that are not blank. A fault among them is left for the scan to report.
fn first_rows(head: &Block, text: &str, dialect: Dialect) -> Result<Vec<Row>> {
    let (mut rows, mut widest) = (Vec::new(), 0);
    let split = dialect.split(head, |cells| {
        widest = widest.max(cells.len());
        check_width(&head.file, widest)?;
        if rows.len() < FIRST_ROWS {
            let (start, end) = (cells[0].start as usize, cells[cells.len() - 1].end as usize);
            let cells: Vec<_> = cells
                .iter()
                .map(|cell| dialect.unquote(&text[cell.start as usize..cell.end as usize]).into_owned())
                .collect();
            let kinds = cells.iter().map(|cell| Value::read(cell, dialect.notation()).kind).collect();
            rows.extend(Some(Row { start, end, cells, kinds }).filter(|row| row.filled() > 0));
        }
        Ok(())
    });
    check_width(&head.file, widest)?;
    if rows.is_empty() { split.map(|()| rows) } else { Ok(rows) }
}

/// The header has more filled cells than any title above it. It has a word where the next row has a
/// number, date or Boolean; or, in a table of text, only words that do not come again below.
///
/// The sniffer's own verdict would cost rows: it takes `east,1,0.9` above `NA,0,0.2` for a header.
fn find_header(rows: &[Row], width: usize) -> Option<usize> {
    let mut fullest = 0;
    let is_fuller = |&i: &usize| {
        let before = fullest;
        fullest = rows[i].filled().max(before);
        fullest > before
    };
    let candidates: Vec<_> = (0..rows.len()).filter(is_fuller).filter(|&i| rows[i].cells.len() + 1 >= width).collect();

    let is_typed = |kind: &Kinds| kind.intersects(Kinds::TYPED);
    let names_values = |&i: &usize| {
        let (row, next) = (&rows[i].kinds, rows.get(i + 1).map_or(&[][..], |next| &next.kinds));
        let row_names = usize::from(next.len() > row.len() && next.last() != Some(&Kinds::EMPTY));
        let columns = || row.iter().zip(next.iter().skip(row_names));
        let named = columns().filter(|&(&name, value)| name == Kinds::WORD && is_typed(value)).count();
        // A stray word among numbers does not make a later row the header.
        named > 0 && (i == candidates[0] || named > columns().filter(|(name, _)| is_typed(name)).count())
    };
    let is_new_words = |&i: &usize| {
        let row = &rows[i];
        let recurs = |other: &Row| {
            other.cells != row.cells && row.cells.iter().zip(&other.cells).any(|(a, b)| !a.is_empty() && a == b)
        };
        row.kinds.contains(&Kinds::WORD) && !row.kinds.iter().any(is_typed) && !rows[i + 1..].iter().any(recurs)
    };
    let mut from_last = candidates.iter().rev().copied();
    from_last.clone().find(names_values).or_else(|| from_last.find(is_new_words))
}

/// Names the unnamed columns by their place, and numbers the repeats.
pub fn unique_names(mut names: Vec<String>) -> Vec<String> {
    for (place, name) in names.iter_mut().enumerate() {
        *name = if name.trim().is_empty() { format!("column{}", place + 1) } else { name.trim().to_owned() };
    }
    let mut uses: HashMap<String, usize> = names.iter().map(|name| (name.clone(), 0)).collect();
    for name in &mut names {
        let base = name.clone();
        while let Some(count) = uses.get_mut(&base) {
            *count += 1;
            if *count > 1 {
                *name = format!("{base}_{count}");
            }
            if *name == base || !uses.contains_key(name) {
                break;
            }
        }
    }
    names
}
