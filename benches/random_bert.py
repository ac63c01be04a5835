#!/usr/bin/env python3
"""Export BERT-base with six layers and random weights as a case for a GPU, in the form of pretrained.py's."""

import argparse
from pathlib import Path

import torch
import transformers
from pretrained import CASE_BATCH, CASE_SAMPLES, CASE_TOKENS, Arrays, FirstOutput, write_case

LAYERS = 6


def sentences(count: int, words: int) -> Arrays:
    is_word = torch.arange(CASE_TOKENS) < torch.randint(16, CASE_TOKENS + 1, (count, 1))
    return {"input_ids": torch.randint(words, (count, CASE_TOKENS)).numpy(), "attention_mask": is_word.long().numpy()}


def export(folder: Path) -> None:
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model("bert", num_hidden_layers=LAYERS)
    model = transformers.AutoModel.from_config(config, attn_implementation="eager")
    # Biases and norms start out equal, and would be merged, which those of a trained model are not.
    for vector in (parameter.data for parameter in model.parameters() if parameter.ndim == 1):
        vector += 0.05 * torch.randn_like(vector)

    data, other = sentences(CASE_SAMPLES, config.vocab_size), sentences(CASE_BATCH, config.vocab_size)
    ranges = {"input_ids": [0, config.vocab_size - 1], "attention_mask": [0, 1]}
    write_case(folder, FirstOutput(model), data, other, ranges)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    export(parser.parse_args().folder)
