//! Operators on images and signals: pools, resampling, padding and spectra.

mod blocks;
mod col2im;
mod deform_conv;
mod grids;
mod math;
mod pads;
mod pools;
mod resize;
mod roi_align;
mod spectra;
mod taps;

use super::refused::is_refused;
use crate::graph::Op::{self, *};
use crate::graph::{Change, Node};
use crate::passes::{Contract, Fault};
use crate::rewrite::{Context, Rewrite, Rule};
use math::Math;

pub fn rules(target: &Contract) -> Vec<Rule<'_>> {
    let rules = [
        rule("pool-as-slices", [MaxPool], pools::max_pool),
        rule("pool-as-slices", [AveragePool], pools::average_pool),
        rule("pool-by-axis", [AveragePool, MaxPool], pools::by_axis),
        rule("lp-pool-as-average", [GlobalLpPool, LpPool], pools::lp_pool),
        rule("unpool-as-scatter", [MaxUnpool], pools::unpool),
        rule("plain-resize", [Resize], resize::without_idle_modes),
        rule("resize-as-gather", [Resize], resize::as_gather),
        rule("roi-align-as-gather", [RoiAlign], roi_align::as_gather),
        rule("roi-align-as-product", [RoiAlign], roi_align::as_product),
        rule("grid-sample-as-gather", [GridSample], grids::sample),
        rule("affine-grid", [AffineGrid], grids::affine),
        rule("deform-conv-as-gather", [DeformConv], deform_conv::as_gather),
        rule("col2im-as-gather", [Col2Im], col2im::as_gather),
        rule("wrap-as-gather", [Pad], pads::wrap),
        rule("crop-as-slice", [Pad], pads::crop),
        rule("center-crop-pad", [CenterCropPad], pads::center),
        rule("blocks-as-transpose", [DepthToSpace, SpaceToDepth], blocks::as_transpose),
        rule("stft-as-frames", [STFT], spectra::short_time),
        rule("dft-as-product", [DFT], spectra::transform),
        rule("cosine-window", [BlackmanWindow, HammingWindow, HannWindow], spectra::window),
        rule("mel-weights", [MelWeightMatrix], spectra::mel_weights),
    ];
    let is_needed = |b: &Context, node: &Node| {
        is_refused(b, node, target) || is_too_new(b, node, target) || is_misread(node, target)
    };
    rules.map(|rule| rule.only_where(is_needed)).into()
}

fn rule<T: Into<Rewrite> + 'static>(
    name: &'static str,
    ops: impl IntoIterator<Item = Op>,
    apply: fn(&Math, &Node) -> Option<T>,
) -> Rule<'static> {
    Rule::new(name, ops, move |b, node| apply(&Math::new(b), node).map(Into::into))
}

/// Whether the node has an attribute, a value of one, or a rank that came after the target's last opset.
fn is_too_new(b: &Context, node: &Node, target: &Contract) -> bool {
    let row = node.op.row();
    let has_later_attribute = row.attributes.iter().any(|attribute| {
        let value = node.attributes.get(attribute.name);
        attribute.since > target.newest_opset && value.is_some_and(|value| !attribute.is_default(value))
    });
    let needs = |change: &Change| match *change {
        Change::NewValue(name, value) => node.string(name) == Some(value),
        Change::NewRanks(only) => {
            node.input(0).and_then(|x| b.rank(x)).is_some_and(|rank| rank != only as i64)
        }
        _ => false,
    };
    has_later_attribute || row.changes_after(target.newest_opset).any(|(_, change)| needs(change))
}

fn is_misread(node: &Node, target: &Contract) -> bool {
    match node.op {
        HammingWindow => target.has_fault(Fault::HammingCoefficients),
        // Up to opset 19 the mode is spelled `bicubic`, which every parser knows.
        GridSample if node.string("mode") == Some("cubic") => {
            target.has_fault(Fault::GridSampleModes) && target.newest_opset > 19
        }
        _ => false,
    }
}
