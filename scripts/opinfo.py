#!/usr/bin/env python3
"""Run PyTorch's own OpInfo samples through each operator that kiln has, and compare the results with PyTorch's.

Samples are traced. The first ones in FLOAT32 are exported too, and one is decomposed.
"""

import argparse
import re
import sys
import warnings
from collections.abc import Iterator
from typing import Any

import torch
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._pytree import tree_flatten, tree_leaves, tree_unflatten

from differential import Verdict, judge, summarize

TOLERANCES = {torch.float32: 1e-4, torch.int64: 1e-4, torch.bool: 1e-4, torch.float16: 1e-2}
# Their results are random or not defined.
SKIPPED = re.compile(r"rand|empty|dropout|bernoulli|normal$|uniform|multinomial|rrelu|resize|sparse|jiterator|^item$")
# Which of equal elements these give the position of is not defined.
RANKING = re.compile(r"sort$|topk|median|kthvalue")
UNKNOWN_OPERATOR = re.compile(r"::\w+, in ")


def module_of(info: Any, sample: Any, dtype: torch.dtype) -> tuple[torch.nn.Module, list[str], list[torch.Tensor]]:
    """The sample's tensors become inputs, and all else is baked in."""
    leaves, tree = tree_flatten(((sample.input, *sample.args), sample.kwargs))
    places = [place for place, leaf in enumerate(leaves) if isinstance(leaf, torch.Tensor)]

    def call(*tensors: torch.Tensor) -> tuple[torch.Tensor, ...]:
        given = dict(zip(places, tensors, strict=True))
        args, kwargs = tree_unflatten([given.get(place, leaf) for place, leaf in enumerate(leaves)], tree)
        results = tree_leaves(info.op(*args, **kwargs))
        # The second result of flash attention is for gradients, and PyTorch's decomposition changes it.
        if "flash_attention" in info.name or (RANKING.search(info.name) and dtype != torch.float32):
            results = results[:1]
        return tuple(torch.view_as_real(y.resolve_conj()) if y.is_complex() else y for y in results)

    names = [f"x{place}" for place in places]
    forward = eval(f"lambda self, {', '.join(names)}: call({', '.join(names)})", {"call": call})
    return type("Sample", (torch.nn.Module,), {"forward": forward})(), names, [leaves[at].contiguous() for at in places]


def verdicts(kiln: str, info: Any, most: int) -> Iterator[tuple[str, Verdict]]:
    for dtype in (dtype for dtype in TOLERANCES if dtype in info.supported_dtypes("cpu")):
        if info.name == "argsort" and dtype != torch.float32:
            continue
        # PyTorch's own kernels round the coordinates to 16 bits, and so are off by more than the tolerance.
        if "grid_sample" in info.name and dtype == torch.float16:
            continue
        torch.manual_seed(0)
        samples = list(info.sample_inputs("cpu", dtype))
        step = len(samples) // (most if dtype == torch.float32 else most // 4) + 1
        for number, sample in enumerate(samples[::step]):
            module, names, tensors = module_of(info, sample, dtype)
            forms = [
                "traced",
                *[["exported"], ["exported", "decomposed"], []][min(number, 2)] * (dtype == torch.float32),
            ]
            for form in forms:
                verdict = judge(kiln, module, names, form, [tensors], TOLERANCES[dtype])
                if form == "traced" and verdict.word == "refused" and UNKNOWN_OPERATOR.search(verdict.detail):
                    return
                yield f"{info.full_name} {form} {dtype} {sample.summary()[12:240]}", verdict


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kiln")
    parser.add_argument("--only", default="", metavar="REGEX", help="of the names to take")
    parser.add_argument(
        "--most", type=int, default=24, help="samples of an operator in FLOAT32; a quarter in other types"
    )
    parser.add_argument("--refusals", action="store_true", help="print them too")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    infos = [info for info in op_db if re.search(arguments.only, info.full_name) and not SKIPPED.search(info.name)]
    return summarize(
        (found for info in infos for found in verdicts(arguments.kiln, info, arguments.most)), arguments.refusals
    )


if __name__ == "__main__":
    sys.exit(main())
