"""`inspect` as a user meets it: its figures, files, messages and manners."""

import csv
import re
import shutil

import numpy as np
import onnx
import pytest
from support import oracle
from support.oracle import node
from support.product import DIGITS, inspect, layerscope, peak_mb, rows

FLOAT, INT8, INPUTS = DIGITS / "float.onnx", DIGITS / "int8.onnx", DIGITS / "inputs.npy"
PAIR = (FLOAT, INT8, "--input", INPUTS)


def test_every_figure_agrees_with_numpy(tmp_path):
    result = inspect(tmp_path, *PAIR, "--labels", DIGITS / "labels.txt")
    samples = [{"image": image[None]} for image in np.load(INPUTS)]
    reference, target = (oracle.run_model(model, samples, every_tensor=True) for model in (FLOAT, INT8))
    compared = [row for row in result["tensors"] if row["status"] == "compared"]
    assert len(compared) == 6
    for row in compared:
        r = np.concatenate([run[row["name"]] for run in reference]).astype(np.float64)
        t = np.concatenate([run[row["target"]] for run in target]).astype(np.float64)
        e, norm = t - r, np.linalg.norm
        expected = {
            "sqnr_db": oracle.sqnr_db(r, t),
            "cosine": np.vdot(r, t) / norm(r) / norm(t),
            "mse": np.mean(e**2),
            "max_abs_error": np.abs(e).max(),
            "relative_euclidean": norm(e) / norm(r),
            "mean_abs_error": np.abs(e).mean(),
            "max_error_steps": np.abs(e).max() / row["encoding"]["scale"][0],
        }
        # Two builds of ONNX Runtime may round a few values to neighbouring codes.
        assert {name: row[name] for name in expected} == pytest.approx(expected, rel=1e-3)
        assert row["worst_sample"]["index"] == np.argmin([oracle.sqnr_db([a], [b]) for a, b in zip(r, t)])
        assert row["median_abs_error"] == pytest.approx(np.median(np.abs(e)), rel=0.03)

    labels = np.loadtxt(DIGITS / "labels.txt")
    for field, runs in (("reference_top1", reference), ("target_top1", target)):
        assert result["outputs"][0][field] == np.mean([run["scores"].argmax() for run in runs] == labels)
    weights = {w.name: onnx.numpy_helper.to_array(w) for w in onnx.load(FLOAT).graph.initializer}
    dequantized = target[0]["conv2.weight_DequantizeLinear_Output"]
    assert rows(result, "weights")["conv2.weight"]["sqnr_db"] == pytest.approx(
        oracle.sqnr_db(weights["conv2.weight"], dequantized)
    )
    table = list(csv.DictReader((tmp_path / "layers.csv").open()))
    assert float(next(line for line in table if line["name"] == "scores")["sqnr_db"]) == pytest.approx(
        result["outputs"][0]["sqnr_db"]
    )


def test_the_thread_count_changes_nothing(tmp_path):
    faulty = (FLOAT, DIGITS / "int8-faulty.onnx", "--input", INPUTS, "--no-timing")
    one, many = (inspect(tmp_path / str(threads), *faulty, "--threads", threads) for threads in (1, 4))
    assert {**one, "run": None} == {**many, "run": None}


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("absent.onnx", None, "no such file"),
        ("cut.onnx", INT8.read_bytes()[:3000], "truncated"),
        ("empty.onnx", b"", "empty"),
        ("model.tflite", b"\x1c\0\0\0TFL3" + bytes(64), "damaged"),
        ("notes.txt", b"hello there", "expected an .onnx model"),
    ],
)
def test_a_bad_target_is_named(name, content, message, tmp_path):
    if content is not None:
        (tmp_path / name).write_bytes(content)
    done = layerscope("inspect", FLOAT, tmp_path / name, "--input", INPUTS, "-o", tmp_path / "out", status=2)
    assert name in done.stderr and message in done.stderr
    assert done.stdout == ""


def test_an_input_of_the_wrong_shape_is_named(tmp_path):
    np.save(tmp_path / "wide.npy", np.zeros((1, 1, 8, 9), np.float32))
    done = layerscope("inspect", FLOAT, INT8, "--input", tmp_path / "wide.npy", "-o", tmp_path / "out", status=2)
    assert all(part in done.stderr for part in ("wide.npy", "1x1x8x9", "1x1x8x8"))


