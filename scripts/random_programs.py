#!/usr/bin/env python3
"""Convert seeded random programs, traced, scripted and exported in turn, and compare each with PyTorch."""

import argparse
import importlib.util
import random
import re
import sys
import tempfile
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import torch

from differential import Verdict, judge, summarize

FORMS = ("traced", "scripted", "exported")
NAMES = ("x", "y", "i", "m")
TOLERANCES = (1e-6, 1e-4, 2e-2)
EXACT, ROUNDED, HALF = range(3)

# A and B are tensors, D and E axes, N a small count, I an index, S a number and T a type.
VIEWS = """
A.transpose(D, E); A.movedim(D, E); A.t(); A.unsqueeze(D); A.squeeze(D); A.flatten(); A.flatten(D); A.view(-1)
A.reshape(-1, N); A.reshape(A.size(D), -1); A.select(D, I); A[I]; A[..., I:]; A[:I]; A[:, ::N]; A[None]
A.narrow(D, I, 1); A.contiguous(); A.clone(); A.detach(); A.to(T); A.type_as(B); A.expand_as(B); A.chunk(N, D)[I]
A.split(N, D)[0]; A.tensor_split(N, D)[I]; A.unbind(D)[I]; A.diagonal(I); A.unfold(D, N, N); A.unflatten(D, (1, -1))
torch.atleast_2d(A); torch.einsum("...a->a...", A); torch.einsum("ab->ba", A); torch.dropout(A, 0.5, False)
A.permute(2, 0, 1); A.ravel()
"""
EXACT_STEPS = """
A + B; A - B; A * B; A + S; S - A; A * S; torch.add(A, B, alpha=N); -A; A.abs(); A.square(); A.relu()
torch.maximum(A, B); A.clamp(S, S); A.clamp(min=B); A.masked_fill(m[0], S); torch.where(m[0], A, B)
torch.where(m[0], A, S); A.sum(); A.sum(D); A.sum(D, keepdim=True); A.amax(D); A.min(); A.cumsum(D); A.flip(D)
A.roll(I, D); A.tril(I); A.sort(D)[0]; torch.cat([A, B], D); torch.stack([A, B], D); A.repeat(N, 1, 1)
A.repeat_interleave(N, D); A.diff(dim=D); A.median(); A.diff(dim=D, prepend=B); A.median(D)[0]; A.topk(N, D)[0]
A[i[0] % 2]; A[:, i[0] % 2]; A[i % 2, i % 2]; A[m]; A[..., m[0]]; A.index_select(D, i[0] % 2)
A.gather(D, (i % 2)[:1, :1]); A.scatter(D, (i % 2)[:1, :1], S); A.scatter_add(D, i % 2, B); A.index_add(D, i[0] % 2, B)
A + A.size(D); A * (A.size(D) // N); A + torch.arange(A.size(-1)); torch.zeros_like(A) + S
torch.arange(S, A.size(D) + 4, N, dtype=T); A.new_full([A.size(D)], S); torch.nn.functional.pad(A, [I, I]); A @ B.mT
torch.nn.functional.pad(A, [I, I], mode="circular"); torch.nn.functional.pad(A, [I, I], mode="replicate")
A.diag_embed(); torch.nn.functional.interpolate(A[None], scale_factor=1.0 + N * 0.35); torch.max_pool1d(A, N)
A.slice_scatter(B, D, I)
"""
JUMPS = """
A > B; A <= S; A == B; A != S; A // S; A % S; torch.fmod(A, S); A.floor(); A.round(); A.sign(); A.argmax(D); A.any(D)
A.all(); A.logical_not(); A & B; A | B; A ^ B; ~A; A << N; A >> N; torch.div(A, S, rounding_mode="trunc")
A.count_nonzero(D); torch.isclose(A, B); torch.bucketize(A, torch.tensor([-1, 0, 2])); torch.nonzero(A)
torch.isin(A, i)
"""
ROUNDING_STEPS = """
A / S; A.mean(D); A.var(D); A.sin(); A.tanh(); A.sigmoid(); A.expm1(); A.abs().log1p(); A.erfc(); A.softmax(D)
A.logsumexp(D); torch.hypot(A, B); torch.lerp(A, B, 0.3); torch.linalg.vector_norm(A, dim=D); torch.fft.rfft(A).real
torch.nn.functional.interpolate(A[None], scale_factor=0.75 + N * 0.35, mode="bilinear"); torch.avg_pool1d(A, N)
torch.conv1d(A, torch.ones(N, A.size(1), 1)); torch.nn.functional.linear(A, B)
torch.layer_norm(A, [A.size(-1)], eps=0.1)
"""
# The sources are copies, since PyTorch leaves a write that overlaps its source undefined.
WRITES = """
A.add_(S); A.mul_(S); A.neg_(); A.relu_(); A.zero_(); A.fill_(S); A.clamp_(S, S); A.add_(B.clone()); A.copy_(B.clone())
A[I] = S; A[..., I:] = S; A[:, ::N] += 1; A[m] = S; A[..., i[0] % 2] = S; A[I] = B.clone(); A.masked_fill_(m[0], S)
A.index_fill_(D, i[0] % 2, S); A.unsqueeze_(D); A.transpose_(D, E); A.tril_()
"""
KINDS = {VIEWS: 6, EXACT_STEPS: 5, JUMPS: 2, ROUNDING_STEPS: 1, WRITES: 5}
CHOICES = {
    "D": ["0", "1", "-1", "-2"],
    "E": ["0", "1", "2", "-1"],
    "N": ["1", "2", "3"],
    "I": ["0", "1", "2", "-1", "-2"],
    "S": ["2", "-3", "1", "0.5", "-1.5", "4.0"],
    "T": [f"torch.{name}" for name in ("float32", "float64", "float16", "int64", "int32", "bool")],
}


