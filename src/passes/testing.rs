//! What the passes' tests share.

use super::Contract;
use crate::rewrite::Rule;
use crate::targets::contract_for;

pub fn with_int64() -> Contract {
    contract_for("tensorrt-rtx").unwrap()
}

pub fn without_int64() -> Contract {
    contract_for("tensorrt-8.5").unwrap()
}

/// Fails for any rule that fires in none of the text tests.
#[track_caller]
pub fn assert_each_has_a_text_test<'a>(rules: impl IntoIterator<Item = Rule<'a>>) {
    let files = glob::glob("tests/graphs/*/*.txt").unwrap();
    let tests: String = files.map(|path| std::fs::read_to_string(path.unwrap()).unwrap()).collect();
    let counts = tests.lines().filter_map(|line| line.strip_prefix("# ")?.split_once(": "));
    let fired: Vec<_> = counts.flat_map(|(_, counts)| counts.split([' ', ','])).collect();
    let untested: Vec<_> =
        rules.into_iter().map(|rule| rule.name()).filter(|name| !fired.contains(name)).collect();
    assert_eq!(untested, [""; 0]);
}

/// A printed graph on one line, without its opset.
pub fn lines(printed: &str) -> String {
    printed.lines().skip(1).map(str::trim).collect::<Vec<_>>().join("; ")
}
