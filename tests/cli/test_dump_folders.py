"""Folders of dumps as targets: what is inferred about them, and what is never explained away."""

import json
import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest
from support.dumps import anonymous, break_tensor, nhwc, small_cnn, write_dumps
from support.oracle import node, quantize_static, run_model, save_model, save_samples
from support.product import inspect, layerscope, rows

LAYERS = ["/stem/relu", "/block/relu", "/block/conv2", "/block/sum", "/head/pool", "logits"]
CLOSE_DB = 100  # Two float32 runs of one model.


def underscored(_index, name):
    return name.replace("/", "_") + ".raw"


class Case:
    def __init__(self, folder, **shape):
        self.folder = folder
        self.model, self.samples = small_cnn(folder / "model.onnx", **shape)
        self.inputs = save_samples(folder / "inputs", self.samples)

    def values(self, change=lambda value: value, names=LAYERS, model=None):
        runs = run_model(model or self.model, self.samples, every_tensor=True)
        return [{name: change((run | sample)[name]) for name in names} for run, sample in zip(runs, self.samples)]

    def broken(self, tensor, kind, source=None, name="broken"):
        model = onnx.load(source or self.model)
        example = run_model(source or self.model, self.samples[:1], every_tensor=True)[0][tensor]
        onnx.save(break_tensor(model, tensor, kind, example, np.random.default_rng(0)), self.folder / f"{name}.onnx")
        return self.folder / f"{name}.onnx"

    def inspect(self, values, file_name=anonymous, *flags, **options):
        dumps = write_dumps(self.folder / "dumps", values, file_name, **options)
        return inspect(self.folder / "out", self.model, dumps, "--input", self.inputs, *flags)


@pytest.fixture
def case(tmp_path):
    return Case(tmp_path)


def assert_all_agree(result, names=LAYERS, least_db=CLOSE_DB):
    for name in names:
        row = rows(result)[name]
        assert row["status"] == "identical" or (row["status"] == "compared" and row["sqnr_db"] > least_db), row


def targets(result, names=LAYERS):
    return [rows(result)[name]["target"] for name in names]


def first_finding(result):
    return result["findings"][0]["tensor"], result["findings"][0]["cause"]


def says(row, words):
    return any(words in inference for inference in row["inferences"])


@pytest.mark.parametrize(
    "file_name",
    [
        underscored,
        lambda _, name: name.lstrip("/") + ".npy",
        lambda _, name: name.replace("/", "%2F") + ".txt",
        lambda index, name: f"{index:04}_{name.replace('/', '-').upper()}_nhwc_float.bin",
        lambda _, name: f"mynet.{name.replace('/', '.')}.tensor",
    ],
)
def test_mangled_names(case, file_name):
    result = case.inspect(case.values(), file_name)
    assert_all_agree(result)
    assert {rows(result)[name]["paired_by"] for name in LAYERS} == {"name"}
    assert rows(result)["/stem/conv"]["status"] == "fused"
    assert rows(result)["/head/flat"]["status"] == "unpaired"


@pytest.mark.parametrize("sample_folder", ["{}", "Result_{}"])
def test_sample_folders_are_taken_in_natural_order(case, sample_folder):
    case.samples = [{"image": case.samples[0]["image"] * (index + 1)} for index in range(12)]
    save_samples(case.inputs, case.samples)
    result = case.inspect(case.values(), sample_folder=sample_folder)
    assert result["samples"] == 12
    assert_all_agree(result)


def test_slashes_as_folders_are_not_samples(case):
    shutil.rmtree(case.inputs)
    save_samples(case.inputs, case.samples[:1])
    result = case.inspect(case.values(names=LAYERS[:-1])[:1], lambda _, name: name[1:] + ".raw", sample_folder=".")
    assert_all_agree(result, LAYERS[:-1])


def test_one_archive_for_each_sample(case):
    dumps = save_samples(case.folder / "archives", case.values())
    assert_all_agree(inspect(case.folder / "out", case.model, dumps, "--input", case.inputs))


