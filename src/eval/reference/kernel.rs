//! Computes one node of tensors: finds the types and shapes of its results, and its kernel.
//!
//! A kernel gives `None` for a form that it lacks. Its results may have any type that holds them.

use std::panic::{AssertUnwindSafe, catch_unwind};

use super::{
    Reference, cast, casts, convolutions, elementwise, indexing, norms, pools, products, recurrent,
    reductions, resize, sampling, selection, slabs, spectra,
};
use crate::analysis::Analysis;
use crate::diagnostic::{Code, Error, Result};
use crate::eval::{Call, Expected, numeric, quantized};
use crate::graph::{DType, Kind, Node, Op, Tensor};
use crate::profile::Envelope;

pub fn compute(plan: &Reference, node: &Node, operands: Vec<Option<&Tensor>>) -> Result<Vec<Tensor>> {
    let describe = || node.describe(&plan.model.values);
    let fails =
        |reason: &str| Error::refused(Code::ModelCannotRun, format!("{} fails: {reason}", describe()));
    let unknown = |_| Expected { dtype: DType::F32, shape: None };
    let mut call = Call { node, operands, results: node.outputs.iter().map(unknown).collect() };
    if is_random(&call) {
        return Err(Error::refused(Code::NotVerified, format!("{} gives random values", describe())));
    }
    if matches!(node.op, Op::Custom(_)) {
        return Err(lacking(plan, node));
    }
    expect_results(&mut call).map_err(|reason| fails(&reason))?;

    let in_slabs = || slabs::compute(&call, |slab| on_operands(plan, slab)?.pop());
    let run = || in_slabs().map(|result| vec![result]).or_else(|| on_operands(plan, &call));
    // Operands that no kernel foresaw must not end a build, which only runs the model to check it.
    let results = catch_unwind(AssertUnwindSafe(run)).ok().flatten();
    let Some(results) =
        results.filter(|results| node.outputs.iter().skip(results.len()).all(Option::is_none))
    else {
        return Err(indexing::fault(&call).map_or_else(|| lacking(plan, node), |reason| fails(&reason)));
    };
    Ok(results)
}

/// The results in the types that the call expects.
pub fn on_operands(plan: &Reference, call: &Call) -> Option<Vec<Tensor>> {
    let widened = widened_operands(plan, call);
    let mut call = call.clone();
    for (operand, wide) in call.operands.iter_mut().zip(&widened) {
        *operand = wide.as_ref().or(*operand);
    }
    let results = match plan.layer_of(call.node).and_then(|layer| layer.compute(&call)) {
        Some(result) => vec![result],
        None => dispatch(&call)?,
    };
    Some(results.iter().zip(&call.results).map(|(tensor, expected)| cast(tensor, expected.dtype)).collect())
}

pub fn lacking(plan: &Reference, node: &Node) -> Error {
    let message = format!("kiln cannot run {} on the CPU", node.describe(&plan.model.values));
    Error::refused(Code::UnsupportedOperators, message)
}

fn is_random(call: &Call) -> bool {
    match call.node.op {
        Op::Dropout => call.number(2) == Some(1.0) && call.number(1) != Some(0.0),
        op => op.is(Kind::Random),
    }
}

/// An error says why the node cannot run on these operands.
fn expect_results(call: &mut Call) -> Result<(), String> {
    let model = call.alone();
    let analysis = Analysis::of(&model, &Envelope::default());
    if let Some(reason) = analysis.fault() {
        return Err(reason.into());
    }
    // Analysis does not know the operators that kiln only passes on.
    let stated = |index| {
        let state = call.operand(3).filter(|_| call.node.op == Op::LinearAttention && index > 0);
        call.node.int("to").and_then(DType::from_code).or(state.or(call.operand(0)).map(Tensor::dtype))
    };
    let stated: Vec<_> = (0..call.results.len()).map(stated).collect();
    for ((result, output), stated) in call.results.iter_mut().zip(&model.graph.outputs).zip(stated) {
        let fact = analysis.fact(output.value);
        *result = Expected { dtype: fact.dtype.or(stated).unwrap_or(DType::F32), shape: fact.static_shape() };
    }
    Ok(())
}

