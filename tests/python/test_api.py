"""The Python API, against the program and against NumPy."""

import _thread
import pickle
import re
import signal
import threading
import time

import layerscope
import numpy as np
import onnx
import pytest
from support import product
from support.oracle import load_samples, node, run_model, save_model, sqnr_db

FAST = {"diagnose": False, "timing": False}
RNG = np.random.default_rng(0)
W1, W2 = (RNG.normal(size=(16, 16)).astype(np.float32) for _ in range(2))
DATA = RNG.normal(size=(12, 8, 16)).astype(np.float32)


@pytest.fixture
def model(tmp_path):
    nodes = [node("MatMul", "x w1", "a"), node("Relu", "a", "b"), node("MatMul", "b w2", "y")]
    return save_model(tmp_path / "float.onnx", nodes, {"x": ["N", 8, 16]}, ["y"], {"w1": W1, "w2": W2})


def clipping_target(sample):
    a = sample["x"] @ W1
    codes = np.clip(np.round(np.maximum(a, 0) / 0.01), 0, 255).astype(np.uint8)
    return {"a": a, "b": layerscope.Quantized(codes, 0.01), "y": (codes * np.float32(0.01)) @ W2}


def test_python_and_the_program_agree(tmp_path):
    folder = product.shared("data/models/mnist")
    pair = [folder / "mnist-12.onnx", folder / "mnist-12-int8.onnx"]
    want = product.inspect(tmp_path, *pair, "--input", folder / "inputs", "--limit", 20, "--no-timing")
    for inputs in (folder / "inputs", iter(load_samples(folder / "inputs"))):
        got = layerscope.inspect(*pair, inputs=inputs, limit=20, timing=False)
        assert got.tensors == want["tensors"] and got.samples == 20
    assert layerscope.load(tmp_path) == want


def test_every_form_of_inputs_gives_the_same_figures(tmp_path, model):
    np.save(tmp_path / "x.npy", DATA)
    forms = [DATA, {"x": DATA}, list(DATA), ({"x": x[None]} for x in DATA), np.asfortranarray(DATA.astype(">f8"))]
    forms += [tmp_path / "x.npy", tmp_path.glob("*.npy"), {"x": tmp_path / "x.npy"}]
    want = sqnr_db([np.maximum(DATA @ W1, 0) @ W2], [clipping_target({"x": DATA})["y"]])
    for inputs in forms:
        result = layerscope.inspect(onnx.load(model), clipping_target, inputs=inputs, **FAST)
        assert result.samples == 12
        assert result.tensor("y").sqnr_db == pytest.approx(want, abs=1e-3)


def test_a_callable_target_is_diagnosed_on_the_callers_thread(model):
    threads = set()

    def target(sample):
        threads.add(threading.get_ident())
        return clipping_target(sample)

    finding = layerscope.inspect(model, target, inputs=DATA).findings[0]
    assert (finding.cause, finding.tensor) == ("clipping", "b")
    assert threads == {threading.get_ident()}


def test_a_callable_target_may_change_shape_and_layout(tmp_path):
    nodes = [node("Sin", "x", "a"), node("Exp", "a", "y")]
    model = save_model(tmp_path / "m.onnx", nodes, {"x": [1, 3, "h", "w"]}, ["y"])
    images = [RNG.normal(size=(1, 3, side, side + 2)).astype(np.float32) for side in range(5, 17)]

    def channels_last(sample):
        a = np.sin(sample["x"].transpose(0, 2, 3, 1)).astype(np.float16)
        return {"first": a, "second": np.exp(a)}

    for row in layerscope.inspect(model, channels_last, inputs=images).tensors:
        assert row.samples == 12 and row.sqnr_db > 60


def test_flags_are_keywords(model):
    def sqnr(**options):
        return layerscope.inspect(model, inputs=DATA, **FAST, **options).outputs[0].sqnr_db

    assert sqnr(calibration=(x / 10 for x in DATA)) + 10 < sqnr(calibration=DATA) == sqnr() < sqnr(bits=16) - 30
    assert sqnr(layer_bits={"type:MatMul": 16}) > sqnr() + 3
    assert layerscope.inspect(model, inputs=DATA, dim={"N": 4}, **FAST).samples == 3
    with pytest.raises(TypeError, match="Did you mean 'device_profile'"):
        sqnr(device_profle="am62a")


def test_only_flags_are_keywords(model):
    for keyword in ("samples_limit", "image_mean", "gates_min_sqnr", "dims", "targets"):
        with pytest.raises(TypeError, match=keyword):
            layerscope.inspect(model, inputs=DATA, **{keyword: 1})
    for keyword in ("type", "left_path"):
        with pytest.raises(TypeError, match=keyword):
            layerscope.diff(DATA, DATA, **{keyword: "int8"})


def test_the_public_names_are_the_documented_ones():
    assert {name for name in dir(layerscope) if not name.startswith("_")} == set(layerscope.__all__)
    manual = (product.ROOT / "docs/python.md").read_text()
    for name in layerscope.__all__:
        assert re.search(rf"`(layerscope\.)?{name}\b", manual), name
        assert getattr(layerscope, name).__module__ == "layerscope"


