"""`layerscope diff` and `vec_diff`, against NumPy in float64."""

import csv
import itertools
import subprocess

import numpy as np
import onnx
import pytest
from support.product import BINARY, layerscope

HEADER = "Left Files,Right Files,Cosine Similarity,Relative Euclidean Distance,Max Absolute Error,Mean Square Error"
FIGURES = HEADER.split(",")[2:]


def noisy(shape, seed=0):
    random = np.random.default_rng(seed)
    reference = random.standard_normal(shape).astype("f4")
    return reference, (1.1 * reference + 0.05 * random.standard_normal(shape)).astype("f4")


def oracle(reference, target):
    r, t = (np.asarray(side, "f8").ravel() for side in (reference, target))
    norm = np.linalg.norm
    figures = [r @ t / norm(r) / norm(t), norm(t - r) / norm(r), np.abs(t - r).max(), np.mean((t - r) ** 2)]
    return pytest.approx(figures, rel=1e-6, abs=0)


def figures(row):
    return [float(row[name]) for name in FIGURES]


def save(path, values):
    path.parent.mkdir(parents=True, exist_ok=True)
    writers = {
        ".npy": lambda: np.save(path, values),
        ".npz": lambda: np.savez_compressed(path, values),
        ".txt": lambda: np.savetxt(path, np.ravel(values), "%.9g"),
        ".pb": lambda: onnx.save_tensor(onnx.numpy_helper.from_array(values, "t"), path),
    }
    writers.get(path.suffix, lambda: np.asarray(values).tofile(path))()
    return path


@pytest.fixture
def diff(tmp_path):
    def run(left, right, *flags, status=0):
        out = tmp_path / "out.csv"
        done = layerscope("diff", left, right, "-o", out, "--all-columns", *flags, status=status)
        return list(csv.DictReader(out.read_text().splitlines())), done.stdout

    return run


@pytest.mark.parametrize("left", [".bin", ".npy", ".npz", ".txt", ".pb"])
@pytest.mark.parametrize("right", [".raw", ".txt"])
def test_any_mix_of_formats(tmp_path, diff, left, right):
    reference, target = noisy((3, 7, 2001))
    (row,), _ = diff(save(tmp_path / f"a{left}", reference), save(tmp_path / f"b{right}", target))
    assert figures(row) == oracle(reference, target)
    diff(tmp_path / f"a{left}", save(tmp_path / f"c{right}", reference), "--exact")


def test_pb_with_typed_fields(tmp_path, diff):
    onnx.save_tensor(onnx.helper.make_tensor("t", onnx.TensorProto.FLOAT, [3], [1, 2, 3]), tmp_path / "a.pb")
    diff(tmp_path / "a.pb", save(tmp_path / "b.txt", [1, 2, 3]), "--exact")


@pytest.mark.parametrize("dtype", ["float16", "float64", "int8", "uint8", "int16", "uint16", "int32", "int64", "bool"])
def test_raw_types(tmp_path, diff, dtype):
    reference, target = (np.abs(20 * side).astype(dtype) for side in noisy(5000))
    (row,), _ = diff(save(tmp_path / "a.npy", reference), save(tmp_path / "b.bin", target), "--right-type", dtype)
    assert figures(row) == oracle(reference, target)


@pytest.mark.parametrize("size", [1e20, 1e-25])
def test_values_whose_squares_leave_float32(tmp_path, diff, size):
    reference, target = (side * np.float32(size) for side in noisy(5000))
    (row,), _ = diff(save(tmp_path / "a.bin", reference), save(tmp_path / "b.bin", target))
    assert figures(row) == oracle(reference, target)


def test_vec_diff_writes_the_vendors_columns_and_takes_the_float_side_as_reference(tmp_path):
    pairs = {layer: noisy(100, layer) for layer in (10, 2)}
    for layer, (reference, target) in pairs.items():
        save(tmp_path / "a" / f"Layer{layer}-quanti-input.txt", target)
        save(tmp_path / "b" / f"Layer{layer}-float-input.txt", reference)
    program = BINARY.with_name("vec_diff")
    out = subprocess.check_output([program, "a", "b/", "--output-file", "out.csv"], cwd=tmp_path, text=True)
    lines = (tmp_path / "out.csv").read_text().splitlines()
    assert "Reference: right" in out
    assert lines[0] == HEADER
    for row, layer in zip(csv.DictReader(lines), (2, 10), strict=True):
        assert row["Right Files"] == f"Layer{layer}-float-input.txt"
        assert figures(row) == oracle(*pairs[layer])
    assert subprocess.check_output([program, "--version"], text=True).strip()
    assert "--output-file" in subprocess.check_output([program, "--help"], text=True)