def inputs(rows: int, columns: int) -> list[torch.Tensor]:
    """Floats are quarters, so that most arithmetic is exact and a comparison cannot go either way."""
    x, y = torch.randint(-12, 13, (rows, 3, columns)) / 4, torch.randint(-12, 13, (rows, columns)) / 4
    return [x, y, torch.randint(-4, 5, (rows, columns)), torch.rand(rows, columns) > 0.5]


@dataclass
class Program:
    runs: list[list[torch.Tensor]]
    lines: list[str] = field(default_factory=lambda: ["a, b, c, d = x + 0, y + 0, i + 0, m.clone()"])
    variables: list[str] = field(default_factory=lambda: list("abcd"))
    precision: int = EXACT

    def grow(self, rng: random.Random) -> None:
        """Adds a line, unless PyTorch rejects it."""
        [kind] = rng.choices(list(KINDS), list(KINDS.values()))
        recent = self.variables + self.variables[-3:] * 2
        choices = CHOICES | {"A": recent, "B": recent}
        template = rng.choice(re.split("; |\n", kind.strip()))
        line = re.sub(r"(?<![\w.])[ABDENIST]\b", lambda letter: rng.choice(choices[letter[0]]), template)
        if self.precision != EXACT and (kind is JUMPS or re.search(r"\.to\(|type_as|copy_|\] = ", line)):
            return
        name = [] if kind is WRITES else [f"v{len(self.lines)}"]
        line = " = ".join([*name, line])
        try:
            values = [value for run in self.runs for value in self.values([*self.lines, line], run)]
        except (RuntimeError, IndexError, TypeError, ValueError, AssertionError):
            return
        if all(value.numel() < 4096 and (value.double().abs() < 1000).all() for value in values):
            self.lines.append(line)
            self.variables += name
            has_halves = any(value.dtype == torch.float16 for value in values)
            self.precision = max(self.precision, HALF * has_halves, ROUNDED * (kind is ROUNDING_STEPS))

    def values(self, lines: list[str], run: list[torch.Tensor]) -> list[torch.Tensor]:
        scope = dict(zip(NAMES, run, strict=True))
        exec("\n".join(lines), {"torch": torch}, scope)
        return list(scope.values())

    def source(self) -> str:
        body = "".join(f"        {line}\n" for line in [*self.lines, f"return {', '.join(self.variables)}"])
        return f"import torch\nclass Program(torch.nn.Module):\n    def forward(self, {', '.join(NAMES)}):\n{body}"


def try_program(kiln: str, seed: int) -> tuple[str, Verdict]:
    rng, form = random.Random(seed), FORMS[seed % len(FORMS)]
    torch.manual_seed(seed)
    rows, columns = rng.choice([1, 2, 4]), rng.choice([1, 2, 4, 5])
    is_dynamic = form != "traced" and rng.random() < 0.7 and (form == "scripted" or min(rows, columns) > 1)
    program = Program([inputs(rows, columns), *[inputs(rows + 1, columns + 2)] * is_dynamic])
    length = rng.randint(3, 8)
    while len(program.lines) <= length:
        program.grow(rng)
    # Scripting reads the source from a file.
    with tempfile.NamedTemporaryFile("w", suffix=".py") as file:
        file.write(program.source())
        file.flush()
        spec: Any = importlib.util.spec_from_file_location(f"program{seed}", file.name)
        module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        verdict = judge(kiln, module.Program(), NAMES, form, program.runs, TOLERANCES[program.precision])
    return f"seed {seed}, {form} at {rows}x{columns}{' and more' * is_dynamic}: {'; '.join(program.lines[1:])}", verdict


def saved_programs(kiln: str, seed: int, count: int) -> Iterator[tuple[str, Verdict]]:
    """Those that PyTorch cannot save do not count."""
    while count:
        label, verdict = try_program(kiln, seed)
        seed, count = seed + 1, count - (verdict.word != "not saved")
        yield label, verdict


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kiln")
    parser.add_argument("--seed", type=int, default=0, help="the first one")
    parser.add_argument("--count", type=int, default=5000)
    parser.add_argument("--refusals", action="store_true", help="print them too")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    return summarize(saved_programs(arguments.kiln, arguments.seed, arguments.count), arguments.refusals)


if __name__ == "__main__":
    sys.exit(main())
