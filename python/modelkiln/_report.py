"""The report that `kiln convert --json` prints, with its keys as attributes."""

from __future__ import annotations

from dataclasses import dataclass, fields
from typing import Any, TypeVar

T = TypeVar("T")


@dataclass(frozen=True)
class Stage:
    name: str
    key: str
    cached: bool
    seconds: float
    rewrites: dict[str, int]
    operators: dict[str, int]


@dataclass(frozen=True)
class Port:
    """An input or an output. A size is a number, a name, or None."""

    name: str
    dtype: str
    shape: list[int | str | None] | None


@dataclass(frozen=True)
class Diagnostic:
    """A warning or an error. Its code stays the same when its message is reworded."""

    code: str
    stage: str | None
    message: str
    hint: str | None


@dataclass(frozen=True)
class Artifact:
    path: str
    sha256: str
    companions: list[str]
    cheaper: str | None


@dataclass(frozen=True)
class KeptNode:
    node: str
    operator: str
    reason: str


@dataclass(frozen=True)
class Report:
    format_version: int
    stages: list[Stage]
    inputs: list[Port]
    outputs: list[Port]
    warnings: list[Diagnostic]
    artifact: Artifact | None
    error: Diagnostic | None
    changes: list[str] | None
    kept_fp32: list[KeptNode]
    kept_int64: list[dict[str, str]]
    tensor_errors: list[dict[str, Any]]
    quantization: dict[str, Any] | None
    refit: dict[str, Any] | None
    offload: dict[str, Any] | None
    verification: dict[str, Any] | None

    @classmethod
    def from_json(cls, report: dict[str, Any]) -> Report:
        lists = {"stages": Stage, "inputs": Port, "outputs": Port, "warnings": Diagnostic, "kept_fp32": KeptNode}
        typed: dict[str, Any] = {key: [record(kind, item) for item in report[key]] for key, kind in lists.items()}
        for key, kind in (("artifact", Artifact), ("error", Diagnostic)):
            typed[key] = report[key] and record(kind, report[key])
        return record(cls, {**report, **typed})


class Error(Exception):
    """A conversion that failed. `report` has the stages before the failure, and is None if kiln wrote none."""

    def __init__(self, message: str, exit_code: int, report: Report | None = None) -> None:
        # With all its arguments, it can be pickled, and so cross from one process to another.
        super().__init__(message, exit_code, report)
        error = report.error if report else None
        self.message, self.exit_code, self.report = message, exit_code, report
        self.code = error.code if error else None
        self.hint = error.hint if error else None

    def __str__(self) -> str:
        return f"{self.message}\nhint: {self.hint}" if self.hint else self.message


def record(kind: type[T], keys: dict[str, Any]) -> T:
    return kind(**{field.name: keys[field.name] for field in fields(kind)})  # type: ignore[arg-type]
