"""Seeded random graphs with dynamic sizes, at any opset from 7 to 23.

A graph is a series of steps, each of which makes one float tensor from another. ONNX Runtime runs every
node at min, opt and max as it is added. So a step need not know all the rules of its operators: if it
writes what its opset lacks, or what the sizes do not allow, it is dropped and another is tried.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import count
from random import Random
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from cases import POINTS, session
from trials import Trial, all_nodes, inputs_at, model_of, port_like

OPSETS = range(7, 24)
BOUNDS = [(0, 1, 3), (0, 2, 4), (1, 1, 2), (1, 2, 5), (1, 3, 4), (2, 4, 6)]
TO_THE_END = 2**63 - 1
MAX_RANK = 5
MAX_ELEMENTS = 2000
MAX_MAGNITUDE = 1e4
MAX_NESTING = 2


class Dropped(Exception):
    """The step does not suit its operand or the opset."""


def require(condition: object) -> None:
    if not condition:
        raise Dropped


@dataclass
class Value:
    name: str
    samples: list[np.ndarray]
    """At min, opt and max."""

    @property
    def rank(self) -> int:
        return self.samples[0].ndim

    @property
    def may_be_empty(self) -> bool:
        return any(sample.size == 0 for sample in self.samples)

    def sizes(self, axis: int) -> list[int]:
        return [sample.shape[axis] for sample in self.samples]

    def port(self) -> onnx.ValueInfoProto:
        return port_like(self.name, self.samples[0])


@dataclass
class Graph:
    """The main graph or a subgraph. The fields up to `constants` are shared by all of a model's graphs."""

    random: Random
    opset: int
    numbers: Iterator[int] = field(default_factory=count)
    values: dict[str, Value] = field(default_factory=dict)
    constants: dict[str, TensorProto] = field(default_factory=dict)
    nodes: list[onnx.NodeProto] = field(default_factory=list)
    tensors: list[Value] = field(default_factory=list)
    """The floats in scope, which steps choose their operands from."""
    nesting: int = 0

    def pick(self, *choices: Any) -> Any:
        return self.random.choice(choices)

    def axes(self, x: Value, most: int = MAX_RANK) -> list[int]:
        """Distinct axes, which from opset 11 may count from the end."""
        require(x.rank)
        axes = self.random.sample(range(x.rank), self.random.randint(1, min(most, x.rank)))
        return [axis - self.pick(0, x.rank) if self.opset >= 11 else axis for axis in axes]

    def axis(self, x: Value) -> int:
        return self.axes(x, most=1)[0]

    def value(self, samples: Sequence[np.ndarray]) -> Value:
        value = Value(f"v{next(self.numbers)}", list(samples))
        self.values[value.name] = value
        return value

    def operand(self, operand: Any) -> str:
        """Anything but a Value becomes a constant, and `None` leaves the operand out."""
        if operand is None or isinstance(operand, Value):
            return operand.name if operand else ""
        array, name = np.asarray(operand), f"c{next(self.numbers)}"
        self.constants[name] = numpy_helper.from_array(array.astype("f4") if array.dtype == "f8" else array, name)
        return name

    def add(self, operator: str, *operands: Any, **attributes: Any) -> Value:
        return self.add_many(1, operator, *operands, **attributes)[0]

    def add_many(self, results: int, operator: str, *operands: Any, **attributes: Any) -> list[Value]:
        """An attribute of `None` is left out."""
        inputs = list(map(self.operand, operands))
        while not inputs[-1]:
            inputs.pop()
        values = [self.value([]) for _ in range(results)]
        node = helper.make_node(operator, inputs, [value.name for value in values], **attributes)
        for value, samples in zip(values, self.run(node), strict=True):
            require(len({sample.ndim for sample in samples}) == 1 and samples[0].ndim <= MAX_RANK)
            require(all(sample.size <= MAX_ELEMENTS and (np.abs(sample) < MAX_MAGNITUDE).all() for sample in samples))
            value.samples += samples
        self.nodes.append(node)
        return values

    def add_with_lists(self, since: int, operator: str, x: Value, **lists: Any) -> Value:
        """For settings that were attributes, and became operands in that order at opset `since`."""
        return self.add(operator, x, *lists.values()) if self.opset >= since else self.add(operator, x, **lists)

    def run(self, node: onnx.NodeProto) -> list[tuple[np.ndarray, ...]]:
        """The samples of each result."""
        inputs = [self.values[name] for name in names_read_by([node]) if name in self.values]
        outputs = [onnx.ValueInfoProto(name=name) for name in node.output]
        model = self.model([node], [value.port() for value in inputs], outputs)
        feeds = [{value.name: value.samples[point] for value in inputs} for point in range(len(POINTS))]
        try:
            runner = session(model.SerializeToString())
            return list(zip(*(runner.run(None, feed) for feed in feeds), strict=True))
        except Exception as error:  # ONNX Runtime's errors have no other base.
            raise Dropped from error

    def model(self, nodes: list, inputs: list, outputs: list) -> onnx.ModelProto:
        constants = [self.constants[name] for name in names_read_by(nodes) if name in self.constants]
        return model_of(helper.make_graph(nodes, "random", inputs, outputs, constants), self.opset)

    def grow(self, x: Value) -> Value:
        """Takes one step from `x`."""
        while True:
            length = len(self.nodes)
            try:
                self.tensors.append(self.pick(*STEPS)(self, x))
                return self.tensors[-1]
            except Dropped:
                del self.nodes[length:]

    def subgraph(self) -> "Graph":
        require(self.nesting < MAX_NESTING)
        return replace(self, nodes=[], tensors=list(self.tensors), nesting=self.nesting + 1)

    def as_attribute(self, inputs: list[Value], outputs: list[Value]) -> onnx.GraphProto:
        ports = [[value.port() for value in values] for values in (inputs, outputs)]
        return helper.make_graph(self.nodes, f"g{next(self.numbers)}", *ports)


