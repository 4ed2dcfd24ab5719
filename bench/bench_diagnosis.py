"""How often the first finding names a planted fault, beside the usual rule "the first cosine under 0.99"."""

import argparse
import importlib.util
import json
import re
import subprocess
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime as ort

from bench.common import BINARY, print_table
from bench.operator_faults import OperatorFault, operator_faults
from bench.planted_faults import PLANTER, Fault, Planted, planted, zoo_models
from bench.trained_models import TRAINED

FALSE_ALARMS = {"mismatch", "overflow", "input"}
PAIRS_PER_MODEL = 8
DUMPED_SAMPLES = 4
PARTS = ("onnx", "dumps", "healthy", "two", "operators")
OPERATOR_FAULTS_PER_KIND = 2

Json = dict[str, Any]


def load_planter() -> Any:
    spec = importlib.util.spec_from_file_location("plant_faults", PLANTER)
    assert spec is not None and spec.loader is not None
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def inspect(case: Planted, target: Path, *flags: str, binary: Path = BINARY) -> Json:
    with tempfile.TemporaryDirectory() as out:
        command = [binary, "inspect", case.reference, target, "--input", case.inputs, "-o", out, "--no-timing", *flags]
        done = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False)
        if done.returncode != 0:
            raise RuntimeError(f"{target}: {done.stderr}")
        result: Json = json.loads((Path(out) / "result.json").read_text())
    result["findings"] = [finding for finding in result["findings"] if finding["cause"] != "runtime"]
    return result


def inspect_dumps(case: Planted, model: Any, binary: Path = BINARY) -> Json:
    """Gives only what a device would: each quantized tensor as raw float32, under its name in the reference."""
    known = {name for node in onnx.load(case.reference).graph.node for name in node.output}
    known |= {value.name for value in model.graph.input}
    listed = {value.name for value in model.graph.output}
    taps = {name: name for name in listed}
    for node in model.graph.node:
        name = node.output[0].removesuffix("_DequantizeLinear_Output")
        if node.op_type == "DequantizeLinear" and name in known and name not in listed:
            taps[name] = node.output[0]
    tapped = onnx.ModelProto.FromString(model.SerializeToString())
    tapped.graph.output.extend(onnx.ValueInfoProto(name=tap) for tap in taps.values() if tap not in listed)
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    session = ort.InferenceSession(tapped.SerializeToString(), options)
    samples = sorted(case.inputs.glob("*.npz"))[:DUMPED_SAMPLES]
    with tempfile.TemporaryDirectory() as folder:
        for index, sample in enumerate(samples):
            (Path(folder) / str(index)).mkdir()
            for name, value in zip(taps, session.run(list(taps.values()), dict(np.load(sample)))):
                value.astype(np.float32).tofile(Path(folder) / str(index) / f"{name.replace('/', '_')}.raw")
        return inspect(case, Path(folder), "--limit", str(len(samples)), binary=binary)


class Replanter:
    """Plants the cached faults again in the healthy model, whose tensors still have their names."""

    def __init__(self, case: Planted) -> None:
        self.planter, self.healthy = load_planter(), onnx.load(case.healthy)
        self.sites = [q.input[0].removesuffix("_QuantizeLinear_Input") for q, _, _ in self.planter.sites(self.healthy)]

    def plant(self, faults: Sequence[Fault]) -> Any:
        model = self.healthy
        for fault in faults:
            model, _ = self.planter.plant(model, self.sites.index(fault.tensor), fault.model.stem.split("_")[1])
        return model


def fault_pairs(case: Planted, seed: int) -> Iterator[tuple[Fault, Fault]]:
    pairs = [(a, b) for i, a in enumerate(case.faults) for b in case.faults[:i] if a.tensor != b.tensor]
    for index in np.random.default_rng(seed).permutation(len(pairs))[:PAIRS_PER_MODEL]:
        yield pairs[index]


def planted_operators(case: Planted, seed: int, per_kind: int) -> Iterator[OperatorFault]:
    """Those that cost the outputs as much as the other planted faults."""
    planter = load_planter()
    samples = [dict(np.load(path)) for path in sorted(case.inputs.glob("*.npz"))[:DUMPED_SAMPLES]]
    healthy, expected = onnx.load(case.healthy), planter.run(onnx.load(case.reference), samples)
    healthy_db = planter.output_db(expected, planter.run(healthy, samples))

    def matters(model: Any) -> bool:
        return bool(planter.output_db(expected, planter.run(model, samples)) <= healthy_db - planter.MIN_COST_DB)

    return operator_faults(healthy, seed, per_kind, matters)


