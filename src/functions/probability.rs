//! The probability functions' state.

use std::ops::Range;

use datafusion::arrow::array::{ArrayRef, AsArray};
use datafusion::arrow::datatypes::DataType;
use datafusion::common::Result;

use super::accumulator::{Blobs, State, Use};
use super::function::ProbabilityFormula;
use super::label::{Labels, ONE};
use super::rows::{CleanRows, nan_error, numbers};
use super::{Call, result};
use crate::metrics::answer::Answers;
use crate::metrics::number::{ExactSum, Sum, Total};
use crate::metrics::probability::{Bin, bin_index};
use crate::state::check_total_weight;
use crate::state::sums::Sums;

/// The labels' negative values, and the bins.
pub const STATE_TYPES: [DataType; 2] = [DataType::UInt8, DataType::LargeBinary];

pub fn new_state(call: &Call, formula: ProbabilityFormula, usage: Use) -> Box<dyn State> {
    fn make<T: Total<Mass = f64>>(call: &Call, formula: ProbabilityFormula) -> Box<dyn State> {
        let bins = call.constants.first().copied().unwrap_or(1.0);
        Box::new(Probabilities::<T> {
            call: call.clone(),
            formula,
            bins,
            labels: Labels::default(),
            sums: Sums::default(),
        })
    }
    if usage == Use::Sliding { make::<ExactSum>(call, formula) } else { make::<Sum>(call, formula) }
}

struct Probabilities<T> {
    call: Call,
    formula: ProbabilityFormula,
    bins: f64,
    labels: Labels,
    sums: Sums<T>,
}

impl<T: Total<Mass = f64>> State for Probabilities<T> {
    fn update(&mut self, rows: &CleanRows) -> Result<()> {
        let labels = self.labels.read(&self.call, rows)?;
        let probabilities = numbers(&self.call, 1, &rows.columns[1])?;
        let probabilities = probabilities.values();
        if let Some(row) = probabilities.iter().position(|probability| !(0.0..=1.0).contains(probability)) {
            if probabilities[row].is_nan() {
                return Err(nan_error(&self.call, 1));
            }
            let fix = self.call.rewritten(1, format_args!("1 / (1 + exp(-{}))", self.call.name(1)));
            let advice = format_args!(", which is not between 0 and 1; if it is a logit, write {fix}");
            return Err(self.call.bad_value(1, &rows.columns[1], row, advice));
        }
        let (weights, term, bins) = (rows.signed_weights(), self.formula.term, self.bins);
        let additions = labels.iter().zip(probabilities).enumerate().map(|(row, (&label, &probability))| {
            let (label, weight) = (f64::from(label & ONE), weights.as_ref().map_or(1.0, |weights| weights[row]));
            let index = bin_index(probability, bins).into();
            (
                rows.groups[row],
                Bin { index, weight, positives: weight * label, terms: weight * term(label, probability) },
            )
        });
        self.sums.add(rows.group_count, bins as usize, additions);
        Ok(())
    }

    fn export(&mut self, groups: Range<usize>) -> Result<Vec<ArrayRef>> {
        let mut blobs = Blobs::new();
        self.sums.try_for_each_group(groups.clone(), |_, bins| -> Result<()> {
            blobs.bytes.extend_from_slice(bytemuck::cast_slice(bins));
            blobs.end_group();
            Ok(())
        })?;
        Ok(vec![self.labels.export(groups), blobs.finish()])
    }

    fn merge(&mut self, exported: &[ArrayRef], groups: &[usize], group_count: usize) -> Result<()> {
        self.labels.merge(&exported[0], groups, group_count);
        let blobs = exported[1].as_binary::<i64>();
        let bins_of = |row: usize| blobs.value(row).chunks_exact(size_of::<Bin>()).map(bytemuck::pod_read_unaligned);
        let additions = groups.iter().enumerate().flat_map(|(row, &group)| bins_of(row).map(move |bin| (group, bin)));
        self.sums.add(group_count, self.bins as usize, additions);
        Ok(())
    }

    fn answer(&mut self, groups: Range<usize>) -> Result<ArrayRef> {
        let mut answers = Answers::default();
        self.sums.try_for_each_group(groups, |group, bins| -> Result<()> {
            Labels::check(&self.call, self.labels.negatives(group))?;
            check_total_weight(bins.iter().map(|bin| bin.weight + bin.terms).sum())
                .map_err(|error| self.call.error(error))?;
            (self.formula.answer)(bins, &mut answers);
            Ok(())
        })?;
        result::to_array(&answers, self.formula.shape, self.call.is_weighted())
    }

    fn size(&self) -> usize {
        self.labels.size() + self.sums.size()
    }
}
