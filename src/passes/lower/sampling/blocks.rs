//! DepthToSpace and SpaceToDepth, as the Transposes by which the standard defines them.

use super::Math;
use crate::graph::{Node, Op, ValueId};
use crate::operators::MAX_WINDOW;

pub fn as_transpose(m: &Math, node: &Node) -> Option<ValueId> {
    let x = node.input(0)?;
    let [batch, channels, height, width] = m.extents(x)?[..] else { return None };
    let side = m.int(node.int("blocksize").filter(|side| (1..=MAX_WINDOW).contains(side))?);
    let area = m.mul(side, side);
    let (split, order, joined) = match (node.op, node.string("mode")?) {
        (Op::DepthToSpace, mode @ ("CRD" | "DCR")) => {
            let depth = m.div(channels, area);
            let joined = [batch, depth, m.mul(height, side), m.mul(width, side)];
            match mode {
                "CRD" => ([batch, depth, side, side, height, width], [0, 1, 4, 2, 5, 3], joined),
                _ => ([batch, side, side, depth, height, width], [0, 3, 4, 1, 5, 2], joined),
            }
        }
        (_, mode @ ("CRD" | "DCR")) => {
            let (rows, columns) = (m.div(height, side), m.div(width, side));
            let order = if mode == "CRD" { [0, 1, 3, 5, 2, 4] } else { [0, 3, 5, 1, 2, 4] };
            (
                [batch, channels, rows, side, columns, side],
                order,
                [batch, m.mul(channels, area), rows, columns],
            )
        }
        _ => return None,
    };
    Some(m.reshape_to(m.transpose(m.reshape_to(x, &split), &order), &joined))
}