def test_float_in_a_name_proves_nothing_and_a_flag_decides(tmp_path, diff):
    reference, target = noisy(100)
    left, right = save(tmp_path / "conv.bin", reference), save(tmp_path / "conv_float.bin", target)
    assert figures(diff(left, right)[0][0]) == oracle(reference, target)
    assert figures(diff(left, right, "--reference", "right")[0][0]) == oracle(target, reference)


def test_pairing_is_never_by_substring_and_lists_the_rest(tmp_path, diff):
    for name in ["conv1.bin", "conv2.bin", "sub/fc.npy", "x_float.bin", "x_quanti.bin", ".DS_Store", "manifest.json"]:
        save(tmp_path / "a" / name, np.ones(4, "f4"))
    for name in ["conv11.bin", "Conv2_float.txt", "sub/fc.pb", "x.bin"]:
        save(tmp_path / "b" / name, np.ones(4, "f4"))
    rows, out = diff(tmp_path / "a", tmp_path / "b")
    assert [row["Right Files"] for row in rows] == ["Conv2_float.txt", "sub/fc.pb"]
    assert "left: conv1.bin" in out
    assert "right: conv11.bin" in out
    assert "x.bin (ambiguous" in out
    assert ".DS_Store" not in out
    diff(tmp_path / "a", tmp_path / "b", "--exact", status=1)


def test_an_archive_pairs_with_a_folder(tmp_path, diff):
    arrays = {f"t{index}": noisy(50, index)[0] for index in range(12)}
    np.savez(tmp_path / "all.npz", **arrays)
    for name, values in arrays.items():
        save(tmp_path / "b" / f"{name}.raw", values)
    rows, _ = diff(tmp_path / "all.npz", tmp_path / "b", "--exact")
    assert [row["Left Files"] for row in rows] == [f"all.npz:{name}" for name in arrays]


def test_unequal_lengths_and_bad_files_do_not_hide_the_others(tmp_path, diff):
    for name, size in (("good", 8), ("short", 2)):
        save(tmp_path / "a" / f"{name}.npy", np.ones(8, "f4"))
        save(tmp_path / "b" / f"{name}.bin", np.ones(size, "f4"))
    rows, out = diff(tmp_path / "a", tmp_path / "b")
    assert [(row["Status"], row["Cosine Similarity"]) for row in rows] == [("identical", "1"), ("not_comparable", "")]
    assert "8 values on the left, 2 on the right; the right file would fit with 8-bit" in out
    assert "lengths differ" in layerscope("diff", tmp_path / "a/short.npy", tmp_path / "b/short.bin", status=2).stderr
    diff(tmp_path / "a/short.npy", tmp_path / "b/short.bin", "--exact", status=1)
    (tmp_path / "a/short.npy").write_bytes((tmp_path / "a/good.npy").read_bytes()[:-1])
    rows, out = diff(tmp_path / "a", tmp_path / "b", status=2)
    assert [row["Status"] for row in rows] == ["identical", "unreadable"]
    assert "truncated" in out