@pytest.mark.parametrize("file_name", [anonymous, underscored, lambda index, _: f"{index}.npy"])
def test_channels_last_is_found_when_all_sizes_are_equal(case, file_name):
    result = case.inspect(case.values(nhwc), file_name)
    assert_all_agree(result)
    assert result["findings"] == []
    row = rows(result)["/block/sum"]
    assert row["permutation"] == [0, 3, 1, 2]
    assert says(row, "NHWC")
    assert 0.9 < row["confidence"] < 1


def test_the_layout_of_a_constant_cannot_be_told(tmp_path):
    model = save_model(tmp_path / "m.onnx", [node("Relu", "x", "y")], {"x": [1, 4, 4, 4]}, ["y"])
    ones = np.ones((1, 4, 4, 4), np.float32)
    inputs = save_samples(tmp_path / "inputs", [{"x": ones}])
    result = inspect(
        tmp_path / "out", model, write_dumps(tmp_path / "d", [{"y": ones}], underscored), "--input", inputs
    )
    assert rows(result)["y"]["status"] == "identical"
    assert says(rows(result)["y"], "cannot be told")
    assert result["findings"] == []


@pytest.mark.parametrize(
    "pad",
    [
        lambda v: np.pad(nhwc(v), [(0, 0)] * 3 + [(0, -v.shape[1] % 16)], constant_values=7),
        lambda v: np.pad(v, [(0, 0)] * 3 + [(0, -v.shape[3] % 8)]),
        lambda v: np.pad(nhwc(v), [(0, 0), (0, 0), (0, -v.shape[3] % 4), (0, -v.shape[1] % 8)]),
    ],
)
def test_padding(tmp_path, pad):
    case = Case(tmp_path, channels=5, size=7)
    result = case.inspect(case.values(pad, LAYERS[:4]))
    assert_all_agree(result, LAYERS[:4])
    assert says(rows(result)["/block/sum"], "padding")


def test_float16_is_told_from_the_bytes(case):
    result = case.inspect(case.values(lambda value: nhwc(value).astype(np.float16)))
    assert_all_agree(result, least_db=60)
    assert says(rows(result)["/block/sum"], "float16")


@pytest.mark.parametrize(
    ("dtype", "scale", "zero_point", "file_name"),
    [
        (np.uint8, 0.04, 100, anonymous),
        (np.int8, 0.04, -20, underscored),
        (np.int16, 0.0003, 0, anonymous),
        (np.uint8, 0.04, 100, lambda index, _: f"{index}.txt"),
    ],
)
def test_raw_codes(case, dtype, scale, zero_point, file_name):
    def encode(value):
        return np.clip(np.round(nhwc(value) / scale) + zero_point, np.iinfo(dtype).min, np.iinfo(dtype).max)

    result = case.inspect(case.values(lambda value: encode(value).astype(dtype), LAYERS[:4]), file_name)
    assert_all_agree(result, LAYERS[:4], least_db=28)
    for name in LAYERS[:4]:
        row = rows(result)[name]
        assert row["encoding"]["scale"] == [pytest.approx(scale, rel=0.005)]
        assert row["encoding"]["zero_point"] == [zero_point]
        assert says(row, "not dequantized")
        assert "not_dequantized" in row["flags"]


@pytest.mark.parametrize("file_name", [anonymous, underscored])
def test_a_gain_is_a_fault_and_is_never_rescaled(case, file_name):
    result = case.inspect(case.values(nhwc, model=case.broken("/block/conv2", "gain")), file_name)
    row = rows(result)["/block/conv2"]
    assert row["cosine"] == pytest.approx(1)
    assert row["sqnr_db"] == pytest.approx(20 * np.log10(2), abs=1e-3)
    assert first_finding(result) == ("/block/conv2", "mismatch")


@pytest.mark.parametrize("kind", ["noise", "zeros", "channels"])
@pytest.mark.parametrize("file_name", [anonymous, underscored])
def test_a_broken_layer_and_its_victims_are_paired(case, kind, file_name):
    result = case.inspect(case.values(nhwc, model=case.broken("/block/relu", kind)), file_name)
    assert targets(result) == [file_name(index, name).removesuffix(".raw") for index, name in enumerate(LAYERS)]
    assert first_finding(result) == ("/block/relu", "mismatch")


