//! The history of ONNX's operators, as the table's rows tell it.
//!
//! In memory, every node has the form of the newest opset, whatever [`Model::opset`] says. That is only
//! the opset in which the model is to be written. [`upgrade()`] brings a model that was just read into that
//! form, and [`spell()`] takes it back. So no pass tests the opset, and none can write what the file lacks.

mod facts;
mod redefined;
mod spell;
mod upgrade;

pub use spell::{Lack, Speller, spell};
pub use upgrade::upgrade;

use crate::graph::{Change, Model, Op};

/// Changes the opset in which a model is to be written, and the version of the file format with it.
pub fn set_opset(model: &mut Model, opset: i64) {
    let ir_version = match opset {
        ..=9 => 4,
        10 => 5,
        11 => 6,
        12..=14 => 7,
        15..=18 => 8,
        19..=20 => 9,
        21..=22 => 10,
        23 => 11,
        24 => 12,
        25.. => 13,
    };
    if opset < model.opset() {
        model.ir_version = model.ir_version.min(ir_version);
    } else if opset > model.opset() {
        model.ir_version = model.ir_version.max(ir_version);
    }
    model.opsets.insert(String::new(), opset);
}

/// Whether a node that is valid in one of two opsets may mean something else in the other.
pub fn differs_between(op: Op, a: i64, b: i64) -> bool {
    op.row().changes_after(a.min(b)).any(|(since, change)| {
        let is_only_an_addition = !matches!(
            change,
            Change::BecameOperand(..)
                | Change::FormerDefault(..)
                | Change::FormerValue(..)
                | Change::Redefined
        );
        *since <= a.max(b) && !is_only_an_addition
    })
}
