//! ONNX's integer operators on scalars and vectors, which wrap around as they do on hardware.

use std::collections::HashMap;

use crate::graph::{DType, Model, Node, Op, ValueId};

#[derive(Default)]
pub struct Run {
    pub values: HashMap<ValueId, Vec<i128>>,
    types: HashMap<ValueId, DType>,
}

/// `int64` is the type in which INT64 tensors are really held. `None` if a node divides by zero.
pub fn interpret(model: &Model, inputs: &[Vec<i128>], int64: DType) -> Option<Run> {
    let mut run = Run::default();
    for ((id, input), elements) in model.inputs().zip(inputs) {
        run.define(id, input.declared.as_ref()?.dtype()?, elements.clone(), int64);
    }
    for (id, tensor) in model.constants() {
        run.define(id, tensor.dtype(), tensor.ints()?.collect(), int64);
    }
    for node in &model.graph.nodes {
        let (dtype, elements) = (run.dtype(node), run.compute(node)?);
        run.define(node.output(0)?, dtype, elements, int64);
    }
    Some(run)
}

impl Run {
    fn define(&mut self, id: ValueId, dtype: DType, elements: Vec<i128>, int64: DType) {
        let wrap = |value: i128| match if dtype == DType::I64 { int64 } else { dtype } {
            DType::I32 => (value as i32).into(),
            _ => (value as i64).into(),
        };
        self.values.insert(id, elements.into_iter().map(wrap).collect());
        self.types.insert(id, dtype);
    }

    /// Also holds the node to ONNX's type constraints.
    fn dtype(&self, node: &Node) -> DType {
        let types: Vec<_> = node.operands().map(|id| self.types[&id]).collect();
        let (alike, int64s) = match node.op {
            Op::Where => (&types[1..], &[][..]),
            Op::CumSum | Op::Gather | Op::Slice => (&types[..1], &[][..]),
            Op::Expand | Op::Squeeze => types.split_at(1),
            _ => (&types[..], &[][..]),
        };
        assert!(alike.iter().all(|dtype| *dtype == alike[0]), "{} mixes {types:?}", node.op);
        assert!(int64s.iter().all(|dtype| *dtype == DType::I64), "{} is given {types:?}", node.op);
        match node.op {
            Op::ArgMax | Op::Shape | Op::Size => DType::I64,
            Op::Equal | Op::Less => DType::Bool,
            Op::Cast => DType::from_code(node.int("to").unwrap()).unwrap(),
            _ => alike[0],
        }
    }

    fn compute(&self, node: &Node) -> Option<Vec<i128>> {
        let operand = |index| &self.values[&node.input(index).unwrap()];
        let scalar = |index| node.input(index).map(|id| self.values[&id][0]);
        let x = operand(0);
        let length = node.operands().map(|id| self.values[&id].len()).max().unwrap();
        let at = |index, position: usize| operand(index)[position % operand(index).len()];
        let zip =
            |f: &dyn Fn(i128, i128) -> Option<i128>| (0..length).map(|i| f(at(0, i), at(1, i))).collect();
        Some(match node.op {
            Op::Add => return zip(&|a, b| Some(a + b)),
            Op::Sub => return zip(&|a, b| Some(a - b)),
            Op::Mul => return zip(&|a, b| Some(a * b)),
            Op::Div => return zip(&i128::checked_div),
            Op::Mod if node.flag("fmod") => return zip(&i128::checked_rem),
            Op::Mod => return zip(&|a, b| Some((a.checked_rem(b)? + b) % b)),
            Op::Min => return zip(&|a, b| Some(a.min(b))),
            Op::Max => return zip(&|a, b| Some(a.max(b))),
            Op::Less => return zip(&|a, b| Some((a < b).into())),
            Op::Equal => return zip(&|a, b| Some((a == b).into())),
            Op::Where => (0..length).map(|i| at(if at(0, i) == 1 { 1 } else { 2 }, i)).collect(),
            Op::Neg => x.iter().map(|value| -value).collect(),
            Op::Abs => x.iter().map(|value| value.abs()).collect(),
            Op::Clip => x.iter().map(|&value| value.min(scalar(2).unwrap_or(value))).collect(),
            Op::Cast | Op::Identity | Op::Squeeze => x.clone(),
            Op::CumSum => (0..x.len()).map(|end| x[..=end].iter().sum()).collect(),
            Op::ReduceSum => vec![x.iter().sum()],
            Op::ReduceMax => vec![*x.iter().max()?],
            Op::ArgMax => vec![x.iter().position(|value| Some(value) == x.iter().max())? as i128],
            Op::Shape | Op::Size => vec![x.len() as i128],
            Op::Gather => vec![x[scalar(1)?.rem_euclid(x.len() as i128) as usize]],
            Op::Expand => (0..x.len().max(scalar(1)? as usize)).map(|i| at(0, i)).collect(),
            Op::Range => (x[0]..scalar(1)?).step_by(scalar(2)? as usize).collect(),
            Op::Concat => node.operands().flat_map(|id| self.values[&id].clone()).collect(),
            Op::Slice => {
                let [start, end] =
                    [scalar(1)?, scalar(2)?].map(|i| if i < 0 { i + x.len() as i128 } else { i });
                let indexed = (0..x.len()).map(|i| (i as i128, x[i]));
                match scalar(4) {
                    Some(-1) => {
                        indexed.rev().filter(|(i, _)| end < *i && *i <= start).map(|(_, v)| v).collect()
                    }
                    _ => indexed.filter(|(i, _)| (start..end).contains(i)).map(|(_, v)| v).collect(),
                }
            }
            other => panic!("the interpreter has no {other}"),
        })
    }
}
