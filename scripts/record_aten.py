#!/usr/bin/env python3
"""Ask PyTorch about each operator that kiln has, and write schemas.txt and memory.txt in src/torch/aten.

The calls are those of PyTorch's OpInfo samples and of the cases in tests/torchscript. Each is repeated with
other strides, and with each axis cut to size 1.
"""

import contextlib
import re
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import torch
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

import record_torchscript

FOLDER = Path(__file__).parents[1] / "src/torch/aten"
HEAD = "# Written by scripts/record_aten.py from PyTorch {}.\n"
# Its arguments would fit the row of another overload, where they mean something else.
LEFT_OUT = ["aten::stft.center"]
KINDS = {"Tensor": "tensor", "bool": "bool", "str": "str", "Device": "device"}


def operators() -> dict[str, str]:
    """Each name in kiln's tables, with the one that its row has."""
    source = "".join(path.read_text() for path in sorted(FOLDER.glob("*.rs")))
    tables = "".join(re.findall(r"^operators! \{\n(.*?)^\}", source, re.MULTILINE | re.DOTALL))
    names = " ".join(re.findall(r'^    "([\w. ]+)"\s', tables, re.MULTILINE)).split()
    aliases = re.findall(r'\("(\w+)", "(\w+)"\)', source.partition("const ALIASES")[2].partition("];")[0])
    return {name: name for name in names} | dict(aliases)


def parameter(argument: Any) -> str:
    declared = str(argument.type).removeprefix("Optional[")
    kind = "list" if declared.startswith("List") else KINDS.get(declared.rstrip("]"), "number")
    default = f"={argument.default_value}".replace(" ", "") if argument.has_default_value() else ""
    return f"{argument.name}:{kind}{default}"


def schemas(name: str) -> Iterator[str]:
    for twin in (name, f"{name}_", f"{name}_copy", re.sub("^__", "__i", name)):
        for schema in torch._C._jit_get_schemas_for_operator(
            twin.replace(".", "::") if "." in twin else f"aten::{twin}"
        ):
            qualified = f"{schema.name}.{schema.overload_name}".rstrip(".")
            is_native = torch._C._dispatch_has_kernel(qualified) or name.startswith(("sym_", "_assert"))
            if not is_native or any(argument.is_out for argument in schema.arguments) or "name" in qualified.lower():
                continue
            if qualified in LEFT_OUT:
                continue
            by_position = [parameter(argument) for argument in schema.arguments if not argument.kwarg_only]
            by_name = [parameter(argument) for argument in schema.arguments if argument.kwarg_only]
            yield " ".join(
                [f"{twin}.{schema.overload_name or 'default'}", *by_position, *["*"] * bool(by_name), *by_name]
            )


def tensors(values: Any) -> list[torch.Tensor]:
    return [value for value in tree_leaves(values) if isinstance(value, torch.Tensor) and value.numel()]


def in_order(x: torch.Tensor) -> torch.Tensor:
    return x.clone(memory_format=torch.contiguous_format)


def moved(source: int, place: int) -> Callable[[torch.Tensor], torch.Tensor]:
    """Gives a tensor the strides that it would have with one of its axes in another place."""
    return lambda x: (
        in_order(x.movedim(source, place)).movedim(place, source) if x.ndim > max(source, place, 1) else in_order(x)
    )


LAYOUTS = [in_order, moved(0, 1), moved(1, 2), moved(0, -1), moved(1, -1), moved(-2, -1)]


class Observer(TorchDispatchMode):
    """In inference mode it sees each operator as it is called, before PyTorch takes it apart."""

    def __init__(self, names: dict[str, str]) -> None:
        super().__init__()
        self.names = names
        self.seen: dict[str, set[str]] = defaultdict(set)

    def __torch_dispatch__(self, operator: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = self.names.get(operator._schema.name.removeprefix("aten::").replace("::", "."))
        call = (args, kwargs or {})
        if name and not operator._schema.is_mutable and call[1].get("memory_format") is None:
            first = args[0] if args and isinstance(args[0], torch.Tensor) else torch.empty(())
            cut = [((first.narrow(axis, 0, 1), *args[1:]), call[1]) for axis in range(first.ndim) if first.numel()]
            # These do not check their operands against each other, and would crash.
            for variant in [call] if re.search("^_|native|unpool|embedding|vision", name) else [call, *cut]:
                with contextlib.suppress(RuntimeError, IndexError, ValueError):
                    self.observe(name, operator, variant)
        return operator(*args, **call[1])

    def observe(self, name: str, operator: Any, call: Any) -> None:
        for layout in LAYOUTS:
            args, kwargs = tree_map_only(torch.Tensor, layout, call)
            storages = {x.untyped_storage().data_ptr() for x in tensors((args, kwargs))}
            for result in tensors(operator(*args, **kwargs)):
                self.seen[name].add("shares" if result.untyped_storage().data_ptr() in storages else "own")
                if not result.is_contiguous() or list(result.stride()) != sorted(result.stride(), reverse=True):
                    self.seen[name].add("other" if layout is in_order else "follows")


def observe(names: dict[str, str]) -> dict[str, set[str]]:
    observer = Observer(names)
    for info in op_db:
        if torch.float32 not in info.supported_dtypes("cpu") or "sparse" in info.name or "jiterator" in info.name:
            continue
        for sample in info.sample_inputs("cpu", torch.float32):
            with contextlib.suppress(Exception), torch.inference_mode(), observer:
                info.op(sample.input, *sample.args, **sample.kwargs)
    for path in sorted(record_torchscript.FOLDER.glob("*.txt")):
        module = record_torchscript.load_module(record_torchscript.cases_in(path))
        inputs = record_torchscript.inputs("max").values()
        with torch.inference_mode(), torch.jit.optimized_execution(False), observer:
            module(*inputs)
    return observer.seen


def main() -> None:
    warnings.simplefilter("ignore")
    names, head = operators(), HEAD.format(torch.__version__.partition("+")[0])
    lines = sorted({line for name in names for line in schemas(name)})
    (FOLDER / "schemas.txt").write_text(head + "".join(f"{line}\n" for line in lines))
    head += "# Whether a result may share an operand's memory, and whether it is contiguous always, or as they are.\n"
    for name, seen in sorted(observe(names).items()):
        order = next(word for word in ("other", "follows", "always") if word in seen | {"always"})
        head += f"{name} {'shares' if 'shares' in seen else 'own'} {order}\n"
    (FOLDER / "memory.txt").write_text(head)


if __name__ == "__main__":
    main()
