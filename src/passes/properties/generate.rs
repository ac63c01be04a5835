//! Random graphs of INT64 vectors, each of length 1 or of the dynamic length `n`.

use std::fmt::{self, Write};

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};

const LONGEST: usize = 5;

/// Each recipe defines `Y` from the earlier values `A` and `B`, the long value `L`, and the constant `K`.
/// `T` and `U` are its own temporaries.
const RECIPES: &[(Length, &str)] = &[
    (Length::Broadcast, "Y = Add(A, B)"),
    (Length::Broadcast, "Y = Sub(A, B)"),
    (Length::Broadcast, "Y = Mul(A, B)"),
    (Length::Broadcast, "Y = Min(A, B)"),
    (Length::Broadcast, "Y = Max(A, B)"),
    (Length::Broadcast, "T = Abs(B); U = Add(T, one); Y = Div(A, U)"),
    (Length::Broadcast, "T = Abs(B); U = Sub(last, T); Y = Mod(A, U)"),
    (Length::Broadcast, "T = Less(A, K); Y = Where(T, A, B)"),
    (Length::Broadcast, "T = Equal(A, B); Y = Cast(T) to=7"),
    (Length::OfA, "Y = Add(A, K)"),
    (Length::OfA, "Y = Mul(A, K)"),
    (Length::OfA, "Y = Div(A, K)"),
    (Length::OfA, "Y = Mod(A, K)"),
    (Length::OfA, "Y = Mod(A, K) fmod=1"),
    (Length::OfA, "Y = Neg(A)"),
    (Length::OfA, "T = Squeeze(K, first); Y = Clip(A, _, T)"),
    (Length::OfA, "T = Cast(A) to=6; Y = Cast(T) to=7"),
    (Length::OfA, "Y = CumSum(A, zero)"),
    (Length::OfA, "Y = Slice(A, last, before, first, last)"),
    (Length::Long, "T = Shape(L); Y = Expand(K, T)"),
    (Length::Long, "T = Size(L); Y = Range(zero, T, step)"),
    (Length::Long, "T = Slice(L, one, beyond); U = Slice(A, first, one); Y = Concat(T, U) axis=0"),
    (Length::One, "Y = Shape(A)"),
    (Length::One, "Y = ReduceSum(A)"),
    (Length::One, "Y = ReduceMax(A)"),
    (Length::One, "Y = ArgMax(A)"),
    (Length::One, "Y = Gather(A, last)"),
    (Length::One, "Y = Identity(K)"),
];
const PRELUDE: &str = "
    input x: int64[n]; input s: int64[1]
    const zero = int64[] {0}; const step = int64[] {1}
    const first = int64[1] {0}; const one = int64[1] {1}; const last = int64[1] {-1}
    const beyond = int64[1] {9223372036854775807}; const before = int64[1] {-9223372036854775808}\n";

#[derive(Clone, Copy, Debug)]
enum Length {
    Broadcast,
    OfA,
    Long,
    One,
}

pub struct Case {
    pub text: String,
    pub options: String,
    /// Several runs, each with the elements of `x` and of `s`.
    pub inputs: Vec<[Vec<i128>; 2]>,
}

/// Mostly small, and otherwise near where a product, INT32 or INT64 ends.
fn number() -> impl Strategy<Value = i64> {
    let edges = select(&[46_341, 1_000_003, 1 << 30, 1 << 31, -(1 << 31), 1 << 32, 1 << 60][..]);
    prop_oneof![12 => -9..10i64, 1 => (edges, -1..2i64).prop_map(|(edge, offset)| edge + offset)]
}

pub fn case() -> impl Strategy<Value = Case> {
    let steps = vec((select(RECIPES), any::<[Index; 3]>(), number()), 1..10);
    let ranges = [(); 2].map(|()| (number(), number()).prop_map(|(a, b)| (a.min(b), a.max(b))));
    let lengths = (1..=LONGEST, 1..=LONGEST).prop_map(|(a, b)| (a.min(b), a.max(b)));
    (steps, ranges, lengths, vec(any::<[Index; LONGEST + 2]>(), 6)).prop_map(
        |(steps, ranges, lengths, runs)| {
            let ([x, s], (min, max)) = (ranges, lengths);
            let inputs = |picks: &[Index; LONGEST + 2]| {
                let elements = &picks[2..][..min + picks[0].index(max - min + 1)];
                [elements.iter().map(|pick| within(x, pick)).collect(), vec![within(s, &picks[1])]]
            };
            Case {
                text: graph(&steps),
                options: format!(
                    "--dim n={min}:{min}:{max} --range x={}..{} --range s={}..{}",
                    x.0, x.1, s.0, s.1
                ),
                inputs: runs.iter().map(inputs).collect(),
            }
        },
    )
}

/// Favours the ends of a range, where a bound that is too tight shows.
fn within((lo, hi): (i64, i64), pick: &Index) -> i128 {
    (*pick.get(&[lo, lo, (lo + 1).min(hi), 0.clamp(lo, hi), lo.midpoint(hi), hi, hi])).into()
}

fn graph(steps: &[((Length, &str), [Index; 3], i64)]) -> String {
    let (mut text, mut values) = (PRELUDE.to_owned(), vec![("x".to_owned(), true), ("s".to_owned(), false)]);
    for (index, &((length, recipe), [a, b, l], constant)) in steps.iter().enumerate() {
        let long: Vec<_> = values.iter().filter(|(_, is_long)| *is_long).collect();
        let (a, b, l) = (a.get(&values), b.get(&values), l.get(&long));
        let rename = |word: &str| match word.split_at(1) {
            ("A", rest) if rest.len() <= 1 => format!("{}{rest}", a.0),
            ("B", rest) if rest.len() <= 1 => format!("{}{rest}", b.0),
            ("L", rest) if rest.len() <= 1 => format!("{}{rest}", l.0),
            (own @ ("K" | "T" | "U" | "Y"), rest) if rest.len() <= 1 => format!("{own}{index}{rest}"),
            _ => word.into(),
        };
        let nodes: String = recipe.split_inclusive([' ', '(', ',', ')']).map(rename).collect();
        writeln!(text, "const K{index} = int64[1] {{{}}}; {nodes}", if constant == 0 { 1 } else { constant })
            .unwrap();
        let is_long = match length {
            Length::Broadcast => a.1 || b.1,
            Length::OfA => a.1,
            Length::Long => true,
            Length::One => false,
        };
        values.push((format!("Y{index}"), is_long));
    }
    values.iter().skip(2).rev().take(2).fold(text, |text, (name, _)| format!("{text}output {name}\n"))
}

impl fmt::Debug for Case {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}{}\n{:?}", self.text, self.options, self.inputs)
    }
}