@pytest.mark.parametrize("shape", [(1, 8, 8, 8), (2, 3, 500, 301), (1, 1500, 27, 26), (3, 1, 5, 1)])
def test_layouts_and_the_first_differing_index(tmp_path, diff, shape):
    reference = noisy(shape)[0]
    target = reference.copy()
    places = [reference.size // 3, reference.size // 2, reference.size - 1]
    target.flat[places] += 1
    right = save(tmp_path / "b.raw", target.transpose(0, 2, 3, 1))
    (row,), out = diff(save(tmp_path / "a.npy", reference), right, "--right-layout", "nhwc", "--exact", status=1)
    assert f"3 of {reference.size} differ, first at index {places[0]}" in out
    assert figures(row) == oracle(reference, target)


@pytest.mark.parametrize("shape", [(1, 3, 4, 5), (2, 1, 1, 5), (1, 1, 1, 1)])
def test_every_layout_with_axes_of_size_one(tmp_path, diff, shape):
    reference, target = noisy(shape)
    save(tmp_path / "a.npy", reference)
    for axes in itertools.permutations(range(4)):
        layouts = ("--left-layout", "NCHW", "--right-layout", "".join("NCHW"[axis] for axis in axes))
        (row,), _ = diff(tmp_path / "a.npy", save(tmp_path / "b.bin", target.transpose(axes)), *layouts)
        assert figures(row) == oracle(reference, target)


@pytest.mark.parametrize("scale", [[0.05], [0.05, 0.1, 0.2]])
def test_codes_with_scales_and_a_zero_point(tmp_path, diff, scale):
    reference = noisy((2, 3, 300, 200))[0]
    codes = np.clip(np.round(reference.transpose(0, 2, 3, 1) / scale) - 3, -128, 127).astype("i1")
    flags = ["--right-type", "int8", "--right-shape=-1x300x200x3", "--right-layout", "NHWC", "--right-zero-point", "-3"]
    left, right = save(tmp_path / "a.bin", reference), save(tmp_path / "b.bin", codes)
    (row,), _ = diff(left, right, *flags, "--right-scale", ",".join(map(str, scale)))
    assert figures(row) == oracle(reference, ((codes.astype("f4") + 3) * np.float32(scale)).transpose(0, 3, 1, 2))


@pytest.mark.parametrize("suffix", [".npy", ".npz"])
def test_big_endian_and_fortran_order(tmp_path, diff, suffix):
    values = noisy((700, 1, 41, 40))[0]
    odd = save(tmp_path / f"a{suffix}", np.asfortranarray(values.astype(">f4")))
    diff(odd, save(tmp_path / "b.bin", values), "--exact")
    diff(odd, odd, "--exact")


def test_other_shapes_are_pointed_out(tmp_path, diff):
    values = noisy((1, 3, 4, 5))[0]
    left, right = save(tmp_path / "a.npy", values), save(tmp_path / "b.npy", values.transpose(0, 2, 3, 1))
    assert "shapes differ (left 1x3x4x5, right 1x4x5x3)" in diff(left, right)[1]
    assert (
        "should be 1x5x3x4"
        in layerscope("diff", left, right, "--right-layout=NWCH", "--left-layout=NCHW", status=2).stderr
    )


def test_zeros_and_non_finite_values_never_pass_for_a_figure(tmp_path, diff):
    cases = {
        "both_zero": ([0, 0], [0, 0], "identical", "both sides are all zero"),
        "lost": ([1, 1], [0, 0], "compared", "right side is all zero"),
        "made_up": ([0, 0], [1, 1], "compared", "left side is all zero"),
        "nan": ([1, 1], [1, np.nan], "compared", "first unmatched at index 1"),
        "same_inf": ([1, -np.inf], [1, -np.inf], "identical", "all matching"),
    }
    for name, (left, right, *_) in cases.items():
        save(tmp_path / "a" / name, np.float32(left))
        save(tmp_path / "b" / name, np.float32(right))
    rows, _ = diff(tmp_path / "a", tmp_path / "b")
    for row, (*_, status, note) in zip(rows, cases.values(), strict=True):
        assert (row["Status"], row["Cosine Similarity"]) == (status, "")
        assert note in row["Notes"]


def test_exact_sees_single_bits(tmp_path, diff):
    big = np.array([2**62, 5], "i8")
    assert (
        "1 of 2 differ"
        in diff(save(tmp_path / "a.npy", big), save(tmp_path / "b.npy", big | 1), "--exact", status=1)[1]
    )
    left, right = save(tmp_path / "a.bin", np.float32([1, 0])), save(tmp_path / "b.bin", np.float32([1, -0.0]))
    assert "signs of zeros" in diff(left, right, "--exact", status=1)[1]


def test_figures_do_not_depend_on_the_thread_count(tmp_path, diff):
    left, right = (save(tmp_path / f"{name}.bin", side) for name, side in zip("ab", noisy(3_000_001), strict=True))
    assert diff(left, right, "--threads", 1) == diff(left, right, "--threads", 4)


def test_names_do_not_become_formulas_and_inputs_are_not_overwritten(tmp_path, diff):
    path = save(tmp_path / "=1+1.txt", [1, 2])
    assert diff(path, path)[0][0]["Left Files"] == "'=1+1.txt"
    assert "would replace" in layerscope("diff", path, path, "-o", path, status=2).stderr
    assert path.read_text() == "1\n2\n"


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--left-type", "float33"], "expected a type"),
        (["--left-shape", "2x4"], "found 6 values of float32, but --left-shape 2x4 needs 8"),
        (["--left-shape", "a"], "expected integers"),
        (["--left-layout", "NHWC"], "without a shape"),
        (["--left-layout", "NHWC", "--right-layout", "CHW"], "same letters"),
        (["--left-scale", "1,2"], "scales for 2 channels"),
        (["--left-scale", "0"], "positive"),
    ],
)
def test_bad_flags(tmp_path, flags, message):
    path = save(tmp_path / "a.bin", np.ones(6, "f4"))
    assert message in layerscope("diff", path, path, *flags, status=2).stderr