def names_read_by(nodes: list[onnx.NodeProto]) -> list[str]:
    """Those that come from outside."""
    nodes = list(all_nodes(nodes))
    defined = {name for node in nodes for name in node.output}
    defined |= {port.name for node in nodes for attribute in node.attribute for port in attribute.g.input}
    return sorted({name for node in nodes for name in node.input} - defined)


# Sizes and conditions.


def size_of(g: Graph, x: Value, axis: int) -> Value:
    """A vector of one INT64, in each way that exporters write it."""
    axis %= x.rank
    if g.opset >= 15 and g.pick(True, False):
        end = g.pick(axis + 1, axis + 1 - x.rank or None)
        return g.add("Shape", x, start=g.pick(axis or None, axis - x.rank), end=end)
    if g.pick(True, False):
        return g.add_with_lists(10, "Slice", g.add("Shape", x), starts=[axis], ends=[axis + 1])
    return g.add("Gather", g.add("Shape", x), [axis])


def some_size(g: Graph) -> Value:
    """Arithmetic on the sizes in scope, as a vector of one INT64."""
    x = g.pick(*g.tensors)
    size = size_of(g, x, g.axis(x))
    operator = g.pick(None, None, None, "Add", "Sub", "Mul", "Div", "Mod", "Min", "Max")
    if not operator:
        return size
    is_constant = operator in ("Div", "Mod") or g.pick(True, False)
    return g.add(operator, size, [g.pick(1, 2, 3)] if is_constant else some_size(g))


def scalar(g: Graph, vector: Value) -> Value:
    return g.add_with_lists(13, "Squeeze", vector, axes=[0])


def to_float(g: Graph, x: Value) -> Value:
    return g.add("Cast", x, to=TensorProto.FLOAT)


def mask(g: Graph, x: Value) -> Value:
    """No step gives these thresholds, so rounding does not change the mask."""
    flags = g.add(g.pick("Less", "Greater", "LessOrEqual", "GreaterOrEqual"), x, g.pick(-0.37, 0.13, 0.61))
    return g.pick(lambda: flags, lambda: g.add("Not", flags), lambda: g.add(g.pick("And", "Xor"), flags, mask(g, x)))()


