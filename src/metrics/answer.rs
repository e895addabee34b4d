//! What a metric returns: a number, a record of numbers, or a list of records.

use bytemuck::Pod;

/// How a record's field, always held as `f64`, is shown.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Real,
    Index,
    /// Whole unless the rows are weighted.
    Count,
}

pub type Fields = &'static [(&'static str, Kind)];

#[derive(Clone, Copy, Debug)]
pub enum Shape {
    Number,
    Record(Fields),
    List(Fields),
}

pub trait Record: Pod {
    const FIELDS: Fields;
}

/// Declares a struct of `f64` fields, and the [`Kind`] of each.
macro_rules! record {
    ($(#[$doc:meta])* $name:ident { $($field:ident: $kind:ident),+ $(,)? }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, bytemuck::Pod, bytemuck::Zeroable)]
        #[repr(C)]
        pub struct $name {
            $(pub $field: f64),+
        }

        impl $crate::metrics::answer::Record for $name {
            const FIELDS: $crate::metrics::answer::Fields =
                &[$((stringify!($field), $crate::metrics::answer::Kind::$kind)),+];
        }
    };
}
pub(crate) use record;

/// One metric's answers for consecutive groups.
#[derive(Clone, Debug, Default)]
pub struct Answers {
    /// Every record's fields, one record after another. A curve can be as large as the input, so its chunks are
    /// kept as they come until they are copied to their columns.
    pub chunks: Vec<Vec<f64>>,
    /// The number of records of each group; none stands for NULL.
    pub records: Vec<usize>,
}

impl Answers {
    pub fn push_null(&mut self) {
        self.records.push(0);
    }

    pub fn append(&mut self, other: Self) {
        self.records.extend(other.records);
        self.chunks.extend(other.chunks);
    }

    #[inline]
    fn push_values(&mut self, values: &[f64]) {
        const CHUNK_VALUES: usize = 1 << 14;
        match self.chunks.last_mut() {
            Some(last) if last.len() < CHUNK_VALUES => last.extend_from_slice(values),
            _ => self.chunks.push(values.into()),
        }
    }
}

pub trait Answer {
    const SHAPE: Shape;

    fn push_to(self, answers: &mut Answers);
}

impl Answer for f64 {
    const SHAPE: Shape = Shape::Number;

    fn push_to(self, answers: &mut Answers) {
        answers.records.push(1);
        answers.push_values(&[self]);
    }
}

impl<R: Record> Answer for Option<R> {
    const SHAPE: Shape = Shape::Record(R::FIELDS);

    fn push_to(self, answers: &mut Answers) {
        answers.records.push(self.as_slice().len());
        answers.push_values(bytemuck::cast_slice(self.as_slice()));
    }
}

impl<R: Record> Answer for Vec<R> {
    const SHAPE: Shape = Shape::List(R::FIELDS);

    fn push_to(self, answers: &mut Answers) {
        answers.records.push(self.len());
        answers.push_values(bytemuck::cast_slice(&self));
    }
}

/// One list, in chunks.
impl<R: Record> Answer for Vec<Vec<R>> {
    const SHAPE: Shape = Shape::List(R::FIELDS);

    fn push_to(self, answers: &mut Answers) {
        answers.records.push(self.iter().map(Vec::len).sum());
        match &self[..] {
            [short] => answers.push_values(bytemuck::cast_slice(short)),
            _ => answers.chunks.extend(self.into_iter().map(bytemuck::cast_vec)),
        }
    }
}
