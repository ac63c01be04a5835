//! The releases for which a row holds.

use std::fmt;

use crate::diagnostic::join;
use crate::targets::tensorrt::{Flavor, Release};

/// Major and minor.
type Version = (u32, u32);
/// The first and the last.
type Span = Option<(Version, Version)>;

const OLDEST: Version = (0, 0);
const NEWEST: Version = (u32::MAX, 0);

#[derive(Clone, Copy)]
pub struct Releases {
    tensorrt: Span,
    rtx: Span,
}

pub const TENSORRT: Releases = between(OLDEST, NEWEST);
pub const RTX: Releases = Releases { tensorrt: None, rtx: Some((OLDEST, NEWEST)) };
pub const ALL: Releases = TENSORRT.and_rtx();
pub const TENSORRT_8: Releases = until(8, 6);
pub const AFTER_8: Releases = from(10, 0).and_rtx();
/// No graph with Quantize nodes has built on these.
pub const WITHOUT_QUANTIZED_KERNELS: Releases = Releases { tensorrt: None, rtx: Some((OLDEST, (1, 4))) };

pub const fn from(major: u32, minor: u32) -> Releases {
    between((major, minor), NEWEST)
}

/// This one included.
pub const fn until(major: u32, minor: u32) -> Releases {
    between(OLDEST, (major, minor))
}

pub const fn between(first: Version, last: Version) -> Releases {
    Releases { tensorrt: Some((first, last)), rtx: None }
}

impl Releases {
    pub const fn and_rtx(self) -> Self {
        Self { rtx: RTX.rtx, ..self }
    }

    pub const fn and_rtx_until(self, major: u32, minor: u32) -> Self {
        Self { rtx: Some((OLDEST, (major, minor))), ..self }
    }

    pub fn contains(self, release: Release) -> bool {
        let span = if release.flavor == Flavor::Rtx { self.rtx } else { self.tensorrt };
        span.is_some_and(|(first, last)| (first..=last).contains(&(release.major, release.minor)))
    }
}

impl fmt::Display for Releases {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let span = |name: &str, span: Span| {
            Some(match span? {
                (OLDEST, NEWEST) => String::from(name),
                (OLDEST, (major, minor)) => format!("{name} to {major}.{minor}"),
                ((major, minor), NEWEST) => format!("{name} from {major}.{minor}"),
                (first, last) => format!("{name} {}.{} to {}.{}", first.0, first.1, last.0, last.1),
            })
        };
        f.write_str(&join(
            [span("TensorRT", self.tensorrt), span("RTX", self.rtx)].into_iter().flatten(),
            "; ",
        ))
    }
}
