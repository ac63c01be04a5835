//! What each release's ONNX parser and builder are known to read.
//!
//! A release's contract is the sum of the rows that hold for it. Where it is not known in which release
//! a limit ends, its row is short if the parser fails loudly, and long if the result would be wrong.

mod attention;
mod control;
mod faults;
mod indexing;
mod integers;
mod limits;
#[cfg(test)]
mod manual;
mod operators;
mod quantization;
mod releases;
mod sampling;
mod vocabulary;

use std::collections::BTreeMap;

use super::{Flavor, Release};
use crate::graph::{DTypeSet, NEWEST_OPSET, Op};
use crate::passes::Precision::{Bf16, Fp8, Fp16, Fp32, Int8};
use crate::passes::{Contract, Limit, Runtime, Support};
use releases::Releases;

const MAX_RANK: usize = 8;

/// How a row is known.
#[derive(Clone, Copy, Debug)]
enum Evidence {
    /// By building with the library, on those of its releases that can be had. The rest is read.
    Measured,
    /// From the parser's source, or from NVIDIA's notes for the releases whose source was not at hand.
    Read,
}

struct Row<T>(
    Releases,
    #[cfg_attr(not(test), expect(dead_code, reason = "only the manual shows it"))] Evidence,
    T,
);

/// What a row allows of some operators.
#[derive(Clone, Copy)]
enum Term {
    /// The operators themselves, with these attributes. Each is read, or can be ignored without harm.
    Reads(&'static str),
    /// These values of an attribute.
    Values(&'static str, &'static str),
    Only(Limit),
}

type OperatorRow = Row<(&'static [Op], Term)>;

/// The limits come last, since one on an operator that a release lacks must not bring it in.
fn operator_rows() -> impl Iterator<Item = &'static OperatorRow> {
    let tables = [
        operators::OPERATORS,
        limits::LIMITS,
        attention::ROWS,
        control::ROWS,
        indexing::ROWS,
        integers::ROWS,
        quantization::ROWS,
        sampling::ROWS,
    ];
    let (limits, operators): (Vec<_>, Vec<_>) =
        tables.into_iter().flatten().partition(|Row(_, _, (_, term))| matches!(term, Term::Only(_)));
    operators.into_iter().chain(limits)
}

impl Release {
    pub fn contract(self) -> Contract {
        let mut operators = BTreeMap::<Op, Support>::new();
        for &Row(_, _, (ops, term)) in operator_rows().filter(|row| row.0.contains(self)) {
            for &op in ops {
                match (term, operators.get_mut(&op)) {
                    (Term::Reads(names), _) => {
                        operators.entry(op).or_default().attributes.extend(names.split_whitespace())
                    }
                    (Term::Values(name, words), Some(support)) => {
                        support.values.entry(name).or_default().extend(words.split_whitespace());
                    }
                    (Term::Only(limit), Some(support)) => support.limits.push(limit),
                    (_, None) => {}
                }
            }
        }
        let dtypes = self.holding(limits::DTYPES).fold(DTypeSet::EMPTY, |all, &dtypes| all | dtypes);
        let is_8 = releases::TENSORRT_8.contains(self);
        Contract {
            name: self.to_string(),
            precisions: match () {
                () if is_8 => &[Fp32, Fp16, Int8],
                () if releases::WITHOUT_QUANTIZED_KERNELS.contains(self) => &[Fp32, Fp16, Bf16],
                // FP8 convolutions came with 10.2.
                () if releases::until(10, 1).contains(self) => &[Fp32, Fp16, Bf16, Int8],
                () => &[Fp32, Fp16, Bf16, Int8, Fp8],
            },
            releases: || Self::all().map(Self::contract).collect(),
            // Later parsers take any opset, and the rows say which of its forms they understand.
            newest_opset: if is_8 { 17 } else { NEWEST_OPSET },
            dtypes,
            max_rank: Some(MAX_RANK),
            operators,
            faults: self.holding(faults::FAULTS).copied().collect(),
            runtime: Runtime::Plugins { are_loaded: false },
        }
    }

    /// Those of TensorRT from the oldest, and then the one of RTX that `--for` stands for.
    fn all() -> impl Iterator<Item = Self> {
        let newest = Self::newest(Flavor::TensorRt);
        let versions = (0..=newest.major).flat_map(|major| (0..100).map(move |minor| (major, minor)));
        let known = versions.map(move |(major, minor)| Self { major, minor, ..newest });
        known.filter(|release| release.abi().is_some()).chain([Self::newest(Flavor::Rtx)])
    }

    fn holding<T>(self, rows: &'static [Row<T>]) -> impl Iterator<Item = &'static T> {
        rows.iter().filter(move |row| row.0.contains(self)).map(|row| &row.2)
    }
}
