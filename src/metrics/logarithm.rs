//! A natural logarithm without branches, so that a loop of them is vectorised.

use std::f64::consts::{FRAC_1_SQRT_2, LN_2};

const FRACTION_BITS: u32 = f64::MANTISSA_DIGITS - 1;
const TWO_TO_THE_52: f64 = (1_u64 << FRACTION_BITS) as f64;
/// The first 32 bits of ln 2, whose product with an exponent is exact, and what ln 2 has beyond them.
const LN_2_HIGH: f64 = f64::from_bits(LN_2.to_bits() >> 21 << 21);
const LN_2_LOW: f64 = LN_2 - LN_2_HIGH + 2.319_046_813_846_299_6e-17;

/// Of a positive, normal number, to within one unit in the last place. Every processor gives the same bits.
#[inline(always)]
pub fn ln(x: f64) -> f64 {
    // x = 2^exponent × (1 + f), with 1 + f between 1/√2 and √2.
    let biased = (x.to_bits() + (1_f64.to_bits() - FRAC_1_SQRT_2.to_bits())) >> FRACTION_BITS;
    let f = f64::from_bits(x.to_bits() + 1_f64.to_bits() - (biased << FRACTION_BITS)) - 1.0;
    // AVX2 cannot convert 64-bit integers, but the last bits of 2^52 count in ones.
    let exponent = f64::from_bits(TWO_TO_THE_52.to_bits() | biased) - (TWO_TO_THE_52 + 1023.0);
    // ln(1 + f) = 2 artanh(s) = 2s + s × tail, and 2s = f − f²/2 + s × f²/2.
    let s = f / (2.0 + f);
    let (z, half_square) = (s * s, 0.5 * f * f);
    // The odd and the even terms apart, so that neither waits for the other.
    let terms = |first: i32| {
        let factor = |n: i32| 2.0 / f64::from(4 * n + first);
        (0..4).rev().fold(factor(4), |sum, n| factor(n) + z * z * sum)
    };
    let tail = z * (terms(3) + z * terms(5));
    exponent * LN_2_HIGH + (f - (half_square - (s * (half_square + tail) + exponent * LN_2_LOW)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn is_within_one_place_of_the_standard_logarithm() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..100_000 {
            let small = rng.f64().max(0.25) * 0.5_f64.powi(rng.i32(0..52));
            for x in [small, 1.0 - small.max(f64::EPSILON), 0.5, FRAC_1_SQRT_2] {
                assert!(ln(x).to_bits().abs_diff(x.ln().to_bits()) <= 1, "{x}");
            }
        }
    }
}
