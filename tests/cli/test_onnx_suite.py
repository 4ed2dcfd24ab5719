"""ONNX's own backend test data: every model against itself is identical, or is refused clearly."""

from pathlib import Path

import onnx
import onnxruntime as ort
import pytest
from onnx import numpy_helper
from support.product import layerscope, load_result

CASES = sorted(path.parent for path in (Path(onnx.__file__).parent / "backend/test/data").glob("*/*/model.onnx"))


def stock_runtime_runs(case):
    """False also for a case with sequences or optionals at its inputs or outputs."""
    graph = onnx.load(case / "model.onnx").graph
    if not all(value.type.HasField("tensor_type") for value in [*graph.input, *graph.output]):
        return False
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    try:
        session = ort.InferenceSession(case / "model.onnx", options)
        feeds = {}
        for index, port in enumerate(session.get_inputs()):
            tensor = onnx.load_tensor(case / "test_data_set_0" / f"input_{index}.pb")
            feeds[port.name] = numpy_helper.to_array(tensor)
        session.run(None, feeds)
    except Exception:
        return False
    return True


def check(case, out):
    """Returns the refusal's message, or None where the case works."""
    model = case / "model.onnx"
    done = layerscope("inspect", model, model, "--input", case / "test_data_set_0", "-o", out, status=None, timeout=120)
    if done.returncode == 2:
        assert done.stderr.startswith("layerscope: ") and "internal error" not in done.stderr, done.stderr
        return done.stderr
    assert done.returncode == 0, f"status {done.returncode}: {done.stderr}"
    result = load_result(out)
    assert not result["findings"], result["findings"][0]
    for row in result["outputs"] + result["tensors"]:
        assert row["status"] not in ("compared", "unpaired"), (row["name"], row["status"], row["reason"])
    return None


def assert_cases_work(cases, tmp_path):
    faults, refused, runnable = [], {}, 0
    for case in cases:
        stock = stock_runtime_runs(case)
        runnable += stock
        try:
            refusal = check(case, tmp_path)
        except AssertionError as error:
            faults.append(f"{case.name}: {str(error)[:300]}")
            continue
        if refusal and stock:
            refused[case.name] = refusal
    print(f"{len(cases)} cases; {runnable - len(refused)} work of the {runnable} that stock ONNX Runtime runs")
    print(*(f"{name}: {message[-200:]}" for name, message in refused.items()), sep="")
    assert not faults, "\n".join(faults)
    assert len(refused) <= 0.05 * runnable


def test_a_spread_of_cases(tmp_path):
    assert len(CASES) > 1000
    assert_cases_work(CASES[::15], tmp_path)


@pytest.mark.optional
def test_every_case(tmp_path):
    assert_cases_work(CASES, tmp_path)
