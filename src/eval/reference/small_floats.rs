//! Floats of 8 bits and fewer, which the rest of kiln only carries.

use crate::graph::DType;

#[derive(Clone, Copy)]
pub struct Format {
    bits: u32,
    mantissa_bits: u32,
    bias: i32,
    specials: Specials,
}

/// Which codes are not numbers.
#[derive(Clone, Copy, PartialEq)]
enum Specials {
    None,
    /// The greatest magnitude is NaN.
    LastIsNan,
    /// What would be the negative zero is NaN.
    NegativeZeroIsNan,
    /// The greatest exponent has the infinity and NaN, as in IEEE 754.
    Ieee,
}

impl Format {
    /// `None` for E8M0 too, which has neither a sign nor a mantissa.
    pub fn of(dtype: DType) -> Option<Self> {
        let (mantissa_bits, bias, specials) = match dtype {
            DType::F8E4M3Fn => (3, 7, Specials::LastIsNan),
            DType::F8E4M3FnUz => (3, 8, Specials::NegativeZeroIsNan),
            DType::F8E5M2 => (2, 15, Specials::Ieee),
            DType::F8E5M2FnUz => (2, 16, Specials::NegativeZeroIsNan),
            DType::F6E2M3 => (3, 1, Specials::None),
            DType::F6E3M2 => (2, 3, Specials::None),
            DType::F4E2M1 => (1, 1, Specials::None),
            _ => return None,
        };
        Some(Self { bits: dtype.bits() as u32, mantissa_bits, bias, specials })
    }

    pub fn decode(self, code: u32) -> f64 {
        let (is_negative, magnitude) = (code >= self.sign(), code % self.sign());
        let (exponent, mantissa) = (magnitude >> self.mantissa_bits, magnitude % (1 << self.mantissa_bits));
        let value = match self.specials {
            Specials::NegativeZeroIsNan if code == self.sign() => f64::NAN,
            Specials::Ieee if magnitude == self.greatest() + 1 => f64::INFINITY,
            _ if magnitude > self.greatest() => f64::NAN,
            _ => {
                let digits = mantissa + (u32::from(exponent > 0) << self.mantissa_bits);
                libm::ldexp(digits.into(), exponent.max(1) as i32 - self.bias - self.mantissa_bits as i32)
            }
        };
        if is_negative { -value } else { value }
    }

    /// Rounds to the nearest, and a tie to an even code.
    pub fn encode(self, value: f64, saturates: bool) -> u32 {
        let sign = if value.is_sign_negative() { self.sign() } else { 0 };
        let nan = match self.specials {
            Specials::None | Specials::NegativeZeroIsNan => self.sign(),
            Specials::LastIsNan | Specials::Ieee => sign + self.sign() - 1,
        };
        if value.is_nan() {
            return nan;
        }
        let size = value.abs().min(f32::MAX.into());
        let exponent = libm::ilogb(size).max(1 - self.bias);
        let digits = libm::ldexp(size, self.mantissa_bits as i32 - exponent).round_ties_even() as u32;
        let magnitude = (((exponent + self.bias - 1) as u32) << self.mantissa_bits) + digits;
        match self.specials {
            Specials::NegativeZeroIsNan if magnitude == 0 => 0,
            _ if magnitude <= self.greatest() => sign + magnitude,
            specials if saturates || specials == Specials::None => sign + self.greatest(),
            Specials::Ieee => sign + self.greatest() + 1,
            _ => nan,
        }
    }

    fn sign(self) -> u32 {
        1 << (self.bits - 1)
    }

    /// The code of the greatest finite value.
    fn greatest(self) -> u32 {
        match self.specials {
            Specials::None | Specials::NegativeZeroIsNan => self.sign() - 1,
            Specials::LastIsNan => self.sign() - 2,
            Specials::Ieee => self.sign() - (1 << self.mantissa_bits) - 1,
        }
    }
}

const E8M0_BIAS: i32 = 127;
const E8M0_NAN: u32 = 255;

pub fn decode_power_of_two(code: u32) -> f64 {
    if code == E8M0_NAN { f64::NAN } else { libm::ldexp(1.0, code as i32 - E8M0_BIAS) }
}

/// `mode` is `up`, `down` or `nearest`.
pub fn encode_power_of_two(value: f64, mode: &str, saturates: bool) -> u32 {
    let (fraction, exponent) = libm::frexp(value.abs().clamp(f64::MIN_POSITIVE, f64::MAX));
    let rounds_up = mode == "up" && fraction > 0.5 || mode == "nearest" && fraction >= 0.75;
    let code = exponent - 1 + i32::from(rounds_up) + E8M0_BIAS;
    let clamped = code.clamp(0, E8M0_NAN as i32 - 1);
    if value.is_nan() || code != clamped && !saturates { E8M0_NAN } else { clamped as u32 }
}

/// Elements of fewer than 8 bits fill the bytes from their low ends.
pub fn unpack(data: &[u8], bits: usize, count: usize) -> impl Iterator<Item = u32> {
    (0..count).map(move |index| {
        let byte = |offset: usize| u32::from(data.get(index * bits / 8 + offset).copied().unwrap_or(0));
        ((byte(0) | byte(1) << 8) >> (index * bits % 8)) % (1 << bits)
    })
}

/// Keeps the low bits of each code.
pub fn pack(codes: &[u32], bits: usize) -> Vec<u8> {
    let mut data = vec![0; (codes.len() * bits).div_ceil(8) + 1];
    for (index, code) in codes.iter().enumerate() {
        let shifted = (code % (1 << bits)) << (index * bits % 8);
        data[index * bits / 8] |= shifted as u8;
        data[index * bits / 8 + 1] |= (shifted >> 8) as u8;
    }
    data.pop();
    data
}