def test_an_endless_generator_stops_at_the_limit(model):
    endless = (RNG.normal(size=(8, 16)) for _ in iter(int, 1))
    assert layerscope.inspect(model, inputs=endless, limit=5, **FAST).samples == 5


def test_the_result_saves_converts_and_shows_itself(tmp_path, model):
    result = layerscope.inspect(model, inputs=DATA, output=tmp_path / "run")
    folder = result.save(tmp_path / "copy")
    for name in ("result.json", "layers.csv", "report.html"):
        assert (folder / name).read_bytes() == (tmp_path / "run" / name).read_bytes()
    assert pickle.loads(pickle.dumps(result)) == result
    assert result.to_pandas().set_index("name").sqnr_db["y"] == result.tensor("y").sqnr_db
    assert result.to_pandas("layers").target_roofline_time_us.sum() > 0
    assert f"{result.outputs[0].sqnr_db:.1f}" in repr(result)
    assert result._repr_html_().count("<") == 2 and "MatMul_a" in result._repr_html_()
    assert "about:srcdoc" in result._repr_html_()
    assert result.passed
    result.run["failure"] = "the device went away"
    assert not result.passed


def test_diff_takes_arrays_and_files(tmp_path):
    noisy = DATA + np.float32(0.01)
    assert layerscope.diff(DATA, noisy).rows[0].sqnr_db == pytest.approx(sqnr_db([DATA], [noisy]), abs=1e-4)
    assert list(layerscope.diff({"a": DATA, "b": W1}, {"a": noisy, "b": W1}).to_pandas().status) == [
        "compared",
        "identical",
    ]
    np.int8([2, 4]).tofile(tmp_path / "codes.raw")
    scaled = layerscope.diff(np.float32([1, 2]), tmp_path / "codes.raw", right_type=np.int8, right_scale=0.5)
    assert scaled.rows[0].mse == 0


def test_a_diff_prints_as_the_program_does(tmp_path):
    files = [tmp_path / "a.npy", tmp_path / "b.npy"]
    np.save(files[0], DATA)
    np.save(files[1], np.maximum(DATA, 0))
    assert str(layerscope.diff(*files, exact=True)) == product.layerscope("diff", *files, "--exact", status=1).stdout


def test_a_dump_is_a_target(tmp_path, model):
    folder = layerscope.dump(model, inputs=iter(DATA), output=tmp_path / "dumps")
    assert {row.status for row in layerscope.inspect(model, folder, inputs=DATA, **FAST).tensors} == {"identical"}


def test_fix_writes_a_model_that_meets_the_goal(tmp_path, model):
    result = layerscope.fix(model, inputs=iter(DATA), min_sqnr=50, budget=40, output=tmp_path / "out")
    assert result.passed and result.repair.before.sqnr_db < 45 and result.repair.changes
    assert f"{result.repair.changes[0].tensor}: " in str(result).partition("Changes")[2]
    samples = [{"x": x[None]} for x in DATA]
    want, got = ([s["y"] for s in run_model(path, samples)] for path in (model, tmp_path / "out/fixed.onnx"))
    assert sqnr_db(want, got) > 50


def test_errors_are_specific_and_the_users_own_pass_through(model):
    def broken(*_):
        raise ZeroDivisionError

    for arguments, options, error, message in [
        (["missing.onnx"], {"inputs": DATA}, layerscope.InputError, "missing.onnx"),
        ([model], {"inputs": [DATA[0], DATA[0].T]}, layerscope.InputError, "sample 1: found float32 16x8"),
        ([model], {"inputs": iter([])}, layerscope.InputError, "empty"),
        ([model], {"inputs": [(DATA[0], 3)]}, layerscope.InputError, "Leave labels out"),
        ([model], {"inputs": DATA * 1j}, layerscope.InputError, "complex"),
        ([model], {"inputs": DATA, "limit": "five"}, layerscope.InputError, "limit"),
        ([model, lambda sample: [DATA]], {"inputs": DATA}, layerscope.InputError, "expected a dict"),
        ([model, lambda _: {"y": layerscope.Quantized([1], 1, 0.5)}], {"inputs": DATA}, ValueError, "zero point"),
        ([model, broken], {"inputs": DATA}, ZeroDivisionError, None),
        ([model], {"inputs": map(broken, DATA)}, ZeroDivisionError, None),
    ]:
        with pytest.raises(error, match=message):
            layerscope.inspect(*arguments, **options)
    assert layerscope.inspect(model, inputs=DATA, **FAST).samples == 12


def test_other_threads_run_and_ctrl_c_stops_the_work(model):
    class Watcher(layerscope.Progress):
        done = 0

        def advance(self, units):
            self.done += units

    def interrupt():
        while progress.done == 0:
            time.sleep(0.01)
        _thread.interrupt_main()

    # A shell's background job starts with the signal ignored.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    progress = Watcher()
    threading.Thread(target=interrupt, daemon=True).start()
    with pytest.raises(KeyboardInterrupt):
        layerscope.inspect(model, model, random=10**9, progress=progress)
    assert layerscope.inspect(model, inputs=DATA, **FAST).samples == 12
