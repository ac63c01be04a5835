//! TensorRT's releases, and the vtable slots and enum values of each, from `abi.txt`.

use std::fmt;
use std::sync::LazyLock;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use crate::diagnostic::join;

/// The two products. Their engines are not interchangeable.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Flavor {
    TensorRt,
    Rtx,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Release {
    pub flavor: Flavor,
    pub major: u32,
    pub minor: u32,
}

/// One column of the table.
pub struct Abi {
    first: Release,
    last: Release,
    /// Set for a column that holds for one patch alone.
    patch: Option<u32>,
    rows: FxHashMap<&'static str, Option<u32>>,
}

static TABLE: LazyLock<Vec<Abi>> = LazyLock::new(|| {
    let lines = include_str!("abi.txt").lines().filter(|line| !line.starts_with('#'));
    let rows: Vec<Vec<_>> = lines.map(|line| line.split_whitespace().collect()).collect();
    let release = |row: usize, column: usize| {
        Release::parse(rows[row][column]).expect("the table starts with releases")
    };
    let column = |column: usize| {
        let values =
            rows[2..].iter().map(|row| (row[0], row.get(column).and_then(|value: &&str| value.parse().ok())));
        let patch = rows[0][column].split('.').nth(2).and_then(|patch| patch.parse().ok());
        Abi { first: release(0, column), last: release(1, column), patch, rows: values.collect() }
    };
    (1..rows[0].len()).map(column).collect()
});

impl Abi {
    /// A slot or an enum's value. `None` if this release lacks it.
    pub fn get(&self, name: &str) -> Option<u32> {
        *self.rows.get(name).unwrap_or_else(|| panic!("abi.txt has no row {name}"))
    }

    pub fn has(&self, name: &str) -> bool {
        self.get(name).is_some()
    }
}

impl Flavor {
    /// Which of the two wrote an engine, by its magic number.
    pub fn of_engine(bytes: &[u8]) -> Option<Self> {
        match bytes.first_chunk()? {
            b"vtrt" => Some(Self::Rtx),
            b"ptrt" | b"ftrt" => Some(Self::TensorRt),
            _ => None,
        }
    }
}

impl Release {
    /// Reads `8.5`, `10.3.0`, `11` or `rtx-1.7`. A major version alone is its oldest known release.
    pub fn parse(text: &str) -> Option<Self> {
        let (flavor, version) =
            text.strip_prefix("rtx-").map_or((Flavor::TensorRt, text), |version| (Flavor::Rtx, version));
        let numbers: Vec<u32> =
            version.split('.').map(|number| number.parse().ok()).collect::<Option<_>>()?;
        match numbers[..] {
            [major] => {
                TABLE.iter().map(|abi| abi.first).find(|first| (first.flavor, first.major) == (flavor, major))
            }
            [major, minor, ..] => Some(Self { flavor, major, minor }),
            [] => None,
        }
    }

    /// Splits what `getInferLibVersion` returns into a release and a patch number.
    pub fn from_code(flavor: Flavor, code: u32) -> (Self, u32) {
        // Before TensorRT 10, the minor version had one digit.
        let scale = if code < 10_000 { 1000 } else { 10_000 };
        (Self { flavor, major: code / scale, minor: code % scale / 100 }, code % 100)
    }

    pub fn newest(flavor: Flavor) -> Self {
        TABLE
            .iter()
            .map(|abi| abi.last)
            .rfind(|last| last.flavor == flavor)
            .expect("the table has both flavors")
    }

    /// `None` for a release whose headers kiln has not seen. A wrong slot would corrupt memory.
    pub fn abi(self) -> Option<&'static Abi> {
        TABLE.iter().find(|abi| abi.patch.is_none() && (abi.first..=abi.last).contains(&self))
    }

    /// The slots to call. Patches have the same methods, but those of 8.6 not in the same order.
    pub fn abi_of_patch(self, patch: u32) -> Option<&'static Abi> {
        TABLE.iter().find(|abi| (abi.first, abi.patch) == (self, Some(patch))).or_else(|| self.abi())
    }

    pub fn all_known() -> String {
        let majors =
            TABLE.chunk_by(|a, b| (a.first.flavor, a.first.major) == (b.first.flavor, b.first.major));
        let span = |columns: &[Abi]| {
            let Self { major, minor, .. } = columns[columns.len() - 1].last;
            format!("{} to {major}.{minor}", columns[0].first)
        };
        join(majors.map(span), ", ")
    }

    /// Whether kiln has built engines with the real library.
    pub fn has_been_run(self) -> bool {
        matches!(
            (self.flavor, self.major, self.minor),
            (Flavor::TensorRt, 8, 5 | 6) | (Flavor::Rtx, 1, 4 | 7)
        )
    }
}

impl fmt::Display for Flavor {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(if *self == Self::Rtx { "TensorRT-RTX" } else { "TensorRT" })
    }
}

impl fmt::Display for Release {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} {}.{}", self.flavor, self.major, self.minor)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn slot(release: &str, name: &str) -> Option<u32> {
        Release::parse(release).unwrap().abi().unwrap().get(name)
    }

    #[test]
    fn version_codes_of_both_widths() {
        let read = |flavor, code| {
            format!("{}.{}", Release::from_code(flavor, code).0, Release::from_code(flavor, code).1)
        };
        assert_eq!(read(Flavor::TensorRt, 8503), "TensorRT 8.5.3");
        assert_eq!(read(Flavor::TensorRt, 101_600), "TensorRT 10.16.0");
        assert_eq!(read(Flavor::Rtx, 10_701), "TensorRT-RTX 1.7.1");
    }

    #[test]
    fn slots_follow_the_release() {
        let tactics = "VBuilderConfig::setMaxNbTactics";
        assert_eq!(
            ["10.3", "10.4", "11.2", "rtx-1.7"].map(|r| slot(r, tactics)),
            [None, Some(60), Some(49), Some(49)]
        );
        assert_eq!(["rtx-1.4", "rtx-1.5"].map(|r| slot(r, "ILogger::versioned")), [Some(0), Some(1)]);
    }

    #[test]
    fn early_access_to_8_6_has_slots_of_its_own() {
        let release = Release::parse("8.6").unwrap();
        let slot = |patch| release.abi_of_patch(patch).unwrap().get("IPluginRegistry::loadLibrary");
        assert_eq!([0, 1, 2].map(slot), [Some(5), Some(10), Some(10)]);
    }

    #[test]
    fn releases_outside_the_table_have_no_abi() {
        for release in ["8.4", "9.3", "10.17", "12.0", "rtx-1.3", "rtx-1.8"] {
            assert!(Release::parse(release).unwrap().abi().is_none(), "{release}");
        }
    }
}
