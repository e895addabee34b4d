//! A column's type, from the kinds of value in it.

use datafusion::arrow::datatypes::{DataType, TimeUnit};

use super::value::{Kinds, Notation, Value};
use crate::source::Stray;

/// The type of a column of text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "cluster", derive(serde::Serialize, serde::Deserialize))]
pub enum TextType {
    /// Nothing but empty cells, or nothing yet that decides.
    Unknown,
    Boolean,
    Integer,
    PointReal,
    CommaReal,
    Date,
    Time,
    ZonedTime,
    Text,
}

impl TextType {
    /// Narrowest first.
    const TYPED: [Self; 7] =
        [Self::Boolean, Self::Integer, Self::PointReal, Self::CommaReal, Self::Date, Self::Time, Self::ZonedTime];

    pub(super) fn holds(self) -> Kinds {
        match self {
            Self::Unknown => Kinds::EMPTY,
            Self::Boolean => Kinds::MISSING | Kinds::BOOLEAN,
            Self::Integer => Kinds::MISSING | Kinds::INTEGER | Kinds::LONG,
            Self::PointReal => Kinds::MISSING | Kinds::INTEGER | Kinds::REAL | Kinds::POINT | Kinds::DOUBTFUL_POINT,
            Self::CommaReal => Kinds::MISSING | Kinds::INTEGER | Kinds::REAL | Kinds::COMMA | Kinds::DOUBTFUL_COMMA,
            Self::Date => Kinds::MISSING | Kinds::DATE,
            Self::Time => Kinds::MISSING | Kinds::DATE | Kinds::TIME,
            Self::ZonedTime => Kinds::MISSING | Kinds::ZONED_TIME,
            Self::Text => Kinds::all(),
        }
    }

    pub fn data_type(self) -> DataType {
        match self {
            Self::Unknown => DataType::Null,
            Self::Boolean => DataType::Boolean,
            Self::Integer => DataType::Int64,
            Self::PointReal | Self::CommaReal => DataType::Float64,
            Self::Date => DataType::Date32,
            Self::Time => DataType::Timestamp(TimeUnit::Microsecond, None),
            Self::ZonedTime => DataType::Timestamp(TimeUnit::Microsecond, Some("+00:00".into())),
            Self::Text => DataType::Utf8View,
        }
    }
}

/// What some or all of a column's cells have shown.
#[derive(Clone, Debug, Default)]
pub struct Evidence {
    /// Whether it is of all cells.
    pub complete: bool,
    pub(super) kinds: Kinds,
    pub(super) typed: usize,
    pub(super) words: usize,
    /// The first cell of each kind that can keep numbers from being read, and where it is.
    pub(super) examples: Vec<(Kinds, String, String)>,
}

impl Evidence {
    pub fn of_nothing(complete: bool) -> Self {
        Self { complete, ..Self::default() }
    }

    pub fn of_key(value: &str, place: impl FnOnce() -> String) -> Self {
        let mut evidence = Self::of_nothing(true);
        evidence.add(value, Notation::Point, place);
        evidence
    }

    #[inline]
    pub(super) fn add(&mut self, cell: &str, notation: Notation, place: impl FnOnce() -> String) {
        let kind = Value::read(cell, notation).kind;
        self.typed += usize::from(kind.intersects(Kinds::TYPED));
        self.words += usize::from(kind == Kinds::WORD);
        if !self.kinds.contains(kind) {
            self.kinds |= kind;
            self.examples.push((kind, cell.chars().take(60).collect(), place()));
        }
    }

    /// Adds the evidence of later cells.
    pub fn join(&mut self, later: &Self) {
        self.examples.extend(later.examples.iter().filter(|(kind, ..)| !self.kinds.contains(*kind)).cloned());
        self.complete &= later.complete;
        self.kinds |= later.kinds;
        self.typed += later.typed;
        self.words += later.words;
    }

    fn is_doubtful(&self) -> bool {
        self.kinds.intersects(Kinds::DOUBTFUL) && !self.kinds.intersects(Kinds::POINT | Kinds::COMMA)
    }

    /// The narrowest type that holds every cell so far. Further cells can only widen it.
    pub fn text_type(&self) -> TextType {
        let fitting = TextType::TYPED.into_iter().find(|text_type| text_type.holds().contains(self.kinds));
        match fitting {
            None => TextType::Text,
            Some(fitting) if self.kinds.intersects(Kinds::TYPED) && !self.is_doubtful() => fitting,
            Some(_) if self.complete && !Kinds::EMPTY.contains(self.kinds) => TextType::Text,
            Some(_) => TextType::Unknown,
        }
    }

    /// Why a column that is mostly numbers is text.
    pub fn stray(&self) -> Option<Stray> {
        let numbers = Kinds::INTEGER | Kinds::LONG | Kinds::BOOLEAN | Kinds::FRACTIONAL | Kinds::DOUBTFUL;
        if self.text_type() != TextType::Text || self.typed < self.words || !self.kinds.intersects(numbers) {
            return None;
        }
        let example = |kinds: Kinds| self.examples.iter().find(|(kind, ..)| kinds.contains(*kind));
        let first = example(numbers)?.0;
        let like_first = TextType::TYPED.into_iter().map(TextType::holds).filter(|holds| holds.contains(first));
        let best = like_first.max_by_key(|holds| (*holds & self.kinds).bits().count_ones())?;
        let cause = if let Some((_, cell, place)) = example(Kinds::WORD).or_else(|| example(!best)) {
            format!("'{cell}' among its numbers ({place})")
        } else {
            let (_, cell, place) = example(Kinds::DOUBTFUL)?;
            format!("'{cell}', whose mark may stand for decimals or for thousands ({place})")
        };
        Some(Stray { cause, has_fractions: self.kinds.intersects(Kinds::FRACTIONAL | Kinds::DOUBTFUL) })
    }
}
