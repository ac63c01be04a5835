//! Views that show a part of a tensor.

use super::{Arguments, views};
use crate::graph::{Op, ValueId};
use crate::torch::machine::{Cell, Handle, Layout, Lens, Machine, Outcome, Value, require};

const MAX_PARTS: i64 = 1 << 14;

operators! {
    "slice" "self dim=0 start=None end=None step=1" => slice,
    "narrow" "self dim start length" => narrow,
    "select" "self dim index" => |m, a| select(m, a.handle("self")?, a.axis("dim", a.this()?)?, a.size("index")?),
    "split unsafe_split split_with_sizes" "self sizes:list dim=0" => split_with_sizes,
    "split unsafe_split" "self split_size dim=0" => |m, a| a.size("split_size").and_then(|each| parts(m, a, each)),
    "chunk unsafe_chunk" "self chunks dim=0" => chunk,
    "tensor_split" "self indices:list dim=0" => split_at,
    "tensor_split" "self sections:number dim=0" => sections,
    "unbind" "self dim=0" => unbind,
    "unfold" "self dim size step" => unfold,
    "diagonal" "self offset=0 dim1=0 dim2=1" => diagonal,
    "as_strided" "self size stride storage_offset=None" => as_strided,
}

/// Bounds are as in Python.
fn part(m: &Machine, x: Handle, axis: i64, [start, end]: [ValueId; 2], step: i64) -> Outcome<Handle> {
    let whole = m.read(x)?;
    let read = move |m: &Machine, x| {
        m.op(Op::Slice, [x, m.vector(&[start]), m.vector(&[end]), m.ints(&[axis]), m.ints(&[step])])
    };
    if step == 1 && m.known(start) == Some(0) && m.known(end) == Some(i64::MAX) {
        return m.view(x, m.layout(x), Lens::new(|_, x| Ok(x), |_, _, new| Ok(new)));
    }
    let write = move |m: &Machine, old, new| {
        let length = m.extent(old, axis);
        if step != 1 {
            let sources = m.op(
                Op::Slice,
                [m.iota(length), m.vector(&[start]), m.vector(&[end]), m.ints(&[0]), m.ints(&[step])],
            );
            let order = m.op(
                Op::ScatterElements,
                [m.iota(length), sources, m.add(m.iota(m.extent(new, axis)), length)],
            );
            return Ok(m.gather(m.concat([old, new], axis), axis, order));
        }
        let before = m.between(old, axis, m.int(0), start);
        let after = m.between(old, axis, m.add(m.extent(before, axis), m.extent(new, axis)), length);
        let pieces = [before, new, after]
            .into_iter()
            .filter(|&piece| piece == new || m.known_size(piece, axis) != Some(0));
        // The sum of the pieces' sizes need not look like the size that it is.
        Ok(m.reshape_to(m.concat(pieces.collect::<Vec<_>>(), axis), &m.extents(old)?))
    };
    let stays_contiguous = step == 1
        && m.layout(x) == Layout::Contiguous
        && (0..axis).all(|outer| m.known_size(whole, outer) == Some(1));
    m.view(
        x,
        if stays_contiguous { Layout::Contiguous } else { Layout::Unknown },
        Lens::new(move |m, x| Ok(read(m, x)), write),
    )
}

fn slice(m: &Machine, a: &Arguments) -> Outcome<Handle> {
    let bound = |name, default| if a.has(name) { a.size(name) } else { Ok(m.int(default)) };
    require(a.int("step")? > 0, "a step that is not positive")?;
    part(
        m,
        a.handle("self")?,
        a.axis("dim", a.this()?)?,
        [bound("start", 0)?, bound("end", i64::MAX)?],
        a.int("step")?,
    )
}

fn from_start(m: &Machine, index: ValueId, length: ValueId) -> ValueId {
    if m.is_at_least(index, 0) {
        index
    } else {
        m.choose(m.with(Op::Less, index, 0.0), m.add(index, length), index)
    }
}

fn narrow(m: &Machine, a: &Arguments) -> Outcome<Handle> {
    let axis = a.axis("dim", a.this()?)?;
    let start = from_start(m, a.size("start")?, m.extent(a.this()?, axis));
    part(m, a.handle("self")?, axis, [start, m.add(start, a.size("length")?)], 1)
}

pub fn select(m: &Machine, x: Handle, axis: i64, index: ValueId) -> Outcome<Handle> {
    let write = move |m: &Machine, old, new| {
        let length = m.extent(old, axis);
        let is_selected = m.op(Op::Equal, [m.iota(length), from_start(m, index, length)]);
        let chosen = m.choose(
            m.with_trailing_axes(is_selected, m.rank_of(old)? - axis - 1),
            m.unsqueeze(new, &[axis]),
            old,
        );
        Ok(m.reshape_to(chosen, &m.extents(old)?))
    };
    let layout = if axis == 0 && m.layout(x).is_contiguous() { m.layout(x) } else { Layout::Unknown };
    m.view(x, layout, Lens::new(move |m, x| Ok(m.gather(x, axis, index)), write))
}