def test_a_layer_that_scrambles_its_output_is_not_taken_for_a_layout(case):
    model = onnx.load(case.model)
    model.graph.node[3].output[0] = "straight"
    model.graph.node.insert(4, node("Transpose", "straight", "/block/relu", perm=[0, 2, 3, 1]))
    onnx.save(model, case.folder / "scrambled.onnx")
    result = case.inspect(case.values(model=case.folder / "scrambled.onnx"), underscored)
    assert first_finding(result) == ("/block/relu", "mismatch")


@pytest.mark.parametrize("file_name", [anonymous, underscored])
def test_a_layer_that_does_nothing_is_not_taken_for_a_copy(case, file_name):
    model = onnx.load(case.model)
    model.graph.node[3].op_type = "Identity"
    onnx.save(model, case.folder / "no_relu.onnx")
    names = [LAYERS[0], "/block/conv1", *LAYERS[1:]]
    result = case.inspect(case.values(nhwc, names, case.folder / "no_relu.onnx"), file_name)
    assert first_finding(result) == ("/block/relu", "mismatch")


def test_names_that_lie(case):
    shifted = dict(zip(LAYERS[:4], LAYERS[1:4] + LAYERS[:1]))
    result = case.inspect(case.values(names=LAYERS[:4]), lambda index, name: underscored(index, shifted[name]))
    assert_all_agree(result, LAYERS[:4])
    assert says(rows(result)["/stem/relu"], "named after '/block/relu'")


def test_a_convolutions_name_on_its_activation(case):
    renamed = {"/stem/relu": "/stem/conv", "/block/relu": "/block/conv1"}
    result = case.inspect(case.values(), lambda index, name: underscored(index, renamed.get(name, name)))
    assert_all_agree(result)
    assert rows(result)["/stem/conv"]["status"] == "fused"
    assert result["findings"] == []


def test_inputs_copies_and_strays(case):
    values = case.values(names=["image", *LAYERS])
    for tensors in values:
        tensors["/block/sum_nhwc"] = nhwc(tensors["/block/sum"])
        tensors["scratch"] = np.arange(77, dtype=np.float32)
    (case.folder / "dumps" / "sample_0").mkdir(parents=True)
    (case.folder / "dumps" / "sample_0" / "notes.txt").write_text("run on board 3\n")
    result = case.inspect(values, underscored)
    assert_all_agree(result)
    assert rows(result, "inputs")["image"]["status"] == "identical"
    assert sorted(result["unpaired_targets"]) == ["_block_sum_nhwc", "scratch"]


def test_a_truncated_file_is_reported_with_its_size(case):
    values = case.values()
    for tensors in values:
        tensors["/block/sum"] = tensors["/block/sum"].ravel()[:-3]
    row = rows(case.inspect(values, underscored))["/block/sum"]
    assert row["status"] == "not_comparable"
    assert "2036 bytes" in row["reason"]


def test_the_map_overrules_the_evidence(case):
    (case.folder / "map.json").write_text(json.dumps({"/block/conv2": "blob3.raw", "/stem/relu": ""}))
    result = case.inspect(case.values(), anonymous, "--map", case.folder / "map.json")
    assert rows(result)["/block/conv2"]["target"] == "blob3"
    assert rows(result)["/block/conv2"]["paired_by"] == "user"
    assert rows(result)["/stem/relu"]["status"] == "unpaired"


ONES = np.ones((1, 8), np.float32)
RAMP = np.arange(8, dtype=np.float32)[None]


