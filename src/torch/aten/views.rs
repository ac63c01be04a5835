//! Views that show all of a tensor in another shape or order, and the questions about shapes.

use super::Arguments;
use super::arguments::resolve_axis;
use crate::graph::{Op, ValueId};
use crate::torch::machine::{Halt, Handle, Layout, Lens, Machine, Outcome, Value, require, unsupported};

operators! {
    "size shape" "self" => |m, a| Ok(m.list(m.extents(a.this()?)?.into_iter().map(|size| m.number_in(size)).collect::<Outcome<_>>()?)),
    "size" "self dim" => |m, a| a.this().and_then(|x| m.number_in(m.extent(x, a.axis("dim", x)?))),
    "len" "self" => |m, a| m.number_in(m.extent(a.this()?, 0)),
    "dim" "self" => |m, a| Ok(Value::Int(m.rank_of(m.peek(a.handle("self")?))?)),
    "numel" "self" => |m, a| m.number_in(m.product(&m.extents(a.this()?)?)),
    "_shape_as_tensor" "self" => |m, a| Ok(m.op(Op::Shape, [a.this()?])),
    "view _unsafe_view" "self size:list" => |m, a| reshape(m, a.handle("self")?, a.sizes("size")?),
    "view_as" "self other" => |m, a| reshape(m, a.handle("self")?, m.extents(a.tensor("other")?)?),
    "reshape" "self shape" => |m, a| reshape_or_copy(m, a, a.sizes("shape")?),
    "reshape_as" "self other" => |m, a| reshape_or_copy(m, a, m.extents(a.tensor("other")?)?),
    "flatten ravel" "self start_dim=0 end_dim=-1" => flatten,
    "unflatten" "self dim sizes" => unflatten,
    "squeeze" "self dim=None" => squeeze,
    "unsqueeze" "self dim" => unsqueeze,
    "atleast_1d atleast_2d atleast_3d" "self" => at_least,
    "permute" "self dims" => |m, a| permute(m, a.handle("self")?, a.axes("dims", a.this()?)?),
    "transpose" "self dim0 dim1" => |m, a| swap(m, a, a.int("dim0")?, a.int("dim1")?),
    "t numpy_T" "self" => |m, a| permute(m, a.handle("self")?, (0..m.rank_of(a.this()?)?).rev().collect()),
    "mT" "self" => |m, a| swap(m, a, -2, -1),
    "movedim" "self source destination" => move_axes,
    "expand broadcast_to" "self size * implicit=False" => |m, a| expand(m, a.handle("self")?, a.sizes("size")?),
    "expand_as" "self other" => |m, a| expand(m, a.handle("self")?, m.extents(a.tensor("other")?)?),
}

fn same_elements(
    m: &Machine,
    x: Handle,
    read: impl Fn(&Machine, ValueId) -> ValueId + 'static,
) -> Outcome<Handle> {
    m.view(
        x,
        m.layout(x),
        Lens::new(move |m, x| Ok(read(m, x)), |m, old, new| Ok(m.reshape_to(new, &m.extents(old)?))),
    )
}

pub fn reshape(m: &Machine, x: Handle, sizes: Vec<ValueId>) -> Outcome<Handle> {
    same_elements(m, x, move |m, x| m.reshape_to(x, &sizes))
}

/// PyTorch copies if the strides allow no view.
fn reshape_or_copy(m: &Machine, a: &Arguments, sizes: Vec<ValueId>) -> Outcome<Value> {
    let x = a.handle("self")?;
    if m.layout(x).is_contiguous() {
        return reshape(m, x, sizes).map(Value::Tensor);
    }
    Ok(m.possible_alias(m.reshape_to(m.read(x)?, &sizes), Layout::Unknown, x))
}

fn flatten(m: &Machine, a: &Arguments) -> Outcome<Value> {
    let x = a.this()?;
    let (mut sizes, first, last) =
        (m.extents(x)?, a.axis("start_dim", x)? as usize, a.axis("end_dim", x)? as usize);
    match sizes.get(first..=last) {
        Some([_]) => return Ok(a.value("self").clone()),
        Some(merged) => drop(sizes.splice(first..=last, [m.product(merged)])),
        None => sizes = vec![m.int(-1)],
    }
    reshape_or_copy(m, a, sizes)
}

fn unflatten(m: &Machine, a: &Arguments) -> Outcome<Handle> {
    let x = a.this()?;
    let (mut sizes, axis) = (m.extents(x)?, a.axis("dim", x)? as usize);
    require(!sizes.is_empty(), "a tensor without dimensions")?;
    // A size of -1 follows from this axis alone, even if another is empty.
    let (parts, is_rest) = (a.sizes("sizes")?, |size| m.known(size) == Some(-1));
    let rest = m.div(
        sizes[axis],
        m.product(&parts.iter().copied().filter(|&size| !is_rest(size)).collect::<Vec<_>>()),
    );
    sizes.splice(axis..=axis, parts.into_iter().map(|size| if is_rest(size) { rest } else { size }));
    reshape(m, a.handle("self")?, sizes)
}

