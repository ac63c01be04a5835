use super::*;
use crate::diagnostic::{ErrorKind, Result};
use crate::graph::text::print;
use crate::profile::testing::model_under;

const CHAIN: &str = "input x: int32[2]; a = Abs(x); b = Abs(a); y = Abs(b); output y";

fn rewritten(text: &str, options: &str, rules: Vec<Rule>, log: &mut RewriteLog) -> Result<String> {
    let (mut model, envelope) = model_under(text, options);
    rewrite(&mut model, &envelope, rules, log)?;
    Ok(print(&model).lines().skip(2).map(str::trim).collect::<Vec<_>>().join("; "))
}

fn abs_of_abs() -> Vec<Rule<'static>> {
    vec![Rule::new("abs-of-abs", [Op::Abs], |b, node| {
        Some(b.made_by(node.input(0)?, Op::Abs)?.output(0)?.into())
    })]
}

#[test]
fn a_rule_sees_producers_and_is_counted() {
    let mut log = RewriteLog::default();
    assert_eq!(rewritten(CHAIN, "", abs_of_abs(), &mut log).unwrap(), "y = Abs(x); output y");
    assert_eq!((log.warning(), log.counts), (None, [("abs-of-abs", 2)].into()));
}

#[test]
fn a_limit_stops_the_rules_and_names_the_last() {
    let mut log = RewriteLog::with_limit(Some(1));
    assert_eq!(rewritten(CHAIN, "", abs_of_abs(), &mut log).unwrap(), "a = Abs(x); y = Abs(a); output y");
    assert_eq!(
        log.warning().unwrap().message,
        "--max-rewrites stopped the rewriting after abs-of-abs on Abs `b`"
    );
}

#[test]
fn a_value_with_a_range_keeps_its_name() {
    assert_eq!(
        rewritten(CHAIN, "--range b=0..9", abs_of_abs(), &mut RewriteLog::default()).unwrap(),
        "a = Abs(x); b = Identity(a); y = Abs(b); output y"
    );
}

#[test]
fn what_a_rule_builds_is_dropped_if_it_declines() {
    let declines = Rule::new("declines", [Op::Abs], |b, node| {
        b.op(Op::Neg, node.input(0));
        None
    });
    let rules = [declines].into_iter().chain(abs_of_abs()).collect();
    assert_eq!(rewritten(CHAIN, "", rules, &mut RewriteLog::default()).unwrap(), "y = Abs(x); output y");
}

#[test]
fn a_rule_that_never_ends_is_named() {
    let again = Rule::new("again", [Op::Abs], |_, node| Some(node.clone().into()));
    let error = rewritten(CHAIN, "", vec![again], &mut RewriteLog::default()).unwrap_err();
    assert_eq!(error.kind, ErrorKind::Internal);
    assert_eq!(error.message, "the rule again does not come to an end on Abs `a`");
}
