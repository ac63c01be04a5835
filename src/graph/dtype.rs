//! Element types.

use std::fmt;
use std::str::FromStr;

macro_rules! dtypes {
    ($($variant:ident = $code:literal, $name:literal, $bits:literal;)*) => {
        /// An element type. Discriminants are ONNX's codes.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
        pub enum DType {
            $($variant = $code),*
        }

        impl DType {
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name),*
                }
            }

            /// Zero for strings, which have no fixed width.
            pub fn bits(self) -> usize {
                match self {
                    $(Self::$variant => $bits),*
                }
            }
        }
    };
}

dtypes! {
    F32 = 1, "float32", 32;
    U8 = 2, "uint8", 8;
    I8 = 3, "int8", 8;
    U16 = 4, "uint16", 16;
    I16 = 5, "int16", 16;
    I32 = 6, "int32", 32;
    I64 = 7, "int64", 64;
    String = 8, "string", 0;
    Bool = 9, "bool", 8;
    F16 = 10, "float16", 16;
    F64 = 11, "float64", 64;
    U32 = 12, "uint32", 32;
    U64 = 13, "uint64", 64;
    Complex64 = 14, "complex64", 64;
    Complex128 = 15, "complex128", 128;
    BF16 = 16, "bfloat16", 16;
    F8E4M3Fn = 17, "float8e4m3fn", 8;
    F8E4M3FnUz = 18, "float8e4m3fnuz", 8;
    F8E5M2 = 19, "float8e5m2", 8;
    F8E5M2FnUz = 20, "float8e5m2fnuz", 8;
    U4 = 21, "uint4", 4;
    I4 = 22, "int4", 4;
    F4E2M1 = 23, "float4e2m1", 4;
    F8E8M0 = 24, "float8e8m0", 8;
    U2 = 25, "uint2", 2;
    I2 = 26, "int2", 2;
    F6E2M3 = 27, "float6e2m3", 6;
    F6E3M2 = 28, "float6e3m2", 6;
}

impl DType {
    pub fn from_code(code: i64) -> Option<Self> {
        Self::ALL.iter().copied().find(|dtype| dtype.code() == code)
    }

    pub fn code(self) -> i64 {
        self as i64
    }

    /// The least and greatest value of a type that kiln computes with as an integer, `bool` included.
    pub fn limits(self) -> Option<(i128, i128)> {
        match self {
            Self::Bool => Some((0, 1)),
            Self::U8 | Self::U16 | Self::U32 | Self::U64 => Some((0, (1 << self.bits()) - 1)),
            Self::I8 | Self::I16 | Self::I32 | Self::I64 => {
                let half = 1 << (self.bits() - 1);
                Some((-half, half - 1))
            }
            _ => None,
        }
    }

    pub fn holds(self, value: i128) -> bool {
        self.limits().is_some_and(|(least, greatest)| (least..=greatest).contains(&value))
    }

    pub fn is_integer(self) -> bool {
        self.limits().is_some()
    }

    /// Whether kiln computes with this type as a float. Those of 8 bits and fewer it only carries.
    pub fn is_float(self) -> bool {
        matches!(self, Self::F16 | Self::BF16 | Self::F32 | Self::F64)
    }

    /// The nearest value that this float type has.
    pub fn round(self, value: f64) -> f64 {
        match self {
            Self::F16 => half::f16::from_f64(value).to_f64(),
            Self::BF16 => half::bf16::from_f64(value).to_f64(),
            Self::F32 => f64::from(value as f32),
            _ => value,
        }
    }

    /// The value of this float type nearest to an integer.
    pub fn round_integer(self, value: i128) -> f64 {
        // Going through f64 would round twice.
        if self == Self::F32 { f64::from(value as f32) } else { self.round(value as f64) }
    }

    /// The bytes that `count` packed elements take, unless that overflows.
    pub fn bytes_for(self, count: usize) -> Option<usize> {
        Some(count.checked_mul(self.bits())?.div_ceil(8))
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl FromStr for DType {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let lower = text.trim().to_ascii_lowercase();
        let name = match lower.as_str() {
            "fp16" | "half" => "float16",
            "bf16" => "bfloat16",
            "fp32" | "float" => "float32",
            "fp64" | "double" => "float64",
            name => name,
        };
        let found = Self::ALL.iter().copied().find(|dtype| dtype.name() == name);
        found.ok_or_else(|| format!("`{text}` is not a type such as float32, float16, int64, int32 or bool"))
    }
}