# Steps.


def unary(g: Graph, x: Value) -> Value:
    return g.add(g.pick("Relu", "Neg", "Abs", "Tanh", "Sigmoid", "Erf", "Gelu", "Mish", "HardSwish", "Dropout"), x)


def binary(g: Graph, x: Value) -> Value:
    return g.add(g.pick("Add", "Sub", "Mul", "Max"), x, g.pick(1.5, *g.tensors))


def product(g: Graph, x: Value) -> Value:
    require(x.rank >= 2)
    swapped = g.add("Transpose", x, perm=[*range(x.rank - 2), x.rank - 1, x.rank - 2])
    return g.add("MatMul", x, g.pick(swapped, *(other for other in g.tensors if other.rank >= 2)))


def with_sizes(g: Graph, x: Value) -> Value:
    size = some_size(g)
    if g.pick(True, False):
        size = g.add("Range", 0, scalar(g, size), g.pick(1, 2))
    elif g.pick(True, False):
        size = g.add("ConstantOfShape", size, value=numpy_helper.from_array(np.int64([2])))
    return g.add("Add", g.add_with_lists(13, "Unsqueeze", x, axes=[x.rank]), to_float(g, size))


def booleans(g: Graph, x: Value) -> Value:
    flags = mask(g, x)
    if g.pick(True, False):
        return g.add("Where", flags, x, g.pick(0.5, *g.tensors))
    return to_float(g, g.pick(transpose, flatten, slice_, concat, expand, reshape)(g, flags))


def transpose(g: Graph, x: Value) -> Value:
    require(x.rank >= 2)
    return g.add("Transpose", x, perm=g.pick(None, g.random.sample(range(x.rank), x.rank)))


def flatten(g: Graph, x: Value) -> Value:
    return g.add("Flatten", x, axis=g.pick(x.rank, g.axis(x)))


def concat(g: Graph, x: Value) -> Value:
    other, axis = g.pick(x, x, *g.tensors), g.axis(x)
    # ONNX Runtime does not check the sizes of an empty operand.
    require(other.rank == x.rank and all(other.sizes(at) == x.sizes(at) for at in range(x.rank) if at != axis % x.rank))
    return g.add("Concat", x, other, axis=axis)


def expand(g: Graph, x: Value) -> Value:
    return g.add("Expand", x, g.add("Concat", some_size(g), *x.rank * [[1]], axis=0))


def gather(g: Graph, x: Value) -> Value:
    return g.add("Gather", x, g.pick(0, [0, 0], [1, 0], -1 if g.opset >= 11 else 1), axis=g.axis(x))


def reshape(g: Graph, x: Value) -> Value:
    """A computed size of 0 copies an axis of `x`, unless `allowzero` is set."""
    require(x.rank)
    sizes: list[Any] = [size_of(g, x, axis) for axis in range(x.rank)]
    g.random.shuffle(sizes)
    if x.rank >= 2 and g.pick(True, False):
        sizes.append(g.add("Mul", sizes.pop(), sizes.pop()))
    if g.pick(True, False):
        sizes[g.random.randrange(len(sizes))] = [-1]
    elif g.pick(True, False):
        sizes = [g.pick([0], [1], some_size(g)), [-1]]
    shape, allowzero = g.add("Concat", *sizes, axis=0), g.pick(None, 1) if g.opset >= 14 else None
    # ONNX forbids this, though ONNX Runtime takes it.
    require(not allowzero or not any(0 in sample and -1 in sample for sample in shape.samples))
    return g.add("Reshape", x, shape, allowzero=allowzero)


def softmax(g: Graph, x: Value) -> Value:
    return g.add(g.pick("Softmax", "LogSoftmax"), x, axis=g.pick(None, g.axis(x), g.axis(x)))


def slice_(g: Graph, x: Value) -> Value:
    start, end, axes = [g.pick(0, 1, -1, -2)], [g.pick(1, 3, -1, TO_THE_END)], [g.axis(x)]
    if g.opset < 10:
        return g.add("Slice", x, starts=start, ends=end, axes=axes)
    if g.pick(True, False, False):
        return g.add("Slice", x, [-1], [g.pick(0, -TO_THE_END)], axes, [g.pick(-1, -2)])
    return g.add("Slice", x, g.pick(start, some_size(g)), g.pick(end, some_size(g)), axes, g.pick(None, [2]))


