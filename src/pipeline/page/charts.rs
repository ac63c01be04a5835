//! The page's pictures, as inline SVG. Each keeps its size, however many nodes the model has.

use maud::{Markup, html};

use crate::pipeline::report::TensorError;
use crate::targets::tidl::Partition;

const WIDTH: f64 = 900.0;
const MAX_COLUMNS: usize = 225;

pub fn bar(value: f64, greatest: f64) -> Markup {
    html! { div.bar style=(format!("width: {:.0}px", 200.0 * value / greatest.max(f64::MIN_POSITIVE))) {} }
}

/// A column stands for the worst of some neighbouring tensors, on a logarithmic scale from 1e-7 to 1.
pub fn errors(tensors: &[TensorError]) -> Markup {
    const DECADES: i32 = 7;
    const LEFT: f64 = 44.0;
    const TOP: f64 = 10.0;
    const HEIGHT: f64 = 210.0;
    let size = |tensor: &TensorError| tensor.relative_error.unwrap_or(f64::INFINITY);
    let y_of = |error: f64| TOP + HEIGHT * (-error.log10() / f64::from(DECADES)).clamp(0.0, 1.0);
    let groups = tensors.chunks(tensors.len().div_ceil(MAX_COLUMNS).max(1));
    let worst: Vec<_> =
        groups.filter_map(|group| group.iter().max_by(|a, b| size(a).total_cmp(&size(b)))).collect();
    let step = (WIDTH - LEFT) / worst.len() as f64;
    html! {
        svg viewBox=(format!("0 0 {WIDTH} 245")) role="img" aria-label="The relative error of each tensor" {
            @for decade in 0..=DECADES {
                @let y = y_of(10f64.powi(-decade));
                line x1=(LEFT) x2=(WIDTH) y1=(y) y2=(y) {}
                text x="0" y=(y + 4.0) { "1e" (-decade) }
            }
            @for (index, tensor) in worst.iter().enumerate() {
                @let y = y_of(size(tensor));
                rect.warm[size(tensor) >= 1.0] x=(format!("{:.1}", LEFT + step * index as f64)) width=(format!("{:.1}", 0.8 * step))
                    y=(format!("{y:.1}")) height=(format!("{:.1}", TOP + HEIGHT - y)) {
                    title { (tensor.tensor) ": " (format!("{:.1e}", size(tensor))) }
                }
            }
            text x=(LEFT) y="240" { "inputs" }
            text x=(WIDTH) y="240" text-anchor="end" { "outputs, after " (tensors.len()) " tensors" }
        }
    }
}

/// Two lanes, with the nodes in their order from left to right.
pub fn partition(partition: &Partition) -> Markup {
    const LEFT: f64 = 44.0;
    /// A single node on Arm costs a copy each way, so it must show among thousands.
    const LEAST_WIDTH: f64 = 2.0;
    let mut reasons = vec![None; partition.counts.nodes];
    for fallback in &partition.fallbacks {
        reasons[fallback.position] = Some(fallback);
    }
    let step = (WIDTH - LEFT - LEAST_WIDTH) / reasons.len() as f64;
    let runs = reasons.chunk_by(|a, b| a.is_some() == b.is_some());
    let placed = runs.scan(0, |start, run| Some((std::mem::replace(start, *start + run.len()), run)));
    html! {
        svg viewBox=(format!("0 0 {WIDTH} 90")) role="img" aria-label="Where each node runs" {
            text x="0" y="20" { "C7x" }
            text x="0" y="54" { "Arm" }
            @for (start, run) in placed {
                rect.warm[run[0].is_some()] x=(format!("{:.1}", LEFT + step * start as f64)) y=(if run[0].is_some() { 36 } else { 2 })
                    width=(format!("{:.1}", LEAST_WIDTH.max(step * run.len() as f64))) height="28" {
                    title { (run.len()) " nodes" @if let Some(first) = run[0] { ", from " (first.node) ": " (first.reason) } }
                }
            }
            text x=(LEFT) y="84" { "inputs" }
            text x=(WIDTH) y="84" text-anchor="end" { "outputs" }
        }
    }
}
