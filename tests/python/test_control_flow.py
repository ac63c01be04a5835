"""Holds the rewrites of loops, sequences, Scans and recurrent layers against ONNX Runtime."""

import numpy as np
import pytest

from trials import all_nodes, written

TARGETS = ("tensorrt-8.5", "tensorrt-rtx")
INPUT = "float[t, n, 4] x"
SIZES = {"t": (2, 5, 8), "n": (1, 2, 3)}
PRELUDE = """
    shape = Shape(x)  steps = Gather(shape, `0`)  first = Gather(x, `0`)
    empty = SequenceEmpty()  one = SequenceConstruct(first)
"""
ROW = "row = Gather(x, i)"


def collecting(count: str, initial: str, body: str) -> str:
    """A Loop whose body makes `longer` of `list`, and its items joined in three ways."""
    return f"""
        all = Loop({count}, `True`, {initial}) <body = g (int64 i, bool go, seq(float) list)
            => (bool again, seq(float) longer) {{ {body}  again = Identity(go) }}>
        y0 = ConcatFromSequence<axis = -1, new_axis = 1>(all)
        y1 = ConcatFromSequence<axis = 0>(all)
        y2 = SequenceAt(all, `-1`)
    """


def branches(then: str, otherwise: str) -> str:
    return f"""<then_branch = g () => (seq(float) yes) {{ yes = {then} }},
        else_branch = g () => (seq(float) no) {{ no = {otherwise} }}>"""


def counting(start: int, step: int, limit: int, condition: str) -> str:
    return f"""
        begins = {condition}
        y0, stack = Loop(`{limit}`, begins, `{start}`) <body = g (int64 i, bool go, int64 at)
            => (bool again, int64 next, float[?, 4] row) {{
            row = Gather(x, at)  next = Add(at, `{step}`)  again = Less(next, steps) }}>
        y1 = Neg(stack)
    """


def window(length: int) -> str:
    return f"""start = Unsqueeze(i, `[0]`)  end = Add(start, `[{length}]`)
        part = Slice(x, start, end, `[0]`)  longer = SequenceInsert(list, part)"""


TWICE = f"{ROW}  minus = Neg(row)  half = SequenceInsert(list, row)  longer = SequenceInsert(half, minus)"
RUNNING_SUM = f"{ROW}  last = SequenceAt(list, `-1`)  sum = Add(last, row)  longer = SequenceInsert(list, sum)"
CHOICE = branches("SequenceInsert(list, row)", "SequenceInsert(list, first)")
FORMS = {
    "append": collecting("steps", "empty", f"{ROW}  longer = SequenceInsert(list, row)"),
    "append twice": collecting("steps", "one", TWICE),
    "append in branches": collecting("steps", "empty", f"{ROW}  early = Less(i, `2`)  longer = If(early) {CHOICE}"),
    "read the last": collecting("steps", "one", RUNNING_SUM),
    "read the last, unrolled": collecting("`2`", "one", RUNNING_SUM),
    "prepend": collecting("steps", "empty", f"{ROW}  longer = SequenceInsert(list, row, `0`)"),
    "prepend, unrolled": collecting("`2`", "one", f"{ROW}  longer = SequenceInsert(list, row, `0`)"),
    "windows of 1": collecting("steps", "empty", window(1)),
    "windows of 2": "count = Sub(steps, `1`)" + collecting("count", "empty", window(2)),
    "windows of a range": """
        rest = Sub(steps, `1`)  real = Cast<to = 1>(rest)  whole = Ceil(real)  count = Cast<to = 7>(whole)
    """
    + collecting("count", "empty", window(2)),
    "while": counting(0, 1, 2**63 - 1, "Less(`0`, steps)"),
    "while in strides": counting(1, 3, 2**63 - 1, "Less(`1`, steps)"),
    "while with a limit": counting(1, 1, 3, "Identity(`True`)"),
    "unbind": """
        rows = SplitToSequence<keepdims = 0>(x, `1`)  y0 = SequenceAt(rows, `1`)  y1 = SequenceLength(rows)
        columns = SplitToSequence<axis = -1, keepdims = 0>(x, `1`)  y2 = SequenceAt(columns, `1`)
        kept = SplitToSequence(x, `1`)  y3 = SequenceAt(kept, `-1`)
    """,
    "chunks": """
        chunks = SplitToSequence<axis = -3>(x, `3`)
        y0 = SequenceAt(chunks, `0`)  y1 = SequenceAt(chunks, `-1`)  y2 = SequenceLength(chunks)
    """,
    "computed sizes": """
        rest = Sub(steps, `[1]`)  sizes = Concat<axis = 0>(`[1]`, rest)  parts = SplitToSequence(x, sizes)
        y0 = SequenceAt(parts, `0`)  y1 = SequenceAt(parts, `1`)
    """,
    "lists in branches": f"""
        minus = Neg(x)  long = Greater(steps, `4`)
        pair = If(long) {branches("SequenceConstruct(x, minus)", "SequenceConstruct(minus, minus)")}
        y = ConcatFromSequence<axis = 1>(pair)
    """,
    "growing tensor": f"""
        y = Loop(steps, `True`, first) <body = g (int64 i, bool go, float[?, ?] so_far)
            => (bool again, float[?, ?] wider) {{ {ROW}
            wider = Concat<axis = -1>(so_far, row)  again = Identity(go) }}>
    """,
    "scan": """
        y = Scan(x) <num_scan_inputs = 1, scan_input_axes = [-1], scan_output_axes = [-2], scan_input_directions = [1],
            body = g (float[?, ?] item) => (float[?, ?] result) { result = Tanh(item) }>
    """,
}


