//! Changes of type, device and order in memory. Where nothing changes, PyTorch gives the same tensor back.

use super::Arguments;
use super::arguments::DTYPES;
use crate::graph::{DType, Op, ValueId};
use crate::torch::machine::{Cell, Layout, Machine, Memory, Outcome, Role, Value, require, unsupported};

const CONTIGUOUS_FORMAT: Value = Value::Int(0);
const PRESERVE_FORMAT: Value = Value::Int(1);

operators! {
    "to" "self dtype:number non_blocking=False copy=False memory_format=None" => |m, a| convert(m, a, "self", a.dtype()?),
    "to type_as" "self other:tensor non_blocking=False copy=False memory_format=None" => |m, a| convert(m, a, "self", Some(m.natural_type(a.value("other"))?)),
    "to" "self device:device=None dtype=None non_blocking=False copy=False memory_format=None" => |m, a| convert(m, a, "self", a.dtype()?),
    "_cast_Float _cast_Double _cast_Half _cast_Long _cast_Int _cast_Byte" "self non_blocking=False" => cast,
    "detach alias data cpu cuda resolve_conj resolve_neg lift_fresh requires_grad_" "self ..." => |m, a| super::views::permute(m, a.handle("self")?, (0..m.rank_of(a.this()?)?).collect()),
    "contiguous" "self * memory_format=0" => contiguous,
    "clone" "self * memory_format=None" => clone,
    "tolist" "self" => to_list,
    "dtype" "self" => |m, a| m.natural_type(a.value("self")).map(|dtype| DTYPES.iter().find(|(_, known)| *known == dtype).map_or(Value::None, |(code, _)| Value::Int(*code))),
    "is_floating_point" "self" => |m, a| Ok(Value::Bool(m.natural_type(a.value("self"))?.is_float())),
    "is_complex is_cuda is_meta is_mps is_nested is_quantized is_sparse requires_grad" "self" => |_, _| Ok(Value::Bool(false)),
    "device" "value ..." => |_, _| Ok(Value::Device),
    "type" "self:device" => |_, _| Ok(Value::Str("cpu".into())),
    "layout" "self" => |_, _| Ok(Value::Int(0)),
    "fake_quantize_per_tensor_affine" "self scale zero_point quant_min quant_max" => fake_quantize,
    "fake_quantize_per_channel_affine" "self scale zero_point axis quant_min quant_max" => fake_quantize,
    "_to_copy" "self * dtype=None memory_format=None" => |m, a| m.as_type(a.value("self"), a.dtype()?.unwrap_or(m.natural_type(a.value("self"))?)),
    "positive conj real" "self" => |_, a| a.handle("self"),
    "is_contiguous" "self memory_format=0" => is_contiguous,
    "stride" "self dim=None" => strides,
    "storage_offset" "self" => |m, a| require(matches!(*m.cell(a.handle("self")?), Cell::Memory(Memory { role: Role::Computed, ref suspects, .. }) if suspects.is_empty()), "what may be a view").map(|()| Value::Int(0)),
}

pub fn convert(m: &Machine, a: &Arguments, name: &str, dtype: Option<DType>) -> Outcome<Value> {
    let (x, value) = (a.handle(name)?, a.tensor(name)?);
    let converted = dtype.map_or(value, |dtype| m.cast(value, dtype));
    let keeps_format = [Value::None, PRESERVE_FORMAT].contains(a.value("memory_format"));
    let layout =
        if keeps_format && m.layout(x) == Layout::Contiguous { Layout::Contiguous } else { Layout::Unknown };
    Ok(match (converted != value || a.flag("copy")?, keeps_format) {
        (true, _) => m.tensor(converted, layout),
        (false, true) => Value::Tensor(x),
        (false, false) => m.possible_alias(value, layout, x),
    })
}

fn cast(m: &Machine, a: &Arguments) -> Outcome<Value> {
    convert(m, a, "self", crate::torch::archive::dtype(a.name.trim_start_matches("_cast_")))
}

fn contiguous(m: &Machine, a: &Arguments) -> Outcome<Value> {
    let (x, value) = (a.handle("self")?, a.this()?);
    Ok(match m.layout(x) {
        _ if *a.value("memory_format") != CONTIGUOUS_FORMAT => m.possible_alias(value, Layout::Unknown, x),
        Layout::Contiguous | Layout::Reordered => Value::Tensor(x),
        Layout::Strided => m.tensor(value, Layout::Contiguous),
        Layout::Unknown => m.possible_alias(value, Layout::Reordered, x),
    })
}

fn clone(m: &Machine, a: &Arguments) -> Outcome<Value> {
    let layout =
        if *a.value("memory_format") == CONTIGUOUS_FORMAT { Layout::Contiguous } else { a.result_layout() };
    Ok(m.tensor(a.this()?, layout))
}

fn to_list(m: &Machine, a: &Arguments) -> Outcome<Value> {
    const MAX_ITEMS: i64 = 4096;
    let x = a.this()?;
    if m.rank_of(x)? == 0 {
        return m.number_in(x);
    }
    let length = m.fixed_extent(x, 0)?;
    require(m.rank_of(x)? == 1 && length <= MAX_ITEMS, "anything but a short vector")?;
    Ok(m.list((0..length).map(|index| m.number_in(m.gather(x, 0, m.int(index)))).collect::<Outcome<_>>()?))
}

/// As the pair of nodes that tells a builder of INT8.
fn fake_quantize(m: &Machine, a: &Arguments) -> Outcome<ValueId> {
    let (x, limits) = (a.this()?, (a.int("quant_min")?, a.int("quant_max")?));
    let dtype = [DType::I8, DType::U8]
        .into_iter()
        .find(|dtype| dtype.limits() == Some((limits.0.into(), limits.1.into())));
    let operands = [
        m.as_type(a.value("scale"), DType::F32)?,
        m.as_type(a.value("zero_point"), dtype.ok_or("limits other than those of 8 bits")?)?,
    ];
    let axis = a.has("axis").then(|| a.axis("axis", x)).transpose()?;
    let [scale, zero] =
        operands.map(|operand| if axis.is_some() { operand } else { m.reshape(operand, &[]) });
    let step = |op, x| m.op_with(op, [x, scale, zero], axis.map(|axis| ("axis", axis.into())));
    Ok(step(Op::DequantizeLinear, step(Op::QuantizeLinear, x)))
}

fn is_contiguous(m: &Machine, a: &Arguments) -> Outcome<Value> {
    match m.layout(a.handle("self")?) {
        layout if layout != Layout::Unknown && *a.value("memory_format") == CONTIGUOUS_FORMAT => {
            Ok(Value::Bool(layout.is_contiguous()))
        }
        _ => unsupported("a tensor whose strides are not known"),
    }
}

fn strides(m: &Machine, a: &Arguments) -> Outcome<Value> {
    let (x, handle) = (a.this()?, a.handle("self")?);
    // A view's axes of size 1 keep the strides of its parent.
    require(
        m.layout(handle) == Layout::Contiguous && matches!(*m.cell(handle), Cell::Memory(_)),
        "a tensor whose strides are not known",
    )?;
    let sizes = m.extents(x)?;
    let stride = |axis: usize| m.number_in(m.product(sizes.get(axis + 1..).unwrap_or_default()));
    if a.has("dim") {
        stride(a.axis("dim", x)? as usize)
    } else {
        Ok(m.list((0..sizes.len()).map(stride).collect::<Outcome<_>>()?))
    }
}
