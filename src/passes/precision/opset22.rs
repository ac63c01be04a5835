//! Takes a model up to opset 22, the first in which Conv and many others have BFLOAT16.

use crate::diagnostic::{Code, Error, Result};
use crate::graph::{Attribute, Graph, Kind, Model, Op, Tensor, Values};

const OPSET: i64 = 22;
const IR_VERSION: i64 = 10;
/// Before this, too many operators had other forms.
const OLDEST: i64 = 13;

pub fn upgrade(model: &mut Model) -> Result<()> {
    let opset = model.opset();
    let has_changed = |op: Op| op == Op::DFT && opset < 20 || op == Op::GroupNormalization && opset < 21;
    if opset < OLDEST || model.graph.all_nodes().iter().any(|node| has_changed(node.op)) {
        return Err(Error::refused(
            Code::UnsupportedPrecision,
            format!("BF16 needs opset {OPSET}, and kiln cannot raise this model from {opset}"),
        )
        .hint("export it with a later opset, or use --precision fp16"));
    }
    respell(&mut model.graph, &mut model.values, opset);
    model.opsets.insert(String::new(), opset.max(OPSET));
    model.ir_version = model.ir_version.max(IR_VERSION);
    Ok(())
}

fn respell(graph: &mut Graph, values: &mut Values, opset: i64) {
    for node in &mut graph.nodes {
        node.subgraphs_mut().for_each(|subgraph| respell(subgraph, values, opset));
        let attribute = match node.op {
            op if op.is(Kind::Reduces) => {
                if let Some(Attribute::Ints(axes)) = node.attributes.remove("axes") {
                    node.inputs.push(Some(values.add_constant("axes", Tensor::vector(&axes))));
                }
                None
            }
            Op::Split if node.input(1).is_none() => {
                Some(("num_outputs", Attribute::Int(node.outputs.len() as i64)))
            }
            Op::GridSample => node.string("mode").map(|mode| ("mode", mode.trim_start_matches("bi").into())),
            Op::RoiAlign if opset < 16 => {
                Some(("coordinate_transformation_mode", "output_half_pixel".into()))
            }
            _ => None,
        };
        node.attributes.extend(attribute.map(|(name, attribute)| (name.into(), attribute)));
    }
}
