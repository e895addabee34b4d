//! Metrics of probabilities: a term for each row, summed by bin.

use super::answer::record;
use super::logarithm::ln;
use super::number::sum;

/// The weighted sums of the rows in one bin.
#[derive(Clone, Copy, Debug, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct Bin {
    /// From zero.
    pub index: u64,
    pub weight: f64,
    pub positives: f64,
    pub terms: f64,
}

/// The first bin, from zero, whose upper edge is not below `probability`, once `round` has taken
/// that edge to the probability's own type.
#[inline]
pub fn bin_index(probability: f64, bins: f64, round: impl Fn(f64) -> f64) -> u32 {
    // The product is itself rounded, so it only finds the nearest edge: 0.07 × 100 is above 7.
    let nearest = (probability * bins + 0.5) as u32;
    nearest.saturating_sub(u32::from(probability <= round(f64::from(nearest) / bins)))
}

#[inline(always)]
pub fn log_loss_term(label: f64, probability: f64) -> f64 {
    // 1 − p for a negative, p for a positive, and no branch on the label.
    let of_label = ((1.0 - label) - probability).abs();
    -ln(of_label.clamp(f64::EPSILON, 1.0 - f64::EPSILON))
}

#[inline]
pub fn squared_error(label: f64, probability: f64) -> f64 {
    (label - probability) * (label - probability)
}

#[inline]
pub fn probability_itself(_label: f64, probability: f64) -> f64 {
    probability
}

pub fn mean(bins: &[Bin]) -> f64 {
    sum(bins.iter().map(|bin| bin.terms)) / weight(bins)
}

pub fn ece(bins: &[Bin]) -> f64 {
    sum(bins.iter().map(|bin| (bin.terms - bin.positives).abs())) / weight(bins)
}

pub fn weight(bins: &[Bin]) -> f64 {
    sum(bins.iter().map(|bin| bin.weight))
}

record!(Calibration { bin: Index, n: Count, mean_score: Real, positive_rate: Real });

pub fn calibration_curve(bins: &[Bin]) -> Vec<Calibration> {
    let calibration = |bin: &Bin| Calibration {
        bin: (bin.index + 1) as f64,
        n: bin.weight,
        mean_score: bin.terms / bin.weight,
        positive_rate: bin.positives / bin.weight,
    };
    bins.iter().map(calibration).collect()
}
