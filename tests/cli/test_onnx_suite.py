"""ONNX's own backend test data: every model against itself is identical, or is refused clearly."""

from pathlib import Path

import onnx
import onnxruntime as ort
import pytest
from onnx import numpy_helper
from support.product import layerscope, load_result

CASES = sorted(path.parent for path in (Path(onnx.__file__).parent / "backend/test/data").glob("*/*/model.onnx"))


def read_input(path, declared):
    for kind, message, to_value in [
        ("sequence_type", onnx.SequenceProto, numpy_helper.to_list),
        ("optional_type", onnx.OptionalProto, numpy_helper.to_optional),
    ]:
        if declared.type.HasField(kind):
            return to_value(message.FromString(path.read_bytes()))
    return numpy_helper.to_array(onnx.load_tensor(path))


def stock_runtime_runs(case):
    """Also true where it loads a case whose types NumPy lacks, which its Python binding cannot pass."""
    graph = onnx.load(case / "model.onnx").graph
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    try:
        session = ort.InferenceSession(case / "model.onnx", options)
        if any(
            value.type.tensor_type.elem_type >= onnx.TensorProto.BFLOAT16 for value in [*graph.input, *graph.output]
        ):
            return True
        declared = {value.name: value for value in graph.input}
        names = [port.name for port in session.get_inputs()]
        files = (case / "test_data_set_0" / f"input_{index}.pb" for index in range(len(names)))
        session.run(None, {name: read_input(file, declared[name]) for name, file in zip(names, files)})
    except Exception:
        return False
    return True


def check(case, out):
    """Returns the refusal's message, or None where the case works."""
    model = case / "model.onnx"
    inputs = ["--input", case / "test_data_set_0"] if any(case.glob("test_data_set_0/input_*")) else []
    done = layerscope("inspect", model, model, *inputs, "-o", out, status=None, timeout=120)
    if done.returncode == 2:
        assert done.stderr.startswith("layerscope: ") and "internal error" not in done.stderr, done.stderr
        return done.stderr
    assert done.returncode == 0, f"status {done.returncode}: {done.stderr}"
    result = load_result(out)
    assert not result["findings"], result["findings"][0]
    for row in result["outputs"] + result["tensors"]:
        assert row["status"] not in ("compared", "unpaired"), (row["name"], row["status"], row["reason"])
    return None


def assert_cases_work(cases, tmp_path, most_refused):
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
    assert len(refused) <= most_refused * runnable


def test_a_spread_of_cases(tmp_path):
    assert len(CASES) > 1000
    assert_cases_work(CASES[::15], tmp_path, most_refused=0.03)


@pytest.mark.optional
def test_every_case(tmp_path):
    assert_cases_work(CASES, tmp_path, most_refused=0.01)