/// An axis of another size stays, so the rank must not depend on the profile's sizes.
fn squeeze(m: &Machine, a: &Arguments) -> Outcome<Handle> {
    let x = a.this()?;
    let (shape, asked) = (m.fact(x).shape.clone().unwrap_or_default(), a.axes("dim", x)?);
    let mut axes = vec![];
    for (axis, size) in (0..).zip(&shape).filter(|(axis, _)| !a.has("dim") || asked.contains(axis)) {
        match size.known() {
            Some(1) => axes.push(axis),
            None if size.range().contains(1) => {
                return unsupported(format!(
                    "an axis {axis} that is 1 for some inputs only; pin its size, or keep it above 1"
                ));
            }
            _ => {}
        }
    }
    same_elements(m, a.handle("self")?, move |m, x| m.squeeze(x, &axes))
}

fn unsqueeze(m: &Machine, a: &Arguments) -> Outcome<Handle> {
    let axis = resolve_axis(a.int("dim")?, m.rank_of(a.this()?)? + 1)?;
    same_elements(m, a.handle("self")?, move |m, x| m.unsqueeze(x, &[axis]))
}

fn at_least(m: &Machine, a: &Arguments) -> Outcome<Handle> {
    let (x, one) = (a.handle("self")?, m.int(1));
    let sizes = match (super::pools::spatial_axes(a), &m.extents(a.this()?)?[..]) {
        (rank, []) => vec![one; rank as usize],
        (2, &[length]) => vec![one, length],
        (3, &[length]) => vec![one, length, one],
        (3, &[rows, columns]) => vec![rows, columns, one],
        _ => return Ok(x),
    };
    reshape(m, x, sizes)
}

pub fn permute(m: &Machine, x: Handle, order: Vec<i64>) -> Outcome<Handle> {
    let value = m.read(x)?;
    if order.len() as i64 != m.rank_of(value)? || !(0..order.len() as i64).all(|axis| order.contains(&axis)) {
        return Err(Halt::Raised(format!("{order:?} does not permute the dimensions")));
    }
    // Axes of size 1 have no say in whether a tensor is contiguous.
    let stay_in_order = |counts: &dyn Fn(i64) -> bool| order.iter().filter(|&&axis| counts(axis)).is_sorted();
    let layout =
        match m.layout(x) {
            layout if order.is_sorted() => layout,
            Layout::Unknown => Layout::Unknown,
            layout if stay_in_order(&|axis| m.known_size(value, axis) != Some(1)) => {
                if layout.is_contiguous() { Layout::Reordered } else { layout }
            }
            layout
                if layout.is_contiguous()
                    && !stay_in_order(&|axis| m.is_at_least(m.extent(value, axis), 2)) =>
            {
                Layout::Strided
            }
            _ => Layout::Unknown,
        };
    let (back, is_idle) = (order.clone(), order.is_sorted());
    let read = move |m: &Machine, x| Ok(if is_idle { x } else { m.transpose(x, &order) });
    m.view(
        x,
        layout,
        Lens::new(read, move |m, _, new| Ok(if is_idle { new } else { m.untranspose(new, &back) })),
    )
}

fn swap(m: &Machine, a: &Arguments, first: i64, second: i64) -> Outcome<Handle> {
    let rank = m.rank_of(a.this()?)?;
    let (first, second) = (resolve_axis(first, rank)?, resolve_axis(second, rank)?);
    let other = |axis| {
        if axis == first {
            second
        } else if axis == second {
            first
        } else {
            axis
        }
    };
    permute(m, a.handle("self")?, (0..rank).map(other).collect())
}

fn move_axes(m: &Machine, a: &Arguments) -> Outcome<Handle> {
    let x = a.this()?;
    let (sources, destinations, rank) = (a.axes("source", x)?, a.axes("destination", x)?, m.rank_of(x)?);
    let mut others = (0..rank).filter(|axis| !sources.contains(axis));
    let moved_to =
        |place| destinations.iter().zip(&sources).find(|(to, _)| **to == place).map(|(_, &from)| from);
    permute(
        m,
        a.handle("self")?,
        (0..rank).filter_map(|place| moved_to(place).or_else(|| others.next())).collect(),
    )
}

pub fn expand(m: &Machine, x: Handle, sizes: Vec<ValueId>) -> Outcome<Handle> {
    let shape = m.vector(
        &sizes
            .into_iter()
            .map(|size| if m.known(size) == Some(-1) { m.int(1) } else { size })
            .collect::<Vec<_>>(),
    );
    let write = |m: &Machine, old, new| {
        let count = |x| m.fact(x).shape.as_ref().map(crate::analysis::Dim::product);
        require(count(old) == count(new), "a write to an expanded tensor")?;
        Ok(m.reshape_to(new, &m.extents(old)?))
    };
    m.view(x, Layout::Unknown, Lens::new(move |m, x| Ok(m.op(Op::Expand, [x, shape])), write))
}
