"""Random graphs for every target, against ONNX's checker and ONNX Runtime.

KILN_GRAPHS=FIRST:COUNT chooses other seeds. With a count of 1, a failure also shows the graph.
"""

import os
from concurrent.futures import ThreadPoolExecutor

import onnx
import pytest

from random_graphs import OPSETS, generate
from trials import TARGETS, Refused, all_nodes, opset_of

USUAL_COUNT = 4 * len(OPSETS)
FIRST, COUNT = map(int, os.environ.get("KILN_GRAPHS", f"0:{USUAL_COUNT}").split(":"))
MAX_REFUSED_SHARE = 0.1
OPERATORS = "Clip Expand If Loop Pad Range Reshape Resize Slice Softmax Split Squeeze TopK Upsample Where"
ATTRIBUTES = "allowzero end noop_with_empty_axes num_outputs start"


@pytest.fixture(scope="module")
def trials():
    return {seed: generate(seed) for seed in range(FIRST, FIRST + COUNT)}


def test_the_graphs_are_valid(trials):
    for trial in trials.values():
        onnx.checker.check_model(trial.model, full_check=True)


@pytest.mark.skipif(COUNT < USUAL_COUNT, reason="too few graphs")
def test_the_graphs_are_varied(trials):
    """A step that is always dropped would otherwise go unnoticed."""
    nodes = [node for trial in trials.values() for node in all_nodes(trial.model.graph.node)]
    assert set(OPERATORS.split()) - {node.op_type for node in nodes} == set()
    assert set(ATTRIBUTES.split()) - {attribute.name for node in nodes for attribute in node.attribute} == set()
    assert {opset_of(trial.model) for trial in trials.values()} == set(OPSETS)
    assert {sizes[0] for trial in trials.values() for sizes in trial.bounds.values()} >= {0, 1}


@pytest.mark.parametrize("target", TARGETS)
def test_a_graph_keeps_its_results(target, trials, kiln):
    with ThreadPoolExecutor(2) as pool:
        checks = {seed: pool.submit(trial.check, kiln, target) for seed, trial in trials.items()}
    refusals, faults = [], []
    for seed, check in checks.items():
        if error := check.exception():
            summary = f"seed {seed}, opset {opset_of(trials[seed].model)}: {' '.join(str(error).split())[:400]}"
            (refusals if isinstance(error, Refused) else faults).append(summary)
    if COUNT == 1:
        print(trials[FIRST].bounds, onnx.printer.to_text(trials[FIRST].model))
    print(f"{len(refusals)} of {COUNT} refused", *refusals, sep="\n")
    if faults:
        pytest.fail("\n".join(faults), pytrace=False)
    assert len(refusals) <= MAX_REFUSED_SHARE * COUNT
