//! Counting instead of keeping, for as long as the scores take few values.

use std::convert::Infallible;

use super::part::{Part, Place};
use super::{Entry, Rows};
use crate::state::codes::Codes;
use crate::state::grid::Grid;

/// Pairs of score and label; room for any scorecard, and for probabilities rounded to 0.001.
const MAX_KEYS: usize = 4096;
/// Beyond this the counters leave the cache, and sorting is as fast.
const MAX_COUNTERS: usize = 1 << 18;

pub struct Tally<E: Entry> {
    keys: Codes<E::Key>,
    counts: Grid<i64>,
    codes: Vec<u32>,
    cells: usize,
    open: bool,
}

impl<E: Entry> Default for Tally<E> {
    fn default() -> Self {
        Self { keys: Codes::default(), counts: Grid::default(), codes: Vec::new(), cells: 0, open: E::BARE }
    }
}

impl<E: Entry> Tally<E> {
    /// Counts and clears `rows`, unless they bring too many values; then it never counts again.
    pub fn take(&mut self, rows: &mut Rows<E>, cells: usize) {
        if !self.open {
            return;
        }
        self.keys.encode(rows.entries(), |entry| entry.packed(), &mut self.codes);
        let keys = self.keys.keys().len();
        self.open = keys <= MAX_KEYS && keys * cells <= MAX_COUNTERS;
        if self.open {
            self.cells = cells;
            self.counts.reserve(cells, keys);
            let (cells, codes) = (rows.cells(), &self.codes[..rows.cells().len()]);
            self.counts.count(cells.iter().zip(codes).map(|(&cell, &code)| (cell as usize, code as usize)));
            rows.clear();
        } else if self.cells == 0 {
            *self = Self { open: false, ..Self::default() };
        }
    }

    #[inline]
    pub fn parts(&self, cell: usize, parts: &mut Vec<Part<E>>) {
        if cell >= self.cells {
            return;
        }
        let Ok(()) = self.counts.try_for_each_row(cell..cell + 1, |_, counts| {
            parts.extend(counts.iter().map(|&(code, &count)| {
                let key = self.keys.keys()[code];
                Part { half: cell as u32 & 1, len: count as usize, place: Place::Repeat(E::new(key, key)) }
            }));
            Ok::<(), Infallible>(())
        });
    }

    pub fn size(&self) -> usize {
        self.keys.size() + self.counts.size()
    }
}
