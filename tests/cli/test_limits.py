"""Past a limit the refusal is clear, and comes before the memory is spent: every run here has a memory cap."""

import io
import os
import resource
import struct
import wave
import zipfile
import zlib

import numpy as np
import onnx
import pytest
from PIL import Image
from support.oracle import node, save_model
from support.product import layerscope, peak_mb

CAP = 400 << 20


def capped(*arguments, status=2):
    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (CAP, CAP))
        resource.setrlimit(resource.RLIMIT_CPU, (20, 20))
        # Each thread's stack counts against the cap, so many cores must not mean many threads.
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])

    done = layerscope(*arguments, status=status, preexec_fn=cap)
    assert "out of memory" not in done.stderr
    assert "internal error" not in done.stderr
    return done.stderr


def npy_header(shape, descr="<f4"):
    buffer = io.BytesIO()
    np.lib.format.write_array_header_1_0(buffer, {"descr": descr, "fortran_order": False, "shape": shape})
    return buffer.getvalue()


def npz_claiming(size, padding):
    """An archive whose directory says that its array unpacks to `size` bytes of values."""
    buffer = io.BytesIO()
    header = npy_header((size,), "|u1")
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED, compresslevel=0) as archive:
        archive.writestr("x.npy", header + bytes(padding))
        archive.filelist[0].file_size = len(header) + size
    return buffer.getvalue()


def picture(kind):
    buffer = io.BytesIO()
    Image.new("RGB", (8, 8)).save(buffer, kind)
    return buffer.getvalue()


def png_claiming(side):
    png = picture("PNG")
    chunk = b"IHDR" + struct.pack(">II", side, side) + png[24:29]
    return png[:12] + chunk + struct.pack(">I", zlib.crc32(chunk)) + png[33:]


def jpeg_claiming(side):
    return picture("JPEG").replace(b"\x08\x00\x08\x00\x08\x03", b"\x08" + struct.pack(">HH", side, side) + b"\x03")


def tensor_claiming(dims):
    return onnx.TensorProto(name="w", data_type=onnx.TensorProto.FLOAT, dims=dims, raw_data=bytes(4))


@pytest.fixture
def model(tmp_path):
    return save_model(tmp_path / "model.onnx", [node("Relu", "x", "y")], {"x": [1, 3, 8, 8]}, ["y"])


TENSOR_FILES = {
    "header.npy": (lambda: b"\x93NUMPY\x02\x00\xff\xff\xff\xff{}", "above the limit of 1048576"),
    "elements.npy": (lambda: npy_header((1 << 40, 1 << 40)), "limit of 17179869184 elements"),
    "axes.npy": (lambda: npy_header((1,) * 33) + bytes(4), "above the limit of 32"),
    "short.npy": (lambda: npy_header((1 << 31,)), "truncated"),
    "pickle.npy": (lambda: npy_header((1,), "|O"), "pickled"),
    "ratio.npz": (lambda: npz_claiming(1 << 31, 0), "limit of 2048 to 1"),
    "size.npz": (lambda: npz_claiming(5 << 30, 6 << 20), "limit of 4 GB"),
    "short.npz": (lambda: npz_claiming(3 << 30, 4 << 20), "truncated or damaged"),
    "elements.pb": (lambda: tensor_claiming([1 << 40]).SerializeToString(), "limit of 17179869184 elements"),
    "short.pb": (lambda: tensor_claiming([1 << 31]).SerializeToString(), "needs"),
    "word.txt": (lambda: b"1\n" + b"2" * (1 << 20), "expected a number"),
}
IMAGES = {
    "huge.png": (lambda: png_claiming(60000), "268435456 pixels"),
    "huge.jpg": (lambda: jpeg_claiming(60000), "268435456 pixels"),
}


@pytest.mark.parametrize("name", TENSOR_FILES | IMAGES)
def test_files_that_claim_too_much(tmp_path, model, name):
    make, cause = (TENSOR_FILES | IMAGES)[name]
    path = tmp_path / name
    path.write_bytes(make())
    commands = [("dump", model, "--input", path, "-o", tmp_path / "out")]
    for command in commands + [("diff", path, path)] * (name in TENSOR_FILES):
        message = capped(*command)
        assert name in message
        assert cause in message


