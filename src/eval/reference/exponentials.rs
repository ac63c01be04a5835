//! The two functions that take most of a transformer's time outside of its products. They have no branches or
//! calls, so that loops over them compile to vector instructions, and they give the same bits on every machine.

use std::f32::consts::{FRAC_2_SQRT_PI, LOG2_E};

/// `exp` of a number that is not positive. Below 2e-35 it is 0, since subnormal floats are slow.
#[inline(always)]
pub fn decay(x: f32) -> f32 {
    const LEAST: f32 = -80.0;
    // Adding this rounds to a whole number, and leaves that in the low bits.
    const SHIFT: f32 = (3 << 22) as f32;
    // The first part has so few digits that its multiples are exact.
    const LN_2: [f32; 2] = [355.0 / 512.0, -2.121_944_4e-4];
    const TAYLOR: [f32; 8] = [1.0, 1.0, 0.5, 1.0 / 6.0, 1.0 / 24.0, 1.0 / 120.0, 1.0 / 720.0, 1.0 / 5040.0];

    let bounded = if x < LEAST { LEAST } else { x };
    let shifted = bounded * LOG2_E + SHIFT;
    let halvings = shifted - SHIFT;
    let rest = bounded - halvings * LN_2[0] - halvings * LN_2[1];
    let power_of_two = f32::from_bits((shifted.to_bits() << 23).wrapping_add(1f32.to_bits()));
    if x < LEAST { 0.0 } else { polynomial(TAYLOR, rest) * power_of_two }
}

#[inline(always)]
pub fn erf(x: f32) -> f32 {
    const TAYLOR: [f32; 6] = [1.0, -1.0 / 3.0, 0.1, -1.0 / 42.0, 1.0 / 216.0, -1.0 / 1320.0];
    // Formula 7.1.26 of Abramowitz and Stegun, which would lose all digits near 0.
    const TAIL: [f32; 6] = [0.0, 0.254_829_6, -0.284_496_72, 1.421_413_8, -1.453_152_1, 1.061_405_4];

    let near_zero = FRAC_2_SQRT_PI * x * polynomial(TAYLOR, x * x);
    let tail = polynomial(TAIL, (1.0 + 0.327_591_1 * x.abs()).recip()) * decay(-x * x);
    if x.abs() < 0.5 { near_zero } else { (1.0 - tail).copysign(x) }
}

/// The constant term comes first.
#[inline(always)]
fn polynomial<const N: usize>(coefficients: [f32; N], x: f32) -> f32 {
    coefficients[..N - 1].iter().rev().fold(coefficients[N - 1], |sum, coefficient| sum * x + coefficient)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn floats() -> impl Iterator<Item = f32> {
        (0..u32::MAX).step_by(4099).map(f32::from_bits).filter(|x| x.is_normal())
    }

    #[test]
    fn both_are_within_a_few_roundings() {
        let is_close = |actual: f32, right: f64| (f64::from(actual) - right).abs() <= 1e-6 * right.abs();
        for x in floats() {
            assert!(is_close(erf(x), libm::erf(x.into())), "erf({x})");
            assert!(!(-80.0..0.0).contains(&x) || is_close(decay(x), libm::exp(x.into())), "exp({x})");
        }
    }

    #[test]
    fn the_ends_are_exact() {
        assert_eq!([0.0, -200.0, f32::NEG_INFINITY].map(decay), [1.0, 0.0, 0.0]);
        assert_eq!([0.0, 6.0, f32::NEG_INFINITY].map(erf), [0.0, 1.0, -1.0]);
        assert!(decay(f32::NAN).is_nan() && erf(f32::NAN).is_nan());
    }
}
