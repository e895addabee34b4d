//! A CSV file's separator, and which of its first lines is the header.
//!
//! The separator is the sniffer's. Its verdict on the header would cost rows: it takes `east,1,0.9`
//! above `NA,0,0.2` for one, and `label,pred` above `cat,dog` for none. So that goes by the rules
//! here, and where they leave doubt the user is asked.

use csv_nose::Sniffer;
use datafusion::common::Result;
use itertools::Itertools;

use super::blocks::last_line_end;
use super::csv::{Csv, Dialect, unquote};
use super::value::{Kinds, Value};
use super::{Block, check_width};
use crate::source::format::Name;
use crate::source::{ReadOptions, file_error, unique_names};

const SNIFFED_BYTES: usize = 1 << 16;
/// Title lines end within half so many rows.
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

enum Header {
    At(usize),
    None,
    /// This row could be names or values.
    Doubtful(usize),
}

/// The layout and the columns' names.
pub fn detect(head: &Block, options: &ReadOptions) -> Result<(Csv, Vec<String>)> {
    let text = head.text()?;
    let dialect = sniff(head, options)?;
    let mut rows = first_rows(head, text, dialect)?;
    let after_hint = if text.starts_with("sep=") && rows.len() > 1 { rows.remove(0).end } else { 0 };
    let widths = rows.iter().map(|row| row.cells.len()).counts();
    let Some((_, width)) = widths.into_iter().map(|(width, rows)| (rows, width)).max() else {
        return Err(file_error(&head.file, "the file is empty but for blank lines; write it again, or remove it"));
    };

    let found = match (find_header(&rows, width), options.header) {
        (_, Some(false)) | (Header::None, None) => None,
        (Header::At(row), _) | (Header::Doubtful(row), Some(true)) => Some(row),
        (Header::None, Some(true)) => rows.iter().position(|row| row.cells.len() == width),
        (Header::Doubtful(row), None) => {
            return Err(head.error_at(rows[row].start, "this could be names or values; say --header or --no-header"));
        }
    };
    let Some(found) = found else {
        let csv = Csv { dialect, width, start: head.bytes[..after_hint].into(), header: None };
        return Ok((csv, unique_names(vec![String::new(); width])));
    };
    let (header, mut names) = (&rows[found], rows[found].cells.clone());
    if names.len() + 1 == width && have_row_names(&rows[found + 1..], text) {
        names.insert(0, String::new());
    }
    while names.len() > width && names.last().is_some_and(String::is_empty) {
        names.pop();
    }
    let line = (head.line_at(header.start), text[header.start..header.end].to_owned());
    let csv = Csv { dialect, width: names.len(), start: head.bytes[..header.end].into(), header: Some(line) };
    Ok((csv, unique_names(names)))
}

fn sniff(head: &Block, options: &ReadOptions) -> Result<Dialect> {
    let sample = &head.bytes[..head.bytes.len().min(SNIFFED_BYTES)];
    let is_named_tabs = Name::of(&head.file).extension.is_some_and(|extension| extension.eq_ignore_ascii_case("tsv"));
    if let Some(separator) = options.separator.or((is_named_tabs && sample.contains(&b'\t')).then_some(b'\t')) {
        return Ok(Dialect { separator });
    }
    let whole_lines = if sample.len() < head.bytes.len() { last_line_end(sample) } else { None };
    let found = Sniffer::new().sniff_bytes(&sample[..whole_lines.unwrap_or(sample.len())]).map_err(|error| {
        file_error(
            &head.file,
            format_args!("no separator was found ({error}); is the file empty? If not, use --separator"),
        )
    })?;
    // Any other byte would split characters.
    Ok(Dialect { separator: Some(found.dialect.delimiter).filter(u8::is_ascii).unwrap_or(b',') })
}

/// The first rows that are not blank. A fault among them is left for the scan to report.
fn first_rows(head: &Block, text: &str, dialect: Dialect) -> Result<Vec<Row>> {
    let (mut rows, mut widest) = (Vec::new(), 0);
    let split = dialect.split(head, |cells| {
        widest = widest.max(cells.len());
        check_width(&head.file, widest)?;
        if rows.len() < FIRST_ROWS {
            let (start, end) = (cells[0].start as usize, cells[cells.len() - 1].end as usize);
            let cells: Vec<_> =
                cells.iter().map(|cell| unquote(&text[cell.start as usize..cell.end as usize]).into_owned()).collect();
            let kinds = cells.iter().map(|cell| Value::read(cell, dialect.notation()).kind).collect();
            rows.extend(Some(Row { start, end, cells, kinds }).filter(|row| row.filled() > 0));
        }
        Ok(())
    });
    check_width(&head.file, widest)?;
    if rows.is_empty() { split.map(|()| rows) } else { Ok(rows) }
}

