//! Sums by bin.

use std::ops::Range;

use super::grid::{Cell, Grid};
use crate::metrics::number::Total;
use crate::metrics::probability::Bin;

#[derive(Clone, Debug, Default)]
struct Running<T> {
    /// Of the negatives, then of the positives.
    weights: [T; 2],
    terms: T,
}

impl<T: Total> Cell for Running<T> {
    fn is_empty(&self) -> bool {
        self.weights.iter().all(T::is_empty)
    }
}

/// What one row adds to its bin, or several rows of one class.
#[derive(Clone, Copy)]
pub struct Addition {
    pub positive: bool,
    pub weight: f64,
    pub term: f64,
}

#[derive(Debug, Default)]
pub struct Sums<T>(Grid<Running<T>>);

impl<T: Total<Mass = f64>> Sums<T> {
    /// Applies each `(group, bin, addition)`.
    #[inline]
    pub fn add(&mut self, groups: usize, bins: usize, additions: impl Iterator<Item = (usize, usize, Addition)>) {
        self.0.reserve(groups, bins);
        self.0.update(additions, |sums, addition| {
            sums.weights[usize::from(addition.positive)].add(addition.weight);
            sums.terms.add(addition.term);
        });
    }

    /// Adds to groups what [`Self::try_for_each_group`] gave.
    pub fn merge(&mut self, groups: usize, bins: usize, merged: impl Iterator<Item = (usize, Bin)>) {
        let additions = merged.flat_map(|(group, Bin { index, weight, positives, terms })| {
            let classes = [(true, positives, terms), (false, weight - positives, 0.0)];
            classes.map(|(positive, weight, term)| (group, index as usize, Addition { positive, weight, term }))
        });
        self.add(groups, bins, additions);
    }

    pub fn try_for_each_group<E>(
        &self,
        groups: Range<usize>,
        mut visit: impl FnMut(usize, &[Bin]) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut bins = Vec::new();
        self.0.try_for_each_row(groups, |group, cells| {
            bins.clear();
            bins.extend(cells.iter().map(|&(index, sums)| Bin {
                index: index as u64,
                weight: sums.weights[0].get() + sums.weights[1].get(),
                positives: sums.weights[1].get(),
                terms: sums.terms.get(),
            }));
            visit(group, &bins)
        })
    }

    pub fn size(&self) -> usize {
        self.0.size()
    }
}