/// FLOAT32 in the place of each operand of 16-bit floats, unless the node does not compute with them.
fn widened_operands(plan: &Reference, call: &Call) -> Vec<Option<Tensor>> {
    let op = call.node.op;
    let only_moves = op.is(Kind::MovesData) && !op.is(Kind::Scatters);
    if only_moves || op.is(Kind::ReadsShapeOnly) || op == Op::BitCast {
        return vec![];
    }
    let widen = |(index, operand): (usize, &Option<&Tensor>)| {
        if index == 1 && plan.layer_of(call.node).is_some() {
            return None;
        }
        // A slab may only have a part of the weight.
        let is_whole = |weight: &&Tensor| Some(weight.shape()) == operand.map(Tensor::shape);
        let planned = call.node.input(index).and_then(|id| plan.weights.get(&id)).filter(is_whole);
        let half = operand.filter(|tensor| matches!(tensor.dtype(), DType::F16 | DType::BF16));
        planned.cloned().or_else(|| Some(half?.converted(DType::F32)))
    };
    call.operands.iter().enumerate().map(widen).collect()
}

fn dispatch(call: &Call) -> Option<Vec<Tensor>> {
    use Op::*;
    let result = match call.node.op {
        Cast | CastLike => casts::convert(call),
        BitCast => casts::reinterpret(call),
        QuantizeLinear => casts::quantize(call),
        DequantizeLinear => casts::dequantize(call),
        DynamicQuantizeLinear => return quantized::evaluate(call),

        MatMul => products::mat_mul(call),
        Gemm => products::gemm(call),
        GroupedMatMul => products::grouped(call),
        Einsum => products::einsum(call),
        Det => products::determinant(call),
        ConvInteger | MatMulInteger | QLinearConv | QLinearMatMul => convolutions::of_levels(call),
        Conv => convolutions::convolution(call),
        ConvTranspose => convolutions::transposed(call),
        Col2Im => convolutions::columns_to_image(call),
        LinearAttention => return recurrent::linear_attention(call),
        GRU | LSTM | RNN => return recurrent::layer(call),

        AveragePool | LpPool => pools::sum_pool(call),
        MaxPool => return pools::max_pool(call),
        MaxUnpool => pools::unpool(call),
        GlobalAveragePool | GlobalLpPool | GlobalMaxPool => reductions::global_pool(call),
        op if op.is(Kind::Reduces) => reductions::reduce(call),
        CumProd | CumSum | LogCumSumExp => reductions::running(call),
        NegativeLogLikelihoodLoss | SoftmaxCrossEntropyLoss => return reductions::loss(call),

        Hardmax | LogSoftmax | LpNormalization | Softmax => norms::along_axis(call),
        BatchNormalization => return norms::batch(call),
        LayerNormalization => return norms::layer(call),
        InstanceNormalization => norms::instance(call),
        MeanVarianceNormalization => norms::mean_variance(call),
        LRN => norms::local_response(call),

        ArgMax | ArgMin => selection::position_of_extreme(call),
        TopK => return selection::top_k(call),
        Unique => return selection::unique(call),
        NonMaxSuppression => selection::suppress(call),
        Compress => selection::compress(call),
        ConstantOfShape | NonZero => numeric::evaluate(call),

        Resize => resize::resize(call),
        AffineGrid => sampling::affine_grid(call),
        DeformConv => sampling::deformed_convolution(call),
        GridSample => sampling::grid_sample(call),
        RoiAlign => sampling::roi_align(call),

        DFT => spectra::transform(call),
        STFT => spectra::short_time(call),
        BlackmanWindow | HammingWindow | HannWindow => spectra::window(call),
        MelWeightMatrix => spectra::mel_weights(call),

        Dropout => return elementwise::dropout(call),
        op if indexing::OPERATORS.contains(&op) => indexing::compute(call),
        op if op.is(Kind::MovesData) => return call.moved(),
        _ => elementwise::compute(call),
    };
    Some(vec![result?])
}
