"""The program's commands as functions."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from numpy.typing import ArrayLike

from layerscope._arrays import save_arrays
from layerscope._cluster import inspect_on_cluster
from layerscope._host import Host, Inputs, Model, PathLike, Target, is_path
from layerscope._metric import Metric
from layerscope._progress import Progress
from layerscope._result import Diff, Record, Result, parse_result, whole_result


def inspect(
    model: Model,
    *targets: Target,
    inputs: Inputs | None = None,
    output: PathLike | None = None,
    calibration: Inputs | None = None,
    labels: PathLike | ArrayLike | None = None,
    metric: Metric | None = None,
    diagnose: bool = True,
    timing: bool = True,
    client: Any = None,
    progress: Progress | bool | None = None,
    **options: object,
) -> Result:
    """Compares a float model with its converted forms, and finds the layers at fault.

    Args:
        model: The float reference: an ONNX file or an `onnx.ModelProto`.
        targets: Successive conversion stages. Each is a path as on the command line, a `ModelProto`, or a function
            from a sample's inputs to named tensors. Without any, the built-in quantizer makes one.
        inputs: Paths; an array, which may stack many samples; a dict of either by input name; or any iterable of
            arrays or dicts. An iterable is read once, and kept on disk during the call.
        output: A folder for `result.json`, `layers.csv` and `report.html`. By default nothing is written.
        calibration: Data for the built-in quantizer, in any form that `inputs` takes. By default, the inputs.
        labels: One class for each sample; or a file of them, COCO's JSON, or a folder of masks.
        metric: Your own function of `(outputs, sample)`: one side's outputs by name, and a `Sample`. It returns a
            number, of which more is better, and its mean over the samples is what `max_drop` judges.
        diagnose: Whether to measure own error and impact, and name causes.
        timing: Whether to time the layers.
        client: A `distributed.Client`, to spread the samples over a Dask cluster.
        progress: False for silence, True for a bar even without a terminal, or your own `Progress`.
        options: Any other flag of `layerscope inspect`, with underscores: `limit=8`, `bits=16`, `min_sqnr=30`.
            A repeatable flag takes a list, and one of the form A=B also takes a dict.

    Raises:
        InputError: An option, a model or the data is bad.
        DeviceError: A device or an outside tool failed.
    """
    with Host(progress) as host:
        host.metric = metric
        keywords = {
            "model": host.model_path(model),
            "targets": [host.target_location(target) for target in targets],
            "inputs": host.input_paths(inputs) if client is None else host.as_files(inputs, options.get("limit")),
            "output": output,
            "calibration": host.as_files(calibration),
            "labels": host.as_array_file(labels, "labels"),
            "diagnose": diagnose,
            "timing": timing,
        }
        if client is not None:
            return whole_result(inspect_on_cluster(client, host, dict(**keywords, **options)))
        return whole_result(host.run("inspect", dict(**keywords, **options)))


def fix(
    model: Model,
    target: Model | None = None,
    *,
    inputs: Inputs | None = None,
    min_sqnr: float | None = None,
    max_drop: float | None = None,
    labels: PathLike | ArrayLike | None = None,
    metric: Metric | None = None,
    output: PathLike | None = None,
    calibration: Inputs | None = None,
    progress: Progress | bool | None = None,
    **options: object,
) -> Result:
    """Searches for the cheapest changes that bring a quantized model to a goal.

    The result compares the fixed model with the reference on held-out samples, and its `repair` lists the changes.
    A missed goal is not an error: see `passed`.

    Args:
        target: A quantized model, or a vendor's encodings or artifacts. By default, the built-in quantizer's model.
        min_sqnr: The goal in dB, for every output.
        max_drop: The goal: the most that any task's metric, or your own `metric`, may lose.
        output: A folder for the fixed model and the result. Without it the model is not kept.
        options: Any other flag of `layerscope fix`, with underscores: `min_agreement=0.99`, `budget="90s"`.

    The other arguments are as for `inspect`.
    """
    with Host(progress) as host:
        host.metric = metric
        keywords = {
            "model": host.model_path(model),
            "target": None if target is None else host.model_path(target, "target"),
            "inputs": host.input_paths(inputs),
            "min_sqnr": min_sqnr,
            "max_drop": max_drop,
            "labels": host.as_array_file(labels, "labels"),
            "output": output,
            "calibration": host.as_files(calibration),
        }
        return whole_result(host.run("fix", dict(**keywords, **options)))


def dump(
    model: Model,
    *,
    inputs: Inputs | None = None,
    output: PathLike,
    progress: Progress | bool | None = None,
    **options: object,
) -> Path:
    """Writes every tensor of a model, one folder for each sample, and returns `output`, which can be a target.

    Args:
        inputs: As for `inspect`.
        progress: As for `inspect`. It also gets the notes on how the inputs were read.
        options: Any other flag of `layerscope dump`, with underscores: `format="raw"`, `include=["conv*"]`.
    """
    with Host(progress) as host:
        keywords = {"model": host.model_path(model), "inputs": host.input_paths(inputs), "output": output}
        for note in json.loads(host.run("dump", dict(**keywords, **options)))["notes"]:
            host.progress.message(note)
    return Path(output)


def merge(
    *shards: PathLike, output: PathLike | None = None, progress: Progress | bool | None = None, **options: object
) -> Result:
    """Concludes a run from the output folders of `inspect(..., shard="K/N", plan=FILE)`."""
    with Host(progress) as host:
        return whole_result(host.run("merge", dict(shards=shards, output=output, **options)))


def load(path: PathLike) -> Result:
    """Reads a `result.json`, or the folder that holds one."""
    return parse_result(Host().call("load", path=os.fspath(path)))


def _diff_side(host: Host, side: Any, name: str) -> str:
    if is_path(side):
        return str(os.fspath(side))
    if not isinstance(side, Mapping):
        return str(host.as_array_file(side, name))
    path = host.scratch(f"{name}.npz")
    save_arrays(path, side)
    return str(path)


def diff(
    left: PathLike | ArrayLike | Mapping[str, ArrayLike],
    right: PathLike | ArrayLike | Mapping[str, ArrayLike],
    *,
    output: PathLike | None = None,
    progress: Progress | bool | None = None,
    **options: object,
) -> Diff:
    """Compares two files or folders of tensors, two arrays, or two dicts of arrays.

    Args:
        output: A CSV file to write.
        progress: As for `inspect`.
        options: Any other flag of `layerscope diff`, with underscores: `reference="right"`, `left_type="int8"`.
    """
    with Host(progress) as host:
        paths = {"left_path": _diff_side(host, left, "left"), "right_path": _diff_side(host, right, "right")}
        return Diff(json.loads(host.run("diff", dict(**paths, output=output, **options)), object_hook=Record))
