//! An engine's key outlives an upgrade of kiln. Where an older kiln set the builder up wrongly for the same
//! graph, the key gains a mark, so that only those engines are built again.

use super::graphs::Prepared;
use super::report::Port;
use crate::graph::{Extent, Op};
use crate::targets::tensorrt::{BuilderOptions, Release};

pub fn corrections(prepared: &Prepared, release: Release, options: &BuilderOptions) -> Vec<&'static str> {
    let has = |op: Op| prepared.operators.contains_key(op.name());
    let (inputs, outputs) = (&prepared.interface.inputs, &prepared.interface.outputs);
    let data_decides_a_size =
        has(Op::NonZero) || has(Op::NonMaxSuppression) || !outputs.iter().all(is_static);
    let pins_layers = prepared.mixture.computes_in_fp32 && !release.is_strongly_typed(options);
    let marks = [
        (
            "has_empty_profile",
            release.needs_empty_profile() && inputs.iter().all(is_static) && data_decides_a_size,
        ),
        ("pins_layers_with_quantized_weights", pins_layers && has(Op::DequantizeLinear)),
    ];
    marks.into_iter().filter_map(|(name, applies)| applies.then_some(name)).collect()
}

fn is_static(port: &Port) -> bool {
    port.shape.as_ref().is_some_and(|shape| shape.iter().all(|size| matches!(size, Extent::Fixed(_))))
}

#[cfg(test)]
mod tests {
    use super::super::report::Interface;
    use super::*;
    use crate::graph::text;
    use crate::passes::Mixture;
    use crate::store::Digest;

    fn marks(release: &str, nodes: &str) -> Vec<&'static str> {
        let model = text::parse(&format!("input x: float32[4]; {nodes}; output y: float32[4]")).unwrap();
        let prepared = Prepared {
            graph: Digest::of(b""),
            interface: Interface::of(&model),
            kept: Default::default(),
            mixture: Mixture::of(&model),
            operators: model.graph.operator_counts(),
            rewrites: Default::default(),
        };
        corrections(&prepared, Release::parse(release).unwrap(), &BuilderOptions::default())
    }

    #[test]
    fn a_size_that_only_the_inside_depends_on_marks_the_key() {
        let nodes = "at = NonZero(x); f = Cast(at) to=1; s = ReduceSum(f) keepdims=0; y = Add(x, s)";
        assert_eq!(marks("8.6", nodes), ["has_empty_profile"]);
        assert_eq!(marks("10.3", nodes), [""; 0]);
        assert_eq!(marks("8.6", "y = Relu(x)"), [""; 0]);
    }

    #[test]
    fn quantized_weights_among_halves_mark_the_key() {
        let weights = "const q = int8[4] {1}; const s = float32[] {0.5}; w = DequantizeLinear(q, s)";
        let mixed = format!("{weights}; h = Cast(x) to=10; f = Cast(h) to=1; y = Mul(f, w)");
        assert_eq!(marks("8.6", &mixed), ["pins_layers_with_quantized_weights"]);
        assert_eq!(marks("10.3", &mixed), [""; 0]);
        assert_eq!(marks("8.6", &format!("{weights}; y = Mul(x, w)")), [""; 0]);
    }
}