/// The parts between neighbouring `borders`.
fn cut(m: &Machine, a: &Arguments, borders: &[ValueId]) -> Outcome<Value> {
    let (x, axis) = (a.handle("self")?, a.axis("dim", a.this()?)?);
    Ok(m.list(
        borders
            .windows(2)
            .map(|pair| part(m, x, axis, [pair[0], pair[1]], 1).map(Value::Tensor))
            .collect::<Outcome<_>>()?,
    ))
}

fn split_with_sizes(m: &Machine, a: &Arguments) -> Outcome<Value> {
    let mut borders = vec![m.int(0)];
    a.sizes("sizes")?.into_iter().for_each(|size| borders.push(m.add(borders[borders.len() - 1], size)));
    cut(m, a, &borders)
}

fn split_at(m: &Machine, a: &Arguments) -> Outcome<Value> {
    cut(m, a, &[&[m.int(0)], &a.sizes("indices")?[..], &[m.int(i64::MAX)]].concat())
}

/// The first parts are one longer than the others, where the length does not divide.
fn sections(m: &Machine, a: &Arguments) -> Outcome<Value> {
    let (length, count) = (length(m, a)?, a.int("sections")?);
    require((1..=MAX_PARTS).contains(&count), "this many parts")?;
    let (each, rest) = (m.div(length, m.int(count)), m.op(Op::Mod, [length, m.int(count)]));
    let border = |index| m.add(m.mul(each, m.int(index)), m.op(Op::Min, [rest, m.int(index)]));
    cut(m, a, &(0..=count).map(border).collect::<Vec<_>>())
}

fn length(m: &Machine, a: &Arguments) -> Outcome<ValueId> {
    Ok(m.extent(a.this()?, a.axis("dim", a.this()?)?))
}

/// How many parts of this size there are, if that is the same on every run.
fn count_of(m: &Machine, length: ValueId, each: ValueId) -> Option<i64> {
    if m.known(length) == Some(0) {
        return Some(1);
    }
    let exact = m.known(m.div(length, each)).filter(|_| m.known(m.op(Op::Mod, [length, each])) == Some(0));
    exact.or_else(|| m.known(m.ceil_div(length, each)))
}

fn equal_parts(m: &Machine, a: &Arguments, each: ValueId, count: i64) -> Outcome<Value> {
    require((1..=MAX_PARTS).contains(&count), "this many parts")?;
    cut(m, a, &(0..=count).map(|index| m.mul(each, m.int(index))).collect::<Vec<_>>())
}

fn parts(m: &Machine, a: &Arguments, each: ValueId) -> Outcome<Value> {
    const MAX_POSSIBLE_PARTS: i128 = 256;
    let length = length(m, a)?;
    if let Some(count) = count_of(m, length, each) {
        return equal_parts(m, a, each, count);
    }
    let most = m.fact(m.ceil_div(length, each)).range.hi.value;
    require(most <= MAX_POSSIBLE_PARTS, "a number of parts that varies with a size; pin it in the profile")?;
    Ok(Value::List(m.allocate(Cell::Chunks(m.items(&equal_parts(m, a, each, most as i64)?)?))))
}

/// Lengths below the square of the count may give fewer parts.
fn chunk(m: &Machine, a: &Arguments) -> Outcome<Value> {
    let (length, asked) = (length(m, a)?, a.int("chunks")?);
    require((1..=MAX_PARTS).contains(&asked), "this many parts")?;
    let each = m.ceil_div(length, m.int(asked));
    if let Some(count) = count_of(m, length, each).filter(|_| m.known(length) != Some(0)) {
        return equal_parts(m, a, each, count);
    }
    let (range, count) = (m.fact(length).range, asked as u64);
    let mut doubtful = range.lo.value.max(1) as u64..=range.hi.value.min((count * count).into()) as u64;
    let all = equal_parts(m, a, each, asked)?;
    if doubtful.all(|length| length.div_ceil(length.div_ceil(count)) == count) {
        return Ok(all);
    }
    Ok(Value::List(m.allocate(Cell::Chunks(m.items(&all)?))))
}

