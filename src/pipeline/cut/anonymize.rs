//! Replaces a model's names and weights. Its operators, attributes, shapes and scalars stay.

use rustc_hash::FxHashSet;

use crate::analysis::SMALL;
use crate::graph::{DType, Extent, Graph, Model, Op, Operand, Tensor, Type};

pub fn anonymize(model: &mut Model) {
    let mut settings = FxHashSet::default();
    model.graph.for_each_node(&mut |node| {
        let is_setting = |index| {
            node.op == Op::Resize && index > 0
                || node.op.signature().is_some_and(|kinds| kinds.operand(index) == Operand::Size)
        };
        settings.extend(
            (0..node.inputs.len()).filter(|&index| is_setting(index)).filter_map(|index| node.input(index)),
        );
    });
    let constants: Vec<_> = model.constants().into_iter().map(|(id, _)| id).collect();
    let mut random = fastrand::Rng::with_seed(0);
    for (number, id) in model.graph.definitions().into_iter().chain(constants).enumerate() {
        let is_input = model.graph.inputs.contains(&id);
        let value = &mut model.values[id];
        value.name = format!("v{number}");
        // The inputs' dimensions have been renamed by the cut.
        value.declared.iter_mut().filter(|_| !is_input).for_each(forget_dimensions);
        if let Some(tensor) =
            value.constant.as_mut().filter(|tensor| tensor.len() > 1 && !settings.contains(&id))
        {
            *tensor = noise_like(tensor, &mut random);
        }
    }
    forget_names(&mut model.graph, &mut 0);
}

fn forget_names(graph: &mut Graph, outputs: &mut usize) {
    graph.name.clear();
    for output in &mut graph.outputs {
        (output.name, *outputs) = (format!("output{outputs}"), *outputs + 1);
        output.declared.iter_mut().for_each(forget_dimensions);
    }
    for node in &mut graph.nodes {
        node.name.clear();
        node.subgraphs_mut().for_each(|subgraph| forget_names(subgraph, outputs));
    }
}

fn forget_dimensions(declared: &mut Type) {
    match declared {
        Type::Tensor { shape, .. } => shape
            .iter_mut()
            .flatten()
            .filter(|extent| extent.fixed().is_none())
            .for_each(|extent| *extent = Extent::Unknown),
        Type::Sequence(item) | Type::Optional(item) => forget_dimensions(item),
        Type::Foreign(_) => {}
    }
}

/// Uniform between the least and the greatest value. Short lists of wide integers are indices.
fn noise_like(tensor: &Tensor, random: &mut fastrand::Rng) -> Tensor {
    let (dtype, shape) = (tensor.dtype(), tensor.shape().to_vec());
    if let Some(floats) = tensor.floats() {
        let finite = floats.clone().filter(|value| value.is_finite());
        let (lo, hi) = finite.fold((f64::MAX, f64::MIN), |(lo, hi), value| (lo.min(value), hi.max(value)));
        let noise = |value: f64| if value.is_finite() { lo + (hi - lo) * random.f64() } else { value };
        return Tensor::from_floats(dtype, shape, floats.map(noise));
    }
    match tensor.ints() {
        Some(_) if dtype.bits() >= 32 && tensor.len() <= SMALL => tensor.clone(),
        Some(ints) => {
            let span = ints.clone().min().unwrap_or(0)..=ints.clone().max().unwrap_or(0);
            Tensor::from_ints(dtype, shape, ints.map(|_| random.i128(span.clone())))
        }
        None if dtype == DType::String => {
            Tensor::from_strings(shape, &vec!["".into(); tensor.len()]).expect("one for each element")
        }
        // This clears a bit of the exponent, and so makes no NaN in any 8-bit format.
        None => Tensor::new(dtype, shape, tensor.data().iter().map(|_| random.u8(..) & 0x37).collect())
            .expect("as many bytes"),
    }
}