@pytest.mark.parametrize(
    ("reference", "dump", "identical"),
    [
        (0 * ONES, 0 * ONES, True),
        (ONES, 0 * ONES, False),
        (0 * ONES, ONES, False),
        (RAMP, np.where(RAMP == 5, np.nan, RAMP), False),
        (np.where(RAMP == 5, -np.inf, RAMP), np.where(RAMP == 5, -np.inf, RAMP), True),
    ],
)
def test_zeros_and_nan_never_pass(tmp_path, reference, dump, identical):
    model = save_model(tmp_path / "m.onnx", [node("Identity", "x", "y")], {"x": [1, 8]}, ["y"])
    inputs = save_samples(tmp_path / "inputs", [{"x": reference}])
    result = inspect(
        tmp_path / "out", model, write_dumps(tmp_path / "d", [{"y": dump}], underscored), "--input", inputs
    )
    row = rows(result)["y"]
    assert row["status"] == ("identical" if identical else "compared")
    assert [finding["tensor"] for finding in result["findings"]] == ([] if identical else ["y"])
    assert ("non_finite" in row["flags"]) or not np.isnan(dump).any()


def change_constant(path, name, change):
    model = onnx.load(path)
    constant = next(tensor for tensor in model.graph.initializer if tensor.name == name)
    constant.CopyFrom(onnx.numpy_helper.from_array(change(onnx.numpy_helper.to_array(constant)), name))
    onnx.save(model, path)


@pytest.mark.parametrize("faulty", [0, 1, 2])
def test_a_fault_is_traced_to_its_stage(case, faulty):
    optimised = Path(shutil.copy(case.model, case.folder / "optimised.onnx"))
    if faulty == 0:
        change_constant(optimised, "w3", lambda weights: np.roll(weights, 1, axis=0))
    quantized = quantize_static(optimised, case.folder / "quantized.onnx", case.samples)
    if faulty == 1:
        change_constant(quantized, "/block/conv2_scale", lambda scale: scale / np.float32(6))
    rounded = "/block/conv2_DequantizeLinear_Output"
    on_board = case.broken(rounded, "noise", quantized) if faulty == 2 else quantized
    names = [name + "_DequantizeLinear_Output" for name in LAYERS[:4]] + ["logits"]
    board = write_dumps(case.folder / "board", case.values(nhwc, names, on_board), anonymous)
    result = inspect(case.folder / "out", case.model, optimised, quantized, board, "--input", case.inputs)
    assert len(result["stages"]) == 3
    assert result["diagnosis"]["first_bad_stage"] == result["findings"][0]["stage"] == result["stages"][faulty]["name"]
    assert result["findings"][0]["tensor"] == "/block/conv2"


def test_dumps_alone_are_refused_with_advice(case):
    dumps = write_dumps(case.folder / "dumps", case.values(), anonymous)
    assert "MODEL.onnx" in layerscope("inspect", dumps, status=2, cwd=case.folder).stderr


def test_thousands_of_anonymous_tensors(tmp_path):
    rng = np.random.default_rng(0)
    blocks = 1000
    nodes = []
    for i in range(blocks):
        nodes += [node("MatMul", f"t{i} w{i % 7}", f"m{i}"), node("Sin", f"m{i}", f"t{i + 1}")]
    weights = {f"w{i}": (1.2 * np.linalg.qr(rng.normal(size=(16, 16)))[0]).astype(np.float32) for i in range(7)}
    model = save_model(tmp_path / "m.onnx", nodes, {"t0": [16, 16]}, [f"t{blocks}"], weights)
    samples = [{"t0": rng.normal(size=(16, 16)).astype(np.float32)}]
    run = run_model(model, samples, every_tensor=True)[0]
    names = [n.output[0] for n in nodes]
    dumps = write_dumps(tmp_path / "dumps", [{name: run[name] for name in names}], anonymous)
    inputs = save_samples(tmp_path / "inputs", samples)
    result = inspect(tmp_path / "out", model, dumps, "--input", inputs, "--no-diagnose")
    assert [row["target"] for row in result["tensors"]] == [f"blob{i}" for i in range(len(names))]


