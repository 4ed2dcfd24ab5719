"""The user's own metric."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, SupportsFloat, TypeAlias

from numpy.typing import NDArray

from layerscope._errors import InputError

Arrays: TypeAlias = dict[str, NDArray[Any]]


@dataclass(frozen=True)
class Sample:
    """What a metric may need to know beside the outputs that it scores."""

    index: int
    """Its place among all samples, from 0."""
    name: str
    inputs: Arrays
    reference: Arrays
    """The float model's outputs."""
    label: int | None
    """Its class, if `labels` gives classes."""


Metric: TypeAlias = Callable[[Arrays, Sample], SupportsFloat]


def metric_name(metric: Metric | None) -> str:
    if metric is None:
        return ""
    if not callable(metric):
        raise TypeError(
            f"metric is a {type(metric).__name__}; expected a function of (outputs, sample). task= picks a built-in"
        )
    name = getattr(metric, "__name__", "")
    return name if name.isidentifier() else "metric"


def call_metric(metric: Metric, outputs: Arrays, sample: Sample) -> float:
    value = metric(outputs, sample)
    try:
        return float(value.item() if hasattr(value, "item") else value)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"{metric_name(metric)} returned a {type(value).__name__} for '{sample.name}'; expected one number"
        ) from error
