//! CSV, TSV and Markdown: every row, at full precision.

use std::borrow::Cow;
use std::fmt::Write;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::{DataType, SchemaRef};
use datafusion::arrow::util::display::{ArrayFormatter, FormatOptions};
use datafusion::common::Result;

use super::spread::spread_schema;
use super::{Encoder, Format, Pieces, Screen, Style, harmless, in_slices, spread};

pub struct Lines {
    style: Style,
    screen: Screen,
    /// Until it is handed out.
    header: String,
}

impl Lines {
    pub fn new(schema: &SchemaRef, style: Style, screen: Screen) -> Result<Self> {
        let (schema, mut lines) = (spread_schema(schema)?, Self { style, screen, header: String::new() });
        let (start, separator, end) = lines.frame();
        let names: Vec<_> = schema.fields().iter().map(|field| lines.escape(field.name())).collect();
        lines.header = format!("{start}{}{end}", names.join(separator));
        if style.format == Format::Markdown {
            let rules: Vec<_> = schema
                .fields()
                .iter()
                .map(|field| if field.data_type().is_numeric() { "--:" } else { "---" })
                .collect();
            _ = write!(lines.header, "{start}{}{end}", rules.join(separator));
        }
        Ok(lines)
    }

    /// What comes before, between and after a row's cells.
    fn frame(&self) -> (&'static str, &'static str, &'static str) {
        match self.style.format {
            Format::Markdown => ("| ", " | ", " |\n"),
            Format::Tsv => ("", "\t", "\n"),
            _ => ("", ",", "\n"),
        }
    }

    fn write(&self, rows: &RecordBatch) -> Result<String> {
        let options = FormatOptions::new().with_null("NULL");
        let is_safe = |data_type: &DataType| data_type.is_primitive() || *data_type == DataType::Boolean;
        let columns = rows.columns().iter().map(|column| {
            Ok((ArrayFormatter::try_new(column, &options)?, column.logical_nulls(), is_safe(column.data_type())))
        });
        let columns = columns.collect::<Result<Vec<_>>>()?;
        let ((start, separator, end), mut cell, mut text) = (self.frame(), String::new(), String::new());
        for row in 0..rows.num_rows() {
            for (i, (formatter, nulls, is_safe)) in columns.iter().enumerate() {
                text.push_str(if i == 0 { start } else { separator });
                if nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) {
                    continue;
                }
                if *is_safe {
                    formatter.value(row).write(&mut text)?;
                } else {
                    cell.clear();
                    formatter.value(row).write(&mut cell)?;
                    text.push_str(&self.escape(&cell));
                }
            }
            text.push_str(end);
        }
        Ok(text)
    }

    fn escape<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let is_plain =
            |byte: u8| byte.is_ascii_alphanumeric() || (byte == b'_' && self.style.format != Format::Markdown);
        if !text.is_empty() && text.bytes().all(is_plain) {
            return text.into();
        }
        if self.style.format == Format::Markdown {
            return escape_markdown(text).into();
        }
        let is_formula = text.trim_start().starts_with(['=', '+', '-', '@']) && !text.parse().is_ok_and(f64::is_finite);
        let text = if is_formula && !self.style.raw_text { format!("'{text}").into() } else { Cow::from(text) };
        // Empty and padded text is quoted too, or it would be read back as NULL or trimmed.
        let needs_quotes = text.is_empty() || text.trim() != text || text.contains(['"', ',', ';', '\t', '\n', '\r']);
        if needs_quotes { format!("\"{}\"", text.replace('"', "\"\"")).into() } else { text }
    }
}

fn escape_markdown(text: &str) -> String {
    let text = harmless(text, &[]);
    let mut escaped = String::with_capacity(text.len());
    for (at, c) in text.char_indices() {
        // An underscore inside a word emphasises nothing.
        let is_inside_word =
            || text[..at].ends_with(char::is_alphanumeric) && text[at + 1..].starts_with(char::is_alphanumeric);
        match c {
            '<' => escaped.push_str("&lt;"),
            '_' if is_inside_word() => escaped.push(c),
            '\\' | '|' | '`' | '*' | '_' | '[' | ']' | '&' | '~' | '$' => escaped.extend(['\\', c]),
            _ => escaped.push(c),
        }
    }
    escaped
}

impl Encoder for Lines {
    fn pieces(&self, batch: RecordBatch) -> Pieces {
        spread(batch)
    }

    fn encode(&mut self, piece: &RecordBatch, out: &mut Vec<u8>) -> Result<()> {
        for text in std::iter::once(std::mem::take(&mut self.header)).chain(in_slices(piece, |rows| self.write(rows))?)
        {
            self.screen.emit(text.as_bytes(), out);
        }
        Ok(())
    }

    fn finish(&mut self, out: &mut Vec<u8>) -> Result<()> {
        // Two Markdown tables need a blank line between them.
        self.header.extend((self.style.format == Format::Markdown).then_some('\n'));
        self.screen.emit(self.header.as_bytes(), out);
        Ok(())
    }
}