@pytest.mark.parametrize("manifest", [False, True])
@pytest.mark.parametrize("first", [0, 1])
def test_samples_after_a_lost_folder_keep_their_inputs(case, first, manifest):
    dumps = write_dumps(case.folder / "dumps", case.values(), underscored)
    for number in range(len(case.samples)):
        (dumps / f"sample_{number}").rename(dumps / str(first + number))
    shutil.rmtree(dumps / str(first + 1))
    if manifest:
        tensors = [{"name": name, "file": underscored(0, name)} for name in LAYERS]
        (dumps / "manifest.json").write_text(json.dumps({"tensors": tensors}))
    result = inspect(case.folder / "out", case.model, dumps, "--input", case.inputs)
    assert_all_agree(result)
    assert result["samples"] == rows(result)["logits"]["samples"] == len(case.samples) - 1
    assert result["run"]["partial"]
    assert f"no folder for sample '{first + 1}'" in " ".join(result["notes"])


def test_every_tenth_frame_is_taken_in_order_with_a_note(case):
    result = case.inspect(case.values(), underscored, sample_folder="frame_{}0")
    assert_all_agree(result)
    assert result["samples"] == len(case.samples) and "skip numbers" in " ".join(result["notes"])


@pytest.mark.parametrize("form", ["# name\n# shape\n{}", "Layer dump\nfloat values\n{}", "tensor([{}])"])
def test_one_line_of_numbers_under_titles_is_a_dump(case, form):
    (case.folder / "dumps").mkdir()
    for name, value in case.values()[0].items():
        text = form.format(", ".join(map(str, np.ravel(value))))
        (case.folder / "dumps" / (name.replace("/", "_") + ".txt")).write_text(text)
    names = LAYERS[:4] if "dump" in form else LAYERS  # A few numbers under many words are a log.
    result = inspect(case.folder / "out", case.model, case.folder / "dumps", "--input", case.inputs, "--limit", 1)
    assert_all_agree(result, names)


def logits_with_manifest(case, **entry):
    dumps = write_dumps(case.folder / "dumps", case.values(names=["logits"]), lambda *_: "logits.txt")
    (dumps / "manifest.json").write_text(json.dumps({"tensors": [{"name": "logits", "file": "logits.txt", **entry}]}))
    return case.model, dumps, "--input", case.inputs


def test_real_values_in_text_are_not_rounded_to_a_stated_integer_type(case):
    arguments = logits_with_manifest(case, dtype="int8", encoding={"scale": 0.1})
    done = layerscope("inspect", *arguments, "-o", case.folder / "out", status=2)
    assert "expected codes of its stated type, int8" in done.stderr


def test_unknown_keys_and_a_zero_scale_in_a_manifest_are_noted(case):
    encoding = {"dtype": "int8", "scale": 0, "offset": 3}
    result = inspect(case.folder / "out", *logits_with_manifest(case, layout="NHWC", encoding=encoding))
    assert rows(result)["logits"]["encoding"] is None
    notes = " ".join(result["notes"])
    assert "ignored 'layout'" in notes and "'offset'" in notes and "scale 0 of 'logits'" in notes


@pytest.mark.parametrize(
    ("stored", "levels", "zero_point", "dtype"),
    [
        ("int8", 127, 0, "int8"),
        ("int16", 127, 0, "int16"),
        ("int64", 127, 0, "int8"),
        ("float32", 127, 0, "int8"),
        ("float32", 127, 128, "uint8"),
        ("float32", 30000, 0, "int16"),
    ],
)
def test_an_encoding_without_a_type_takes_that_of_its_codes(case, stored, levels, zero_point, dtype):
    values = case.values(names=["logits"])
    scale = float(np.abs([v["logits"] for v in values]).max() / levels)
    codes = [np.round(v["logits"] / scale) for v in values]
    samples = [{"logits": (c * scale if stored == "float32" else c).astype(stored)} for c in codes]
    dumps = write_dumps(case.folder / "dumps", samples, lambda *_: "logits.npy")
    entry = {"name": "logits", "file": "logits.npy", "encoding": {"scale": scale, "zero_point": zero_point}}
    (dumps / "manifest.json").write_text(json.dumps({"tensors": [entry]}))
    result = inspect(case.folder / "out", case.model, dumps, "--input", case.inputs)
    assert rows(result)["logits"]["encoding"]["dtype"] == dtype
    assert not {"mismatch", "clipping"} & {finding["cause"] for finding in result["findings"]}
    assert ("was guessed" in " ".join(result["notes"])) == (stored in ("int64", "float32"))