def test_a_too_new_opset_states_the_limit(tmp_path):
    model = oracle.save_model(tmp_path / "new.onnx", [node("Relu", "x", "y")], {"x": [4]}, ["y"], opset=26)
    assert "up to 25" in layerscope("inspect", model, model, "--random", 1, "-o", tmp_path, status=2).stderr


def test_names_do_not_become_spreadsheet_formulas(tmp_path):
    model = oracle.save_model(
        tmp_path / "m.onnx", [node("Relu", ["x"], ["=1+cmd()"], name="@a")], {"x": [4]}, ["=1+cmd()"]
    )
    inspect(tmp_path, model, model, "--random", 1)
    cells = [cell for line in csv.reader((tmp_path / "layers.csv").open()) for cell in line]
    assert "'=1+cmd()" in cells
    assert not any(cell.startswith(("=", "@")) for cell in cells)


def test_names_of_test_cases_never_escape_or_collide(tmp_path):
    names = ["../../up", "/root", "a/b", "A_B", "层", "x" * 300, "x" * 301]
    nodes = [node("Tanh", [before], [after]) for before, after in zip(["x", *names], names)]
    model = oracle.save_model(tmp_path / "m.onnx", nodes, {"x": [4]}, names[-1:])
    out = tmp_path / "deep" / "down"
    inspect(out, model, model, "--random", 1, "--no-timing", *(f"--reproduce={name}" for name in names))
    cases = list(tmp_path.rglob("model.onnx"))
    assert {case.parent.parent for case in cases} == {out / "reproduce"}
    assert len({case.parent.name.lower() for case in cases}) == len(names)
    assert sorted(onnx.load(case).graph.output[0].name for case in cases) == sorted(names)


def test_memory_does_not_grow_with_the_samples(tmp_path):
    nodes = [node("Neg", f"t{i}", f"t{i + 1}") for i in range(50)]
    model = oracle.save_model(tmp_path / "m.onnx", nodes, {"t0": [1, 4, 256, 256]}, ["t50"])  # 1 MiB each.
    few, many = (peak_mb("inspect", model, model, "--random", n, "--threads", 1, "-o", tmp_path) for n in (4, 400))
    assert many <= 1.1 * few


def external_model(folder, location, offset=0):
    """y = x + w, where w is 2048 twos stored outside the model."""
    folder.mkdir(parents=True, exist_ok=True)
    path = oracle.save_model(folder / "model.onnx", [node("Add", "x w", "y")], {"x": [2048]}, ["y"], {"w": TWOS})
    model = onnx.load(path)
    weights = model.graph.initializer[0]
    weights.ClearField("raw_data")
    weights.data_location = onnx.TensorProto.EXTERNAL
    weights.external_data.add(key="location", value=str(location))
    weights.external_data.add(key="offset", value=str(offset))
    path.write_bytes(model.SerializeToString())
    return path


TWOS = np.full(2048, 2, np.float32)


def assert_adds_two(model, out):
    np.save(out.with_suffix(".npy"), np.zeros(2048, np.float32))
    result = inspect(out, model, model, "--input", out.with_suffix(".npy"))
    assert result["outputs"][0]["reference_range"] == {"min": 2, "max": 2}


def test_weights_beyond_four_gigabytes_of_a_sparse_file(tmp_path):
    model = external_model(tmp_path, "weights.bin", offset=2**32 + 4096)
    assert "weights.bin" in layerscope("inspect", model, model, "--random", 1, "-o", tmp_path / "out", status=2).stderr
    with (tmp_path / "weights.bin").open("wb") as file:
        file.seek(2**32 + 4096)
        file.write(TWOS.tobytes())
    assert_adds_two(model, tmp_path / "out")


@pytest.mark.parametrize("way", ["parent", "absolute", "link"])
def test_external_weights_cannot_lead_outside_the_folder(way, tmp_path):
    TWOS.tofile(tmp_path / "private.bin")
    location = {"parent": "../private.bin", "absolute": tmp_path / "private.bin", "link": "link.bin"}[way]
    model = external_model(tmp_path / "model", location)
    (tmp_path / "model" / "link.bin").symlink_to(tmp_path / "private.bin")
    assert "outside" in layerscope("inspect", model, model, "--random", 1, "-o", tmp_path / "out", status=2).stderr


def test_a_hugging_face_cache_with_its_links_loads(tmp_path):
    blobs, revision = tmp_path / "blobs", tmp_path / "snapshots" / "abc" / "onnx"
    shutil.move(external_model(blobs, "model.onnx_data"), blobs / "1111")
    TWOS.tofile(blobs / "2222")
    revision.mkdir(parents=True)
    (revision / "model.onnx").symlink_to("../../../blobs/1111")
    (revision / "model.onnx_data").symlink_to("../../../blobs/2222")
    assert_adds_two(revision / "model.onnx", tmp_path / "out")


