#!/usr/bin/env python3
"""Export BERT-base with six layers and random weights as a case for a GPU, in the form of pretrained.py's."""

import argparse
import json
from pathlib import Path

import numpy as np
import torch
import transformers

from exporters import by_torchscript

LAYERS, BATCH, TOKENS, SAMPLES = 6, 32, 128, 128


class HiddenStates(torch.nn.Module):
    def __init__(self, model: torch.nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, *inputs: torch.Tensor) -> torch.Tensor:
        return self.model(*inputs).last_hidden_state


def sentences(count: int, words: int) -> dict[str, np.ndarray]:
    is_word = torch.arange(TOKENS) < torch.randint(16, TOKENS + 1, (count, 1))
    return {"input_ids": torch.randint(words, (count, TOKENS)).numpy(), "attention_mask": is_word.long().numpy()}


def export(folder: Path) -> None:
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model("bert", num_hidden_layers=LAYERS)
    model = transformers.AutoModel.from_config(config, attn_implementation="eager")
    # Biases and norms start out equal, and would be merged, which those of a trained model are not.
    for vector in (parameter.data for parameter in model.parameters() if parameter.ndim == 1):
        vector += 0.05 * torch.randn_like(vector)

    folder.mkdir(parents=True, exist_ok=True)
    data, other = sentences(SAMPLES, config.vocab_size), sentences(BATCH, config.vocab_size)
    np.savez(folder / "data.npz", allow_pickle=False, **data)
    np.savez(folder / "other.npz", allow_pickle=False, **other)
    example = tuple(map(torch.tensor, other.values()))
    by_torchscript(HiddenStates(model).eval(), example, list(other), {}, folder / "model.onnx")
    ranges = {"input_ids": [0, config.vocab_size - 1], "attention_mask": [0, 1]}
    (folder / "case.json").write_text(json.dumps({"ranges": ranges}))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    export(parser.parse_args().folder)