def pad(g: Graph, x: Value) -> Value:
    mode, axes = g.pick(None, "constant", "edge", "reflect"), g.axes(x) if g.opset >= 18 else None
    pads = [g.pick(0, 0, 1, 2) for _ in range(2 * len(axes or range(x.rank)))]
    require(pads)
    if g.opset < 11:
        return g.add("Pad", x, mode=mode, pads=pads, value=g.pick(None, 0.5))
    computed = g.add("Concat", pads[1:], some_size(g), axis=0) if mode == "constant" else pads
    return g.add("Pad", x, g.pick(pads, computed), g.pick(None, 0.5), axes, mode=mode)


def clip(g: Graph, x: Value) -> Value:
    return g.add_with_lists(11, "Clip", x, min=g.pick(None, -0.5, 0.0), max=g.pick(None, 0.75))


def split(g: Graph, x: Value) -> Value:
    axis = g.axis(x)
    size = x.sizes(axis)[0]
    if g.pick(True, False):
        parts = g.add_many(2, "Split", x, axis=axis, num_outputs=2 if g.opset >= 18 else None)
    elif g.opset < 13:
        require(size >= 2)
        parts = g.add_many(2, "Split", x, axis=axis, split=[1, size - 1])
    else:
        rest = g.add("Sub", size_of(g, x, axis), [1])
        parts = g.add_many(2, "Split", x, g.pick([1, size - 1], g.add("Concat", [1], rest, axis=0)), axis=axis)
    return g.pick(*parts)


def squeeze(g: Graph, x: Value) -> Value:
    wider = g.add_with_lists(13, "Unsqueeze", x, axes=[g.axis(x)])
    ones = [axis for axis in range(wider.rank) if set(wider.sizes(axis)) == {1}]
    return g.pick(wider, g.add_with_lists(13, "Squeeze", wider, axes=g.pick(None, ones, ones[-1:])))


def reduce(g: Graph, x: Value) -> Value:
    operator = "Reduce" + g.pick("Sum", "Sum", "Mean", "Max", "Min", "L1", "L2", "SumSquare")
    axes, keepdims = g.pick(None, g.axes(x), g.axes(x)), g.pick(None, 0)
    if g.opset < (13 if operator == "ReduceSum" else 18):
        return g.add(operator, x, axes=axes, keepdims=keepdims)
    axes = g.pick(axes, axes, np.int64([]))
    return g.add(operator, x, axes, keepdims=keepdims, noop_with_empty_axes=g.pick(None, 1))


def resize(g: Graph, x: Value) -> Value:
    require(x.rank in (2, 4) and not x.may_be_empty)
    mode, scales = g.pick("nearest", "linear"), [*(x.rank - 2) * [1.0], g.pick(1.0, 2.0), g.pick(1.5, 2.0, 3.0)]
    if g.opset < 10:
        return g.add("Upsample", x, scales, mode=mode) if g.opset == 9 else g.add("Upsample", x, scales=scales)
    if g.opset == 10:
        return g.add("Resize", x, scales, mode=mode)
    settings = {"mode": mode, "coordinate_transformation_mode": g.pick(None, "asymmetric", "align_corners")}
    absent = None if g.opset >= 13 else np.float32([])
    if g.opset >= 18 and g.pick(True, False):
        return g.add("Resize", x, None, scales[-2:], axes=[x.rank - 2, x.rank - 1], **settings)
    if g.pick(True, False):
        return g.add("Resize", x, absent, scales, **settings)
    sizes = g.add("Mul", g.add("Shape", x), np.int64(scales))
    return g.add("Resize", x, absent, absent, sizes, **settings)


