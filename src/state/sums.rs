//! Sums by bin.

use std::ops::Range;

use super::grid::{Cell, Grid};
use crate::metrics::number::Total;
use crate::metrics::probability::Bin;

#[derive(Clone, Debug, Default)]
struct Running<T> {
    weight: T,
    positives: T,
    terms: T,
}

impl<T: Total> Cell for Running<T> {
    fn is_empty(&self) -> bool {
        self.weight.is_empty()
    }
}

#[derive(Debug, Default)]
pub struct Sums<T>(Grid<Running<T>>);

impl<T: Total<Mass = f64>> Sums<T> {
    /// Adds to bins of groups: a row each, or what [`Self::try_for_each_group`] gave.
    #[inline]
    pub fn add(&mut self, groups: usize, bins: usize, additions: impl Iterator<Item = (usize, Bin)>) {
        self.0.reserve(groups, bins);
        self.0.update(additions.map(|(group, bin)| (group, bin.index as usize, bin)), |sums, bin| {
            sums.weight.add(bin.weight);
            sums.positives.add(bin.positives);
            sums.terms.add(bin.terms);
        });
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
                weight: sums.weight.get(),
                positives: sums.positives.get(),
                terms: sums.terms.get(),
            }));
            visit(group, &bins)
        })
    }

    pub fn size(&self) -> usize {
        self.0.size()
    }
}
