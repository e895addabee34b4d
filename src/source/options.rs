use encoding_rs::Encoding;

use super::InputFormat;

/// What cannot always be known from a file itself. By default it is all detected.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct ReadOptions {
    /// The format, whatever the file's name says.
    pub format: Option<InputFormat>,
    /// The separator of a CSV file.
    pub separator: Option<u8>,
    /// Whether the first row of a CSV file names its columns.
    pub header: Option<bool>,
    /// The encoding of a text file that has no byte-order mark; UTF-8 otherwise.
    pub encoding: Option<&'static Encoding>,
    /// Fill a column with NULL in the files that lack it, instead of failing.
    pub allow_missing_columns: bool,
}

/// Reads a separator as users write it: one character, `\t`, `tab` or `space`.
///
/// # Errors
/// A message that says so.
pub fn parse_separator(text: &str) -> Result<u8, String> {
    match text.as_bytes() {
        br"\t" | b"tab" => Ok(b'\t'),
        b"space" => Ok(b' '),
        &[byte] if !b"\"\r\n".contains(&byte) => Ok(byte),
        _ => Err("a separator is one ASCII character, `tab` or `space`".into()),
    }
}

/// Finds an encoding by one of its usual names.
///
/// # Errors
/// A message with some examples.
pub fn parse_encoding(name: &str) -> Result<&'static Encoding, String> {
    Encoding::for_label_no_replacement(name.as_bytes())
        .ok_or_else(|| format!("no encoding is named {name}; try windows-1252, gbk, shift_jis or utf-16le"))
}