def top_k(g: Graph, x: Value) -> Value:
    require(not x.may_be_empty)
    axis = g.axis(x)
    if g.opset < 10:
        values, indices = g.add_many(2, "TopK", x, axis=axis, k=g.pick(1, 2))
    else:
        k, largest = g.pick([1], [2], size_of(g, x, axis)), g.pick(None, 0) if g.opset >= 11 else None
        values, indices = g.add_many(2, "TopK", x, k, axis=axis, largest=largest)
    # Rounding may reorder elements that are nearly equal.
    are_apart = all((np.diff(np.sort(sample, axis), axis=axis) > 1e-3).all() for sample in x.samples)
    return g.pick(values, to_float(g, indices)) if are_apart else values


def branch(g: Graph, x: Value) -> Value:
    measure = to_float(g, scalar(g, some_size(g))) if g.pick(True, False) else g.add("ReduceSum", x, keepdims=0)
    condition = g.add("Greater", measure, g.pick(0.43, 1.57))
    then, otherwise = g.subgraph(), g.subgraph()
    first, second = then.grow(x), otherwise.grow(x)
    require(first.rank == second.rank)
    # Only from opset 11 may the branches differ in their sizes.
    require(g.opset >= 11 or all(first.sizes(axis) == second.sizes(axis) for axis in range(first.rank)))
    branches = {"then_branch": then.as_attribute([], [first]), "else_branch": otherwise.as_attribute([], [second])}
    return g.add("If", condition, **branches)


def loop(g: Graph, x: Value) -> Value:
    """The carried tensor may change its sizes on each turn."""
    body = g.subgraph()
    turn, goes_on = (body.value(len(POINTS) * [np.asarray(first)]) for first in (0, True))
    carried = body.value(x.samples)
    result = body.add("Add", body.grow(carried), to_float(body, turn))
    require(result.rank == x.rank)
    kind = g.pick("counted", "stacking", "stopping")
    if kind == "stopping":
        again = body.add("Less", to_float(body, turn), 0.5)
    else:
        again = body.add("Identity", g.pick(goes_on, True, True))
    if kind == "stacking":
        # After no turn at all, the shape of a stack is not defined.
        stacking = body.as_attribute([turn, goes_on, carried], [again, result, body.add("Neg", result)])
        return g.add_many(2, "Loop", g.pick(1, 2), True, x, body=stacking)[1]
    turns = g.pick(0, 3, scalar(g, some_size(g)))
    return g.add("Loop", turns, True, x, body=body.as_attribute([turn, goes_on, carried], [again, result]))


STEPS: list[Callable[[Graph, Value], Value]] = [
    *(unary, binary, product, with_sizes, booleans, booleans, transpose, flatten, concat, expand, gather),
    *(reshape, reshape, reshape, softmax, slice_, pad, clip, split, squeeze, reduce, reduce, resize, resize, top_k),
    *(branch, loop),
]


def generate(seed: int) -> Trial:
    g = Graph(Random(seed), OPSETS[seed % len(OPSETS)])
    # No input has a name on two axes.
    shapes = [g.random.sample(["a", "b", "c", 1, 2, 3, 4], g.pick(2, 2, 3, 4)) for _ in range(g.pick(1, 2))]
    bounds = {size: g.pick(*BOUNDS) for shape in shapes for size in shape if isinstance(size, str)}
    ports = [helper.make_tensor_value_info(f"x{at}", TensorProto.FLOAT, shape) for at, shape in enumerate(shapes)]
    feeds = [inputs_at(ports, bounds, point) for point in range(len(POINTS))]
    g.values = {port.name: Value(port.name, [feed[port.name] for feed in feeds]) for port in ports}
    g.tensors = list(g.values.values())
    results = [g.grow(g.pick(g.tensors[-1], g.pick(*g.tensors))) for _ in range(g.random.randint(4, 9))]
    # An inferred size is only seen to be wrong once it is folded.
    sizes = [g.add("Shape", result) for result in g.random.sample(results, 2)]
    read = {name for node in g.nodes if node.op_type != "Shape" for name in node.input}
    outputs = [result for result in results if result.name not in read] + sizes
    return Trial(g.model(g.nodes, ports, [output.port() for output in outputs]), bounds)