def operator_objection(fault: OperatorFault, result: Json) -> str:
    """Empty if the fault is explained and proved, or gets no proof where no small edit explains it."""
    findings = [finding for finding in result["findings"] if not finding["slice"]]
    if fault.says is None:
        return " ".join(finding["evidence"] for finding in findings if finding["proof"])
    first: Json = findings[0] if findings else {"proof": None, "evidence": "no finding"}
    right = first["proof"] and fault.node in first["nodes"] and re.search(fault.says, first["proof"]["edit"])
    return "" if right else f"at {fault.node}, found {first.get('tensor')}: {first['evidence']}"


def score_operators(seed: int) -> None:
    score = Score()
    for case in zoo_models(seed):
        for fault in planted_operators(case, seed, OPERATOR_FAULTS_PER_KIND):
            objection = operator_objection(fault, inspect_dumps(case, fault.model))
            score.add("Explained" if fault.says else "Outside all families: no false explanation", not objection, "")
            if objection:
                print(f"miss: {case.name}/{fault.name} {objection}", flush=True)
    table = [[column, f"{score.right[column]}/{tried}"] for column, tried in score.tried.items()]
    print_table("Faults of operators in the zoo, as 8-bit dumps", ["", "Right"], table)


def cosine_rule(result: Json) -> str | None:
    below = (row["name"] for row in result["tensors"] if row["cosine"] is not None and row["cosine"] < 0.99)
    return next(below, None)


class Score:
    def __init__(self) -> None:
        self.right: Counter[str] = Counter()
        self.tried: Counter[str] = Counter()

    def add(self, column: str, right: bool, label: str, result: Json | None = None) -> None:
        self.tried[column] += 1
        self.right[column] += right
        if not right and result is not None:
            found = [(finding["cause"], finding["tensor"]) for finding in result["findings"][:3]]
            print(f"miss, {column}: {label}; found {found}", flush=True)

    def add_fault(self, form: str, fault: Fault, result: Json) -> None:
        top = result["findings"][0] if result["findings"] else {}
        label = f"{fault.model.parent.name}/{fault.model.name} at {fault.tensor}"
        located = top.get("tensor") == fault.tensor
        self.add(f"{form}: tensor", located, label, result)
        self.add(
            f"{form}: tensor and cause", located and top["cause"] == fault.cause, label, result if located else None
        )


def score_model(case: Planted, parts: Sequence[str], seed: int) -> Score:
    score, replanter = Score(), Replanter(case)
    for fault in case.faults if "onnx" in parts else []:
        result = inspect(case, fault.model)
        score.add("Cosine rule: tensor", cosine_rule(result) == fault.tensor, "")
        score.add_fault("ONNX", fault, result)
    for fault in case.faults if "dumps" in parts else []:
        score.add_fault("Dumps", fault, inspect_dumps(case, replanter.plant([fault])))
    for pair in fault_pairs(case, seed) if "two" in parts else []:
        with tempfile.TemporaryDirectory() as folder:
            model = replanter.plant(pair)
            replanter.planter.scramble(model, np.random.default_rng(seed))
            onnx.save(model, Path(folder) / "two.onnx")
            result = inspect(case, Path(folder) / "two.onnx")
        named = {finding["tensor"] for finding in result["findings"][:3]}
        label = f"{case.name} with " + " and ".join(f"{fault.model.name} at {fault.tensor}" for fault in pair)
        score.add("Two faults: both in the first three", {fault.tensor for fault in pair} <= named, label, result)
    for result in [inspect(case, case.healthy), inspect_dumps(case, replanter.healthy)] if "healthy" in parts else []:
        quiet = not FALSE_ALARMS & {finding["cause"] for finding in result["findings"]}
        score.add("Healthy: no false alarm", quiet, case.name, result)
    return score


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=TRAINED, default=list(TRAINED))
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--seed", type=int, default=0, help="another seed plants other faults")
    arguments = parser.parse_args()
    ort.set_default_logger_severity(3)
    total, rows = Score(), {}
    if "operators" in arguments.parts:
        score_operators(arguments.seed)
    if arguments.parts == ["operators"]:
        return
    for name in arguments.models:
        case = planted(name, arguments.seed)
        score = rows[f"{name} ({case.healthy_db:.0f} dB)"] = score_model(case, arguments.parts, arguments.seed)
        total.right.update(score.right)
        total.tried.update(score.tried)
    columns = list(total.tried)
    table = [[name, *(f"{s.right[c]}/{s.tried[c]}" for c in columns)] for name, s in {**rows, "All": total}.items()]
    table.append(["", *(f"{total.right[c] / total.tried[c]:.1%}" for c in columns)])
    print_table("Diagnosis of planted faults", ["Model (healthy SQNR)", *columns], table)


if __name__ == "__main__":
    main()
