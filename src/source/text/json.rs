//! Splitting JSON Lines into cells. A nested value is kept as its text.

use std::borrow::Cow;
use std::ops::Range;

use datafusion::common::Result;
use foldhash::HashMap;
use serde_json::Value as Json;

use super::value::Notation;
use super::{Block, Cells, check_width};

/// The cells of the `wanted` ones among `names`, and then those of any other keys.
pub(super) fn cells(block: &Block, text: &str, names: &[String], wanted: &[usize]) -> Result<Cells> {
    let mut cells = Cells { rows: 0, columns: vec![Vec::new(); wanted.len()], new_names: Vec::new() };
    let mut columns: HashMap<Cow<str>, Option<usize>> = names.iter().map(|name| (name.into(), None)).collect();
    columns.extend(wanted.iter().enumerate().map(|(column, &name)| (Cow::from(&names[name]), Some(column))));
    // Lines mostly have the keys of the line before, in the same order.
    let mut expected: Vec<(&str, Option<usize>)> = Vec::new();

    let mut cursor = Cursor { text, at: 0 };
    while cursor.skip_space().is_some() {
        let start = cursor.at;
        let fault =
            "this is not a whole JSON object; JSON Lines has one on each line, as pandas writes with lines=True";
        let malformed = || block.error_at(start, fault);
        cursor.expect(b'{').ok_or_else(malformed)?;
        for member in 0.. {
            if cursor.expect(b'}').is_some() {
                break;
            }
            let (key, value) = cursor.member(member == 0).ok_or_else(malformed)?;
            if expected.get(member).is_none_or(|&(known, _)| known != key) {
                let column = *columns.entry(unquote(key).0).or_insert_with_key(|name| {
                    cells.new_names.push(name.to_string());
                    cells.columns.push(Vec::new());
                    Some(cells.columns.len() - 1)
                });
                check_sparseness(block, &cells, columns.len())?;
                expected.truncate(member);
                expected.push((key, column));
            }
            if let Some(column) = expected[member].1.map(|column| &mut cells.columns[column]) {
                if column.len() > cells.rows {
                    return Err(block.error_at(start, format_args!("the key {key} comes twice; remove one")));
                }
                column.resize(cells.rows, 0..0);
                column.push(value);
            }
        }
        cells.rows += 1;
    }
    check_sparseness(block, &cells, columns.len())?;
    cells.columns.iter_mut().for_each(|column| column.resize(cells.rows, 0..0));
    Ok(cells)
}

/// Objects that each have keys of their own would make a table of their number squared.
fn check_sparseness(block: &Block, cells: &Cells, names: usize) -> Result<()> {
    const MAX_CELLS: usize = 1 << 25;
    if cells.rows * cells.columns.len() > MAX_CELLS {
        return Err(block.error_at(0, "the objects from here on share too few keys to make a table"));
    }
    check_width(&block.file, names)
}

#[inline]
pub fn unquote(value: &str) -> (Cow<'_, str>, Notation) {
    match value.strip_prefix('"').and_then(|inner| inner.strip_suffix('"')) {
        Some(inner) if inner.contains('\\') => {
            (serde_json::from_str::<String>(value).map_or(inner.into(), Cow::from), Notation::Text)
        }
        Some(inner) => (inner.into(), Notation::Text),
        None => (if value == "null" { "" } else { value }.into(), Notation::Point),
    }
}

struct Cursor<'a> {
    text: &'a str,
    at: usize,
}

impl<'a> Cursor<'a> {
    /// The next byte that is not white space.
    #[inline]
    fn skip_space(&mut self) -> Option<u8> {
        loop {
            let byte = *self.text.as_bytes().get(self.at)?;
            if !byte.is_ascii_whitespace() {
                return Some(byte);
            }
            self.at += 1;
        }
    }

    #[inline]
    fn expect(&mut self, byte: u8) -> Option<()> {
        (self.skip_space()? == byte).then(|| self.at += 1)
    }

    /// A key with its quotes, and where its value is.
    #[inline]
    fn member(&mut self, is_first: bool) -> Option<(&'a str, Range<u32>)> {
        if !is_first {
            self.expect(b',')?;
        }
        self.skip_space().filter(|&byte| byte == b'"')?;
        let key = self.value()?;
        self.expect(b':')?;
        Some((&self.text[key.start as usize..key.end as usize], self.value()?))
    }

    /// Skips a value. Only escapes and nesting need the real parser, which is several times slower.
    #[inline]
    fn value(&mut self) -> Option<Range<u32>> {
        let first = self.skip_space()?;
        let (start, rest) = (self.at, &self.text.as_bytes()[self.at..]);
        let plain_len = match first {
            b'"' => rest[1..]
                .iter()
                .position(|&byte| matches!(byte, b'"' | b'\\' | b'\n'))
                .map(|end| end + 2)
                .filter(|&len| rest[len - 1] == b'"'),
            b'{' | b'[' => None,
            _ => rest
                .iter()
                .position(|&byte| !(byte.is_ascii_alphanumeric() || matches!(byte, b'.' | b'-' | b'+')))
                .filter(|&len| len > 0),
        };
        self.at += plain_len.or_else(|| {
            let mut values = serde_json::Deserializer::from_slice(rest).into_iter::<Json>();
            values.next()?.ok().map(|_| values.byte_offset())
        })?;
        Some(start as u32..self.at as u32)
    }
}