/// The header is the fullest row of words above the first row of values; of equals, the last.
fn find_header(rows: &[Row], width: usize) -> Header {
    let body: Vec<_> = rows[rows.len() / 2..].iter().filter(|row| row.cells.len() == width).collect();
    let below = |column: usize| body.iter().map(move |row| row.kinds[column]);
    let is_typed = |kind: Kinds| kind.intersects(Kinds::TYPED);
    let holds_values = |&column: &usize| {
        below(column).filter(|&kind| is_typed(kind)).count() > below(column).filter(|&kind| kind == Kinds::WORD).count()
    };
    let typed: Vec<_> = (0..width).filter(holds_values).collect();
    // Over those columns: how many words a row has, and how many values.
    let tally = |row: &Row| {
        let kinds = || {
            typed.iter().filter_map(|&column| {
                row.kinds.get((column + row.cells.len()).saturating_sub(width.max(row.cells.len())))
            })
        };
        (kinds().filter(|&&kind| kind == Kinds::WORD).count(), kinds().filter(|&&kind| is_typed(kind)).count())
    };
    let mut wide = (0..rows.len()).filter(|&row| rows[row].cells.len() + 1 >= width);
    if typed.is_empty() {
        return wide
            .find(|&row| 2 * rows[row].filled() > width.min(3))
            .map_or(Header::At(0), |row| header_of_text(rows, row));
    }

    let first_values =
        wide.clone().find(|&row| rows[row].cells.len() == width && matches!(tally(&rows[row]), (0, 1..)));
    let above = wide.take_while(|&row| Some(row) != first_values);
    let names = above.clone().filter(|&row| {
        matches!(tally(&rows[row]), (1.., 0))
            || (width > 1 && rows[row].cells.len() < width && tally(&rows[row]).1 == 0)
    });
    let mixed =
        above.filter(|&row| rows[row].cells.len() == width).find(|&row| matches!(tally(&rows[row]), (1.., 1..)));
    // One word over a column is a title if a fuller row follows.
    let names = names
        .max_by_key(|&row| rows[row].filled())
        .filter(|&row| mixed.is_none_or(|mixed| 2 * rows[row].filled() >= rows[mixed].filled()));
    if let Some(row) = names {
        return Header::At(row);
    }

    // Names can be numbers: pandas calls its columns 0, 1, 2, and people call them 2024, 2025.
    let Some(row) = mixed.or(first_values) else { return Header::None };
    let (words, values) = tally(&rows[row]);
    let numbers: Vec<_> =
        typed.iter().filter_map(|&column| Some((column, rows[row].cells[column].parse::<i64>().ok()?))).collect();
    let counts_up = numbers.len() == values && numbers.array_windows().all(|[a, b]| a.1.checked_add(1) == Some(b.1));
    let over_fractions =
        counts_up && numbers.iter().all(|&(column, _)| below(column).all(|kind| kind != Kinds::INTEGER));
    let has_corner = rows[row].cells[0].is_empty() && rows[row + 1..].iter().all(|row| !row.cells[0].is_empty());
    match (words, values) {
        _ if words > values || (over_fractions && words > 0) || (counts_up && has_corner && numbers[0].1 == 0) => {
            Header::At(row)
        }
        (1.., _) => Header::Doubtful(row),
        (_, 2..) if over_fractions => Header::Doubtful(row),
        _ => Header::None,
    }
}

/// In a table of text alone, names do not come again below as values.
fn header_of_text(rows: &[Row], row: usize) -> Header {
    let cells = &rows[row].cells;
    let recurs = |(column, cell): &(usize, &String)| {
        !cell.is_empty()
            && rows[row + 1..].iter().any(|other| other.cells != *cells && other.cells.get(*column) == Some(cell))
    };
    match cells.iter().enumerate().filter(recurs).count() {
        0 => Header::At(row),
        recurring if recurring == rows[row].filled() => Header::None,
        _ => Header::Doubtful(row),
    }
}

/// Whether rows with one cell more than their header begin with R's row names.
/// If not, they may end in a separator, and otherwise the scan refuses them.
fn have_row_names(rows: &[Row], text: &str) -> bool {
    let are_quoted = rows.iter().all(|row| text[row.start..].starts_with('"'));
    let numbers: Option<Vec<u64>> = rows.iter().map(|row| row.cells[0].parse().ok()).collect();
    let are_numbered = numbers.as_ref().is_some_and(|numbers| numbers.first() > Some(&0) && numbers.is_sorted());
    let end_empty = rows.iter().all(|row| row.cells.last().is_some_and(String::is_empty));
    rows.iter().map(|row| &row.cells[0]).all_unique()
        && if end_empty { are_quoted && are_numbered } else { are_quoted || are_numbered || numbers.is_none() }
}
