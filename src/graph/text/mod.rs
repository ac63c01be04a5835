//! A text form of the IR, for pass tests and for reading a graph.
//!
//! ```text
//! opset 17
//! input x: float32[batch, 4]
//! const axes = int64[1] {1}
//! total = ReduceSum(x, axes) keepdims=0
//! y = If(flag) else_branch={ output total } then_branch={
//!   negated = Neg(total)
//!   output negated
//! }
//! output y: float32[batch]
//! ```
//!
//! `_` is an omitted operand and `domain::Op` a custom operator. Unusual names go in quotes,
//! and `;` may stand for the end of a line.

mod parse;
mod print;

pub use parse::parse;
pub use print::print;

fn is_word_character(c: char) -> bool {
    c.is_ascii_alphanumeric() || "_./+-?".contains(c)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn printing_inverts_parsing() {
        let text = r#"opset 13
opset acme 1
input "x:0": float32[batch, ?, 4]
input flag: bool[]
const top = float32[] {6.5}
const table = int64[2] {-1, 9000000000}
a = Clip("x:0", _, top)
b: int64[2], _ = acme::Lookup(a, table) mode="fast" rates=[0.5, 2.0] sizes=[1, 2] value=int32[1] {7}
y = If(flag) else_branch={
  output b
} then_branch={
  c = Neg(b)
  output c
}
output y: int64[2]
output again = y
"#;
        assert_eq!(print(&parse(text).unwrap()), text);
    }
}
