//! What one cell of text is.

use datafusion::arrow::array::timezone::Tz;
use datafusion::arrow::compute::kernels::cast_utils::{Parser, string_to_datetime};
use datafusion::arrow::datatypes::Date32Type;

bitflags::bitflags! {
    /// Kinds of value. A cell has one, and a column those of its cells.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct Kinds: u16 {
        const EMPTY = 1;
        /// `NA` and its like: missing among numbers, but a region among words.
        const MARKER = 1 << 1;
        const BOOLEAN = 1 << 2;
        const INTEGER = 1 << 3;
        /// An integer that a double would round.
        const LONG = 1 << 4;
        /// Digits that no number type keeps as they are: `007`, or more than 64 bits.
        const CODE = 1 << 5;
        /// A real number without a decimal mark: `1e-5`, `Inf`.
        const REAL = 1 << 6;
        const POINT = 1 << 7;
        const COMMA = 1 << 8;
        /// `1.234` or `1,234` with the file's less usual mark, which may stand for thousands.
        const DOUBTFUL_POINT = 1 << 9;
        const DOUBTFUL_COMMA = 1 << 10;
        const DATE = 1 << 11;
        const TIME = 1 << 12;
        const ZONED_TIME = 1 << 13;
        const WORD = 1 << 14;

        const MISSING = Self::EMPTY.bits() | Self::MARKER.bits();
        const DOUBTFUL = Self::DOUBTFUL_POINT.bits() | Self::DOUBTFUL_COMMA.bits();
        const FRACTIONAL = Self::REAL.bits() | Self::POINT.bits() | Self::COMMA.bits();
        const TYPED = !(Self::MISSING.bits() | Self::WORD.bits());
    }
}

/// How a cell writes numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Notation {
    /// Usually with a decimal point.
    Point,
    /// Usually with a decimal comma, as files with semicolons do.
    Comma,
    /// Not at all: it is a JSON string.
    Text,
}

#[derive(Clone, Copy)]
pub struct Value {
    pub kind: Kinds,
    /// An integer, a Boolean, the days of a date or the microseconds of a time.
    pub whole: i64,
    pub real: f64,
}

const MARKERS: [&str; 6] = ["NA", "N/A", "#N/A", "NULL", "None", "\\N"];

impl Value {
    const fn of(kind: Kinds, whole: i64) -> Self {
        Self { kind, whole, real: whole as f64 }
    }

    #[inline]
    pub fn read(cell: &str, notation: Notation) -> Self {
        let number = if notation == Notation::Text { None } else { Self::number(cell, notation) };
        number.unwrap_or_else(|| Self::other(cell, notation))
    }

    #[inline]
    fn number(cell: &str, notation: Notation) -> Option<Self> {
        let unsigned = match cell.as_bytes() {
            &[digit @ b'0'..=b'9'] => return Some(Self::of(Kinds::INTEGER, (digit - b'0').into())),
            [b'-' | b'+', unsigned @ ..] | unsigned => unsigned,
        };
        let digits = unsigned.iter().take_while(|byte| byte.is_ascii_digit()).count();
        let may_be_thousands = || {
            (1..=3).contains(&digits)
                && unsigned.len() == digits + 4
                && unsigned[0] != b'0'
                && unsigned[digits + 1..].iter().all(u8::is_ascii_digit)
        };
        let parse = |text: &str| lexical_core::parse(text.as_bytes()).ok();
        let real = |kind, real| Self { kind, whole: 0, real };
        Some(match unsigned.get(digits) {
            None if digits == 0 => return None,
            None => match cell.parse::<i64>() {
                Ok(whole) if digits == 1 || unsigned[0] != b'0' => Self::of(
                    if whole as f64 as i128 == i128::from(whole) { Kinds::INTEGER } else { Kinds::LONG },
                    whole,
                ),
                _ => Self::of(Kinds::CODE, 0),
            },
            Some(b'.') => real(
                if notation == Notation::Comma && may_be_thousands() { Kinds::DOUBTFUL_POINT } else { Kinds::POINT },
                parse(cell)?,
            ),
            Some(b',') => {
                let kind = if notation == Notation::Point && may_be_thousands() {
                    Kinds::DOUBTFUL_COMMA
                } else {
                    Kinds::COMMA
                };
                real(kind, parse(&cell.replacen(',', ".", 1))?)
            }
            Some(_) => real(Kinds::REAL, parse(cell)?),
        })
    }

    fn other(cell: &str, notation: Notation) -> Self {
        let trimmed = cell.trim();
        if cell.is_empty() {
            Self::of(Kinds::EMPTY, 0)
        } else if trimmed.len() < cell.len() {
            // Padding inside quotes. Text keeps it, and a number is none the worse for it.
            Some(Self::read(trimmed, notation))
                .filter(|value| value.kind != Kinds::EMPTY)
                .unwrap_or(Self::of(Kinds::MARKER, 0))
        } else if MARKERS.iter().any(|marker| marker.eq_ignore_ascii_case(cell)) {
            Self::of(Kinds::MARKER, 0)
        } else if let Some(truth) = ["false", "true"]
            .iter()
            .position(|word| word.eq_ignore_ascii_case(cell))
            .filter(|_| notation != Notation::Text)
        {
            Self::of(Kinds::BOOLEAN, truth as i64)
        } else {
            Self::time(cell).unwrap_or(Self::of(Kinds::WORD, 0))
        }
    }

    /// ISO 8601 alone, since 01/02/2026 has two readings.
    fn time(cell: &str) -> Option<Self> {
        let [_, _, _, _, b'-', _, _, b'-', _, _, clock @ ..] = cell.as_bytes() else { return None };
        if clock.is_empty() {
            return Date32Type::parse(cell).map(|days| Self::of(Kinds::DATE, days.into()));
        }
        let time = string_to_datetime(&"+00:00".parse::<Tz>().ok()?, cell).ok()?;
        let zoned = clock[1..].iter().any(|byte| !matches!(byte, b'0'..=b'9' | b':' | b'.'));
        // Finer times stay text rather than be rounded.
        (time.timestamp_subsec_nanos() % 1000 == 0)
            .then(|| Self::of(if zoned { Kinds::ZONED_TIME } else { Kinds::TIME }, time.timestamp_micros()))
    }
}