def check(kiln: str, target: str, nodes: str) -> set[str]:
    """The operators that are left."""
    [result] = written(17, INPUT, PRELUDE + nodes, **SIZES).check(kiln, target)
    return {node.op_type for node in all_nodes(result.graph.node)}


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("form", FORMS)
def test_loops_and_sequences(kiln: str, target: str, form: str) -> None:
    assert not any("Sequence" in operator for operator in check(kiln, target, FORMS[form]))


def test_branches_of_two_lengths_give_vectors(kiln: str) -> None:
    nodes = """
        long = Greater(steps, `4`)
        y = If(long) <then_branch = g () => (float[?, ?, 4] yes) { yes = Concat<axis = 0>(x, x) },
            else_branch = g () => (float[?, ?, 4] no) { no = Neg(x) }>
    """
    assert "Reshape" in check(kiln, "tensorrt-rtx", nodes)


def test_a_growing_slice_is_unrolled(kiln: str) -> None:
    nodes = """
        y = Loop(`2`, `True`) <body = g (int64 i, bool go) => (bool again, float[1, ?, 4] mean) {
            end = Add(i, `[1]`)  part = Slice(x, `[0]`, end, `[0]`)
            mean = ReduceMean<axes = [0]>(part)  again = Identity(go) }>
    """
    assert "Loop" not in check(kiln, "tensorrt-rtx", nodes)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(
    ("operator", "gates", "attributes"),
    [
        ("LSTM", 4, "input_forget = 1"),
        ("GRU", 3, 'activations = ["Sigmoid", "Tanh", "Sigmoid", "Relu"]'),
        ("RNN", 1, 'activations = ["Tanh", "Relu"]'),
    ],
)
def test_recurrent_layers(kiln: str, target: str, operator: str, gates: int, attributes: str) -> None:
    generator = np.random.default_rng(0)
    shapes = [(2, 2 * gates, 4), (2, 2 * gates, 2), (2, 4 * gates)]
    weights = ", ".join(f"`{generator.standard_normal(shape).tolist()}`" for shape in shapes)
    nodes = f'y0, y1 = {operator}<hidden_size = 2, direction = "bidirectional", {attributes}>(x, {weights})'
    assert operator in check(kiln, target, nodes)