def test_recurrent_state_is_each_sides_own(tmp_path):
    def accumulator(name, gain):
        nodes = [node("Mul", "state gain", "kept"), node("Add", "kept x", "next")]
        return oracle.save_model(
            tmp_path / name, nodes, {"x": [1, 4], "state": [1, 4]}, ["next"], {"gain": np.float32(gain)}
        )

    np.save(tmp_path / "ones.npy", np.ones((20, 4), np.float32))
    models = accumulator("a.onnx", 1), accumulator("b.onnx", 0.5)
    result = inspect(tmp_path / "out", *models, "--input", f"x={tmp_path / 'ones.npy'}", "--state", "next=state")
    assert result["outputs"][0]["reference_range"]["max"] == 20
    assert result["outputs"][0]["target_range"]["max"] == pytest.approx(2, abs=1e-4)


def test_conversions_are_charged_to_their_layer(tmp_path):
    """Checks which layer pays and that the parts add up, never how long anything takes."""
    rng = np.random.default_rng(0)
    nodes = [node("Sin", "x", "a"), node("MatMul", "a w", "b"), node("Cos", "b", "y")]
    weights = {"w": rng.normal(0, 0.1, (256, 256)).astype(np.float32)}
    reference = oracle.save_model(tmp_path / "a.onnx", nodes, {"x": [256, 256]}, ["y"], weights)
    samples = [{"x": rng.normal(0, 1, (256, 256)).astype(np.float32)}]
    target = oracle.quantize_static(reference, tmp_path / "b.onnx", samples, op_types_to_quantize=["MatMul"])
    result = inspect(tmp_path / "out", reference, target, "--random", 1, "--no-diagnose")

    times = {(layer["nodes"][0], time["side"]): time for layer in result["layers"] for time in layer["times"]}
    assert set(times) == {(name, side) for name in ("Sin_a", "MatMul_b", "Cos_y") for side in ("reference", "target")}
    assert {key for key, time in times.items() if time["conversion_us"]} == {("MatMul_b", "target")}
    assert times["MatMul_b", "target"]["time_us"] > times["MatMul_b", "target"]["conversion_us"]
    assert sum(time["share"] for time in times.values()) == pytest.approx(2)
    assert {time["source"] for time in [*times.values(), *result["total_times"]]} == {"measured"}


def test_a_flag_for_another_kind_of_target_is_pointed_out(tmp_path):
    assert "--bits had no effect" in inspect(tmp_path, *PAIR, "--limit", 1, "--bits", 16)["notes"][0]
    assert "--device-profile am62a" in inspect(tmp_path, *PAIR, "--limit", 1, "--device", "am62a")["notes"][0]


def test_a_stage_that_repeats_the_one_before_is_not_blamed(tmp_path):
    model = onnx.load(FLOAT)
    place = [n.name for n in model.graph.node].index("conv2/Relu")
    model.graph.node[place].output[0] = "before"
    model.graph.node.insert(place + 1, node("Mul", "before gain", "conv2"))
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.float32(1.5), "gain"))
    onnx.save(model, tmp_path / "wrong.onnx")
    samples = [{"image": image[None]} for image in np.load(INPUTS)]
    quantized = oracle.quantize_static(tmp_path / "wrong.onnx", tmp_path / "int8.onnx", samples)
    inputs = ("--input", INPUTS, "--limit", 8)
    layerscope("dump", quantized, *inputs, "-o", tmp_path / "board")
    result = inspect(tmp_path / "out", FLOAT, tmp_path / "wrong.onnx", quantized, tmp_path / "board", *inputs)
    assert {finding["stage"] for finding in result["findings"]} == {"wrong.onnx"}


def test_labels_that_count_from_one_get_a_note(tmp_path):
    labels = np.loadtxt(DIGITS / "labels.txt", int)
    for first, told in ((0, []), (1, [f"so {np.sum(labels == 9)} labels beyond"])):
        np.savetxt(tmp_path / "labels.txt", labels + first, "%d")
        notes = inspect(tmp_path / "out", *PAIR, "--no-diagnose", "--labels", tmp_path / "labels.txt")["notes"]
        assert re.findall(r"so \d+ labels beyond", " ".join(notes)) == told