def test_a_sound_that_claims_more_than_it_holds(tmp_path):
    with wave.open(str(tmp_path / "a.wav"), "wb") as sound:
        sound.setparams((1, 2, 16000, 0, "NONE", ""))
        sound.writeframes(bytes(200))
    content = (tmp_path / "a.wav").read_bytes()
    (tmp_path / "a.wav").write_bytes(content[:40] + struct.pack("<I", 0xFFFFFFF0) + content[44:])
    model = save_model(tmp_path / "model.onnx", [node("Relu", "x", "y")], {"x": [1, "time"]}, ["y"])
    capped("dump", model, "--input", tmp_path / "a.wav", "-o", tmp_path / "out", status=0)
    assert np.load(next((tmp_path / "out").rglob("y.npy"))).shape == (1, 100)


@pytest.mark.parametrize(("dims", "cause"), [([1 << 40], "limit of"), ([1 << 31], "needs"), ([1] * 33, "32 axes")])
def test_weights_that_claim_too_much(tmp_path, model, dims, cause):
    proto = onnx.load(model)
    proto.graph.initializer.append(tensor_claiming(dims))
    onnx.save(proto, model)
    assert cause in capped("dump", model, "--random", 1, "-o", tmp_path / "out")


def test_deep_json(tmp_path):
    (tmp_path / "result.json").write_text("[" * 1_000_000)
    assert "nested deeper than the limit of 128" in capped("report", tmp_path)


def aliases_of_aliases(levels):
    return "a0: &a0 x\n" + "".join(f"a{i + 1}: &a{i + 1} [{', '.join([f'*a{i}'] * 9)}]\n" for i in range(levels))


YAML_FILES = {
    "aliases": (lambda: aliases_of_aliases(20), "with aliases expanded"),
    "long_aliases": (lambda: f"a: &a {'x' * 1_000_000}\nb: [{'*a, ' * 10_000}]", "with aliases expanded"),
    "deep": (lambda: "a: " + "[" * 1000, "nested deeper than the limit of 128"),
    "deep_and_long": (lambda: "[" * 8_000_000, "nested deeper than the limit of 128"),
    "long_list": (lambda: "[" + "1," * 7_000_000 + "]", "limit of 1048576 values"),
    "large": (lambda: "# padding\n" * 2_000_000, "limit of 16 MB"),
}


@pytest.mark.parametrize("name", YAML_FILES)
def test_yaml(tmp_path, model, name):
    make, cause = YAML_FILES[name]
    (tmp_path / "chip.yaml").write_text(make())
    assert cause in capped(
        "inspect", model, "--random", 1, "--device-profile", tmp_path / "chip.yaml", "-o", tmp_path / "out"
    )


def test_a_text_file_is_measured_before_it_is_read(tmp_path):
    with (tmp_path / "result.json").open("wb") as file:
        file.truncate(2 << 30)
    assert "limit of 1024 MB" in capped("report", tmp_path)


@pytest.mark.parametrize("compression", ["raw", "tiff_lzw", "tiff_adobe_deflate"])
def test_a_tiff_that_lacks_its_rows_is_refused_at_the_first(tmp_path, compression):
    Image.new("RGBA", (7, 7)).save(tmp_path / "a.tif", compression=compression)
    data = (tmp_path / "a.tif").read_bytes()
    for tag in (256, 257, 278):  # The width, the height and the rows of a strip.
        kind = 4 if struct.pack("<HHII", tag, 4, 1, 7) in data else 3
        data = data.replace(struct.pack("<HHII", tag, kind, 1, 7), struct.pack("<HHII", tag, kind, 1, 16000))
    (tmp_path / "a.tif").write_bytes(data)
    model = save_model(tmp_path / "m.onnx", [node("Relu", "x", "y")], {"x": [1, 3, 8, 8]}, ["y"])
    command = ["inspect", model, model, "--input", tmp_path / "a.tif", "-o", tmp_path / "out"]
    assert "not a readable TIFF file" in layerscope(*command, status=2).stderr
    assert peak_mb(*command, status=2) < 256


@pytest.mark.parametrize("flags", [[], ["--left-shape", "1x80x1024x1024", "--right-layout", "NHWC"]])
def test_diff_holds_no_whole_file(tmp_path, flags):
    with (tmp_path / "a.bin").open("wb") as file:
        file.truncate(320 << 20)
    assert peak_mb("diff", tmp_path / "a.bin", tmp_path / "a.bin", *flags) < 256


def test_diff_holds_no_whole_text(tmp_path):
    (tmp_path / "a.txt").write_text("0 " * 17_000_000)  # 130 MB a side as float64, on one line.
    assert peak_mb("diff", tmp_path / "a.txt", tmp_path / "a.txt") < 256
