//! TI's chips, under all their names, and the SDK releases for them.

use std::fmt;

use crate::diagnostic::{Code, Error, Result, join};

#[derive(Debug, PartialEq)]
pub struct Chip {
    /// The product's name, then the others.
    pub names: &'static [&'static str],
    /// The value of `SOC` up to the 11.0 tools.
    pub soc: &'static str,
    pub cores: u32,
    pub has_asymmetric_quantization: bool,
    /// Activations other than the piecewise linear ones need these.
    pub has_lookup_tables: bool,
    /// Has the smaller matrix unit, with fewer kinds of convolution.
    pub is_small: bool,
    /// The SDK releases that leave it out.
    pub gaps: &'static [Sdk],
}

const FULL: Chip = Chip {
    names: &[],
    soc: "",
    cores: 1,
    has_asymmetric_quantization: true,
    has_lookup_tables: true,
    is_small: false,
    gaps: &[],
};

const CHIPS: [Chip; 5] = [
    Chip { names: &["TDA4VM", "J721E", "AM68PA"], soc: "am68pa", has_asymmetric_quantization: false, ..FULL },
    Chip {
        names: &["AM62A"],
        soc: "am62a",
        has_lookup_tables: false,
        is_small: true,
        gaps: &[Sdk(11, 0), Sdk(11, 2)],
        ..FULL
    },
    Chip {
        names: &["AM67A", "J722S", "TDA4AEN"],
        soc: "am67a",
        cores: 2,
        is_small: true,
        gaps: &[Sdk(11, 2)],
        ..FULL
    },
    Chip { names: &["AM68A", "J721S2", "TDA4VL", "TDA4AL"], soc: "am68a", ..FULL },
    Chip {
        names: &["AM69A", "J784S4", "TDA4VH", "TDA4AH", "TDA4VP", "TDA4AP"],
        soc: "am69a",
        cores: 4,
        ..FULL
    },
];

/// A release line of the board's SDK, and of the tools for it.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub struct Sdk(pub u32, pub u32);

/// A release of the tools, as in 11_00_06_00.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ToolsVersion([u32; 4]);

impl Chip {
    pub fn find(name: &str) -> Option<&'static Self> {
        CHIPS.iter().find(|chip| chip.names.iter().any(|known| known.eq_ignore_ascii_case(name.trim())))
    }

    pub fn named(name: Option<&str>) -> Result<&'static Self> {
        name.and_then(Self::find).ok_or_else(|| {
            let message = match name {
                None => "TIDL artifacts are for one chip, and none is named".into(),
                Some(name) if name.eq_ignore_ascii_case("am62") => {
                    "the AM62 has no accelerator to compile for".into()
                }
                Some(name) => format!("`{name}` is not a chip with TIDL"),
            };
            let names = CHIPS.iter().map(|chip| chip.names.join(" = ").to_lowercase());
            Error::usage(Code::InvalidOption, message).hint(format!("--soc takes {}", join(names, ", ")))
        })
    }

    pub fn name(&self) -> &'static str {
        self.names[0]
    }
}

impl Sdk {
    /// `11.0`, or a full number such as `11.00.00.08`.
    pub fn parse(text: &str) -> Result<Self> {
        let mut numbers = text.trim().split(['.', '_']).map(|number| number.parse().ok());
        let parsed = numbers.next().flatten().zip(numbers.next().flatten());
        let malformed = || {
            Error::usage(Code::InvalidOption, format!("`{text}` is not a release of TI's SDK"))
                .hint("write it like 11.0")
        };
        parsed.map(|(major, minor)| Self(major, minor)).ok_or_else(malformed)
    }
}

impl ToolsVersion {
    /// The first four numbers of two digits, joined by underscores, anywhere in a text.
    pub fn find(text: &str) -> Option<Self> {
        let parse = |window: &[u8]| {
            let number = |part: &str| part.parse().ok().filter(|_| part.len() == 2);
            let numbers: Option<Vec<_>> = str::from_utf8(window).ok()?.split('_').map(number).collect();
            numbers?.try_into().ok().map(Self)
        };
        text.as_bytes().windows("11_00_06_00".len()).find_map(parse)
    }

    pub fn line(self) -> Sdk {
        Sdk(self.0[0], self.0[1])
    }

    /// Artifacts only load on the firmware line of their tools. From 10.0 on, tools with an odd third number
    /// are a patch for the SDKs before their own, whose firmware must then be updated.
    fn sdks(self) -> Vec<Sdk> {
        match self.line() {
            own if self.0[2].is_multiple_of(2) => vec![own],
            Sdk(10, 0) => vec![Sdk(9, 2)],
            Sdk(11, 0) => vec![Sdk(10, 1)],
            Sdk(11, 2) => vec![Sdk(11, 1), Sdk(11, 0)],
            Sdk(major @ 10.., minor @ 1..) => vec![Sdk(major, minor - 1)],
            own => vec![own],
        }
    }

    pub fn require_suits(self, sdk: Sdk) -> Result<()> {
        if self.sdks().contains(&sdk) {
            return Ok(());
        }
        let made_for = join(self.sdks(), " and ");
        Err(Error::toolchain(
            Code::ToolchainMismatch,
            format!("the tools {self} are for SDK {made_for}, so SDK {sdk} cannot load their artifacts"),
        )
        .hint(format!("install the release of edgeai-tidl-tools that goes with SDK {sdk}")))
    }
}

impl fmt::Display for Sdk {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}.{}", self.0, self.1)
    }
}

impl fmt::Display for ToolsVersion {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&join(self.0.map(|number| format!("{number:02}")), "_"))
    }
}