fn unbind(m: &Machine, a: &Arguments) -> Outcome<Value> {
    let (x, value) = (a.handle("self")?, a.this()?);
    let axis = a.axis("dim", value)?;
    match m.known_size(value, axis).filter(|&count| count <= MAX_PARTS) {
        Some(count) => Ok(m.list(
            (0..count)
                .map(|index| select(m, x, axis, m.int(index)).map(Value::Tensor))
                .collect::<Outcome<_>>()?,
        )),
        None => {
            let order = [axis].into_iter().chain((0..m.rank_of(value)?).filter(|&other| other != axis));
            Ok(Value::List(m.allocate(Cell::Rows(views::permute(m, x, order.collect())?))))
        }
    }
}

/// A view that any rearrangement gives. The same one of the elements' positions says where a write goes.
fn rearranged(
    m: &Machine,
    x: Handle,
    is_writable: bool,
    read: impl Fn(&Machine, ValueId) -> Outcome<ValueId> + Clone + 'static,
) -> Outcome<Handle> {
    let positions_of = read.clone();
    let write = move |m: &Machine, old, new| {
        require(is_writable, "a write to a view that may show an element twice")?;
        let (sizes, flat) = (m.extents(old)?, |x| m.reshape(x, &[-1]));
        let positions = positions_of(m, m.reshape_to(m.iota(m.product(&sizes)), &sizes))?;
        Ok(m.reshape_to(m.op(Op::ScatterElements, [flat(old), flat(positions), flat(new)]), &sizes))
    };
    m.view(x, Layout::Unknown, Lens::new(read, write))
}

fn unfold(m: &Machine, a: &Arguments) -> Outcome<Handle> {
    let (axis, size, step) = (a.axis("dim", a.this()?)?, a.size("size")?, a.size("step")?);
    require(m.rank_of(a.this()?)? > 0, "a tensor without dimensions")?;
    // A write to windows that overlap depends on the order in which PyTorch visits them.
    rearranged(m, a.handle("self")?, m.is_at_least(m.sub(step, size), 0), move |m, x| {
        let starts = m.op(Op::Range, [m.int(0), m.with(Op::Add, m.sub(m.extent(x, axis), size), 1.0), step]);
        let order: Vec<_> =
            (0..=m.rank_of(x)?).filter(|&other| other != axis + 1).chain([axis + 1]).collect();
        Ok(m.transpose(m.gather(x, axis, m.add(m.unsqueeze(starts, &[1]), m.iota(size))), &order))
    })
}

fn diagonal(m: &Machine, a: &Arguments) -> Outcome<Handle> {
    let (offset, rows, columns) = (a.int("offset")?, a.axis("dim1", a.this()?)?, a.axis("dim2", a.this()?)?);
    rearranged(m, a.handle("self")?, true, move |m, x| {
        let (first, rank) = ([offset.saturating_neg().max(0), offset.max(0)], m.rank_of(x)?);
        let left = [0, 1].map(|side| m.sub(m.extent(x, [rows, columns][side]), m.int(first[side])));
        let positions = m.add(m.unsqueeze(m.iota(m.op(Op::Min, left)), &[1]), m.ints(&first));
        let order: Vec<_> = [rows, columns]
            .into_iter()
            .chain((0..rank).filter(|axis| ![rows, columns].contains(axis)))
            .collect();
        Ok(m.transpose(
            m.op(Op::GatherND, [m.transpose(x, &order), positions]),
            &(1..rank - 1).chain([0]).collect::<Vec<_>>(),
        ))
    })
}

/// Strides count in the storage, so the tensor must be all of one, in order.
fn as_strided(m: &Machine, a: &Arguments) -> Outcome<Handle> {
    let x = a.handle("self")?;
    require(
        m.layout(x) == Layout::Contiguous
            && matches!(&*m.cell(x), Cell::Memory(memory) if memory.suspects.is_empty()),
        "a tensor that is a view",
    )?;
    let start = if a.has("storage_offset") { a.size("storage_offset")? } else { m.int(0) };
    let step = |positions, (size, stride)| m.add(m.unsqueeze(positions, &[-1]), m.mul(m.iota(size), stride));
    let positions = a.sizes("size")?.into_iter().zip(a.sizes("stride")?).fold(start, step);
    rearranged(m, x, cannot_overlap(a), move |m, x| Ok(m.gather(m.reshape(x, &[-1]), 0, positions)))
}

/// Whether each stride steps over all that the smaller ones reach.
fn cannot_overlap(a: &Arguments) -> bool {
    let (Ok(sizes), Ok(strides)) = (a.ints("size"), a.ints("stride")) else { return false };
    let mut axes: Vec<_> = strides.into_iter().zip(sizes).filter(|(_, size)| *size > 1).collect();
    axes.sort_unstable();
    let step = |reach: i64, (stride, size): (i64, i64)| {
        reach.checked_add(stride.checked_mul(size - 1)?).filter(|_| stride > reach)
    };
    axes.into_iter().try_fold(0, step).is_some()
}
