"""Arrays in every container, their fit to the model's inputs, and labels."""

import resource

import numpy as np
import pytest
from onnx import numpy_helper
from support.feeding import dumped, echo_model, fed, refusal
from support.oracle import node, save_model, save_samples
from support.product import inspect, layerscope

DATA = np.random.default_rng(0).normal(size=(12, 2, 3)).astype(np.float32)
SAMPLES = DATA[:, None]
ONE = [1, 2, 3]


def save_pb(path, array, name=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(numpy_helper.from_array(array, name).SerializeToString())


def test_linked_folders_are_read_once_and_a_broken_link_is_reported(tmp_path):
    for index, name in enumerate(["in/a", "elsewhere"]):
        (tmp_path / name).mkdir(parents=True)
        np.save(tmp_path / name / "0.npy", DATA[index])
    for link, place in {"in/b": "../elsewhere", "in/latest": "a", "in/up": "..", "elsewhere/back": "../in"}.items():
        (tmp_path / link).symlink_to(place)
    np.testing.assert_array_equal(fed(tmp_path, ONE, "--input", tmp_path / "in"), SAMPLES[:2])
    (tmp_path / "in/a/1.npy").symlink_to("gone.npy")
    assert "1.npy: cannot open it" in refusal(tmp_path, ONE, "--input", tmp_path / "in")


def test_a_folder_of_mixed_files_is_read_in_natural_order(tmp_path):
    folder = tmp_path / "in"
    (folder / "more").mkdir(parents=True)
    np.save(folder / "1.npy", DATA[0])
    np.savez(folder / "2.npz", x=SAMPLES[1], label=3)
    np.savez_compressed(folder / "3.npz", DATA[2].astype(np.float64))
    DATA[3].tofile(folder / "10.raw")
    DATA[4:6].tofile(folder / "11.bin")
    save_pb(folder / "more/12.pb", SAMPLES[6])
    (folder / "README.md").write_text("not data")
    (folder / ".DS_Store").write_text("litter")
    np.testing.assert_array_equal(fed(tmp_path, ONE, "--input", folder), SAMPLES[:7])
    np.testing.assert_array_equal(fed(tmp_path, ONE, "--input", f"x={folder}", "--limit", 5), SAMPLES[:5])


@pytest.mark.parametrize(
    ("shape", "array", "flags", "want"),
    [
        (ONE, DATA, [], SAMPLES),
        (ONE, SAMPLES, [], SAMPLES),
        ([2, 3], DATA, [], DATA),
        (["batch", 2, 3], DATA, [], SAMPLES),
        (["batch", 2, 3], DATA, ["--dim", "batch=4"], DATA.reshape(3, 4, 2, 3)),
        (["time", 2, 3], DATA, [], [DATA]),
        ([5, 2, 3], DATA, [], DATA[:10].reshape(2, 5, 2, 3)),
        ([4, 2, 3], DATA[0], [], [np.stack([DATA[0]] * 4)]),
        ([1, 1, 2, 3], DATA, [], DATA[:, None, None]),
        ([1, 2, 3, 1], DATA[0], [], [DATA[:1, :, :, None]]),
    ],
)
def test_stacks_and_batches(tmp_path, shape, array, flags, want):
    np.save(tmp_path / "all.npy", array)
    np.testing.assert_array_equal(fed(tmp_path, shape, "--input", tmp_path / "all.npy", *flags), want, strict=True)


def test_a_stack_is_not_read_whole(tmp_path):
    def allow_two_gigabytes():
        resource.setrlimit(resource.RLIMIT_DATA, (2**31, 2**31))

    sparse = np.lib.format.open_memmap(tmp_path / "4GB.npy", "w+", np.float32, (2**20, 1024))
    sparse[1] = 7
    sparse.flush()
    arguments = [echo_model(tmp_path, {"x": [1, 1024]}), "--input", tmp_path / "4GB.npy", "--limit", 2, "--threads", 1]
    assert [s["out0"].mean() for s in dumped(tmp_path, *arguments, preexec_fn=allow_two_gigabytes)] == [0, 7]


def test_samples_may_differ_in_shape(tmp_path):
    save_samples(tmp_path / "in", [{"x": DATA[None, :n, 0]} for n in (2, 5)])
    DATA[:7, 0].tofile(tmp_path / "in/002.raw")
    assert [x.shape for x in fed(tmp_path, ["N", "T", 3], "--input", tmp_path / "in")] == [(1, n, 3) for n in (2, 5, 7)]


def test_several_inputs_in_every_arrangement(tmp_path):
    model = echo_model(tmp_path, {"a": ONE, "b=c": (np.int64, [1])})
    for index in range(11):
        folder = tmp_path / f"zoo/test_data_set_{index}"
        save_pb(folder / "input_0.pb", SAMPLES[index])
        save_pb(folder / "input_1.pb", np.array([index]))
        save_pb(folder / "output_0.pb", DATA)
        (tmp_path / f"named/{index}").mkdir(parents=True)
        np.save(tmp_path / f"named/{index}/a.npy", DATA[index])
        np.save(tmp_path / f"named/{index}/b=c.npy", np.int32([index]))
    np.savez(tmp_path / "both.npz", **{"a": DATA[:11], "b=c": np.arange(11)})
    np.save(tmp_path / "a.npy", DATA[:11])
    np.save(tmp_path / "b.npy", np.arange(11.0))
    for inputs in (["zoo"], ["named"], ["both.npz"], ["b=c=b.npy", "a=a.npy"], ["a.npy", "b=c=b.npy"]):
        samples = dumped(tmp_path, model, *(f"--input={text}" for text in inputs), cwd=tmp_path)
        np.testing.assert_array_equal([sample["out0"] for sample in samples], SAMPLES[:11])
        assert [sample["out1"].item() for sample in samples] == list(range(11))

    constant = dumped(tmp_path, model, "--input=a=a.npy", "--input=b=c=7", cwd=tmp_path)
    assert [sample["out1"].item() for sample in constant] == [7] * 11
    np.save(tmp_path / "short.npy", np.arange(4))
    for inputs, message in [
        (["a.npy"], "--input NAME=PATH"),
        (["a=a.npy"], "no data for input 'b=c'"),
        (["a=a.npy", "b=c=short.npy"], "input 'a' has 11 samples, but input 'b=c' has 4"),
        (["typo=a.npy"], "the model's inputs are 'a'"),
    ]:
        arguments = [f"--input={text}" for text in inputs]
        assert message in layerscope("dump", model, *arguments, "-o", "refused", cwd=tmp_path, status=2).stderr


def test_bad_data_is_refused_with_what_was_found_and_expected(tmp_path):
    np.save(tmp_path / "nhwc.npy", np.zeros((1, 8, 9, 3), np.float32))
    message = refusal(tmp_path, [1, 3, 8, 9], "--input", tmp_path / "nhwc.npy")
    assert all(part in message for part in ("nhwc.npy", "1x8x9x3", "1x3x8x9", "transpose"))
    np.save(tmp_path / "real.npy", DATA[0])
    assert "cannot take as int64" in refusal(tmp_path, (np.int64, ONE), "--input", tmp_path / "real.npy")
    np.arange(6, dtype=np.uint8).repeat(2).tofile(tmp_path / "bytes.raw")
    assert "--raw-dtype" in refusal(tmp_path, ONE, "--input", tmp_path / "bytes.raw")
    assert len(fed(tmp_path, ONE, "--input", tmp_path / "bytes.raw", "--raw-dtype", "uint8")) == 2
    (tmp_path / "empty").mkdir()
    assert "holds no inputs" in refusal(tmp_path, ONE, "--input", tmp_path / "empty")
    assert "--input PATH" in refusal(tmp_path, ONE)
    assert "--dim T=N" in refusal(tmp_path, ["N", "T"], "--random", 1)
    assert "no input has a size called 'Q'" in refusal(tmp_path, ["N", "T"], "--random", 1, "--dim", "Q=1")
    assert "--limit 0" in refusal(tmp_path, ONE, "--random", 1, "--limit", 0)


def test_random_data_follows_the_seed_and_is_noted(tmp_path):
    flags = ["--random", 3, "--dim", "x:1=2001"]
    first, again, other = (np.array(fed(tmp_path, ["N", None], *flags, "--seed", seed)) for seed in (1, 1, 2))
    assert first.shape == (3, 1, 2001) and abs(first.mean()) < 0.05 and abs(first.std() - 1) < 0.05
    assert np.array_equal(first, again) and not np.array_equal(first, other) and not np.array_equal(*first[:2])
    model = echo_model(tmp_path, {"x": ONE})
    notes = " ".join(inspect(tmp_path / "out", model, model, "--random", 2, "--mean", 128)["notes"])
    assert "random noise" in notes and "--mean, had no effect" in notes


def test_strings_and_no_inputs_at_all(tmp_path):
    cast = save_model(tmp_path / "s.onnx", [node("Cast", "x", "y", to=1)], {"x": (object, [2])}, ["y"])
    save_pb(tmp_path / "s.pb", np.array([["1.5", "2"], ["3", "4"]], object))
    assert [s["y"].tolist() for s in dumped(tmp_path, cast, "--input", tmp_path / "s.pb")] == [[1.5, 2], [3, 4]]
    closed = save_model(tmp_path / "c.onnx", [node("Neg", "w", "y")], {}, ["y"], {"w": DATA})
    np.testing.assert_array_equal([sample["y"] for sample in dumped(tmp_path, closed)], [-DATA])


def test_state_starts_at_zero_in_each_stream(tmp_path):
    model = save_model(tmp_path / "sum.onnx", [node("Add", "x h", "y")], {"x": [1, 1], "h": ["N", 1]}, ["y"])
    np.save(tmp_path / "stream.npy", np.float32([[1], [2], [3]]))
    save_samples(tmp_path / "frames", [{"x": np.float32([[10]])}] * 2)
    inputs = [f"--input={tmp_path / name}" for name in ("stream.npy", "frames", "stream.npy")]
    assert [s["y"].item() for s in dumped(tmp_path, model, *inputs, "--state", "y=h")] == [1, 3, 6, 10, 20, 1, 3, 6]
    assert (
        "OUTPUT=INPUT" in layerscope("dump", model, *inputs, "--state", "h=y", "-o", tmp_path / "no", status=2).stderr
    )


@pytest.fixture
def classify(tmp_path):
    """Inspects a model that answers 0, 1, 2, 3 with the given labels."""
    model = save_model(tmp_path / "m.onnx", [node("Softmax", "x", "y")], {"x": [1, 10]}, ["y"])
    (tmp_path / "in").mkdir()
    for index in range(4):
        np.save(tmp_path / f"in/cat {index}.npy", np.eye(10, dtype=np.float32)[index])
    return ["inspect", model, model, "--input", tmp_path / "in", "--no-diagnose", "--no-timing", "--labels"]


@pytest.mark.parametrize(
    "labels",
    [
        "0\n1\n2\n9\n",
        "\ufeff# classes\r\n0.000e+00\r\n1.0\r\n\r\n2\r\n9",
        "[0, 1, 2, 9]",
        "0 1 2 9",
        "cat 3.npy 9\ncat 1.npy 1\nval/cat 0.npy 0\nother.npy 5\ncat 2.JPEG 2",
        "label;file;size\n9;cat 3;7\n0;cat 0;7\n1;cat 1;7\n2;cat 2;7",
        "Validation set\n\nid,class\n1,0\n2,1\n3,2\n4,9",
        ",label,weight\n0,0,5\n1,1,5\n2,2,5\n3,9,5",
        "id,note,label,fold\n0,,0,5\n1,blurred,1,5\n2,,2,\n3,,9,5",
        "\tlabel\tfold\n0\t0\t\n1\t1\t5\n2\t2\t5\n3\t9\t5",
        "label,fold\n0,0,5\n1,1,5\n2,2,5\n3,9,5",
        "id label fold\n0 0 5\n1 1 5\n2 2 5\n3 9 5",
        "file,Label_ID,width\ncat 3,9,1\ncat 1,1,1\ncat 0,0,1\ncat 2,2,1",
        "split,file,label\nval,cat 3,9\nval,cat 1,1\nval,cat 0,0\nval,cat 2,2",
        "class,file,class_index\nox,cat 3,9\nbee,cat 1,1\nant,cat 0,0\ncow,cat 2,2",
        "Validation labels\n0\n1\n2\n9",
        "Validation labels,,\n0,,\n1,,\n2,,\n9,,",
        "id,label\n0,0,\n1,1,\n2,2,\n3,9,",
        "\n".join(",".join(map(str, row)) for row in np.eye(10)[[0, 1, 2, 9]]),
        np.array([0, 1, 2, 9]),
        np.eye(10)[[0, 1, 2, 9]],
    ],
)
def test_labels_as_people_save_them(tmp_path, classify, labels):
    path = tmp_path / ("labels.txt" if isinstance(labels, str) else "labels.npy")
    path.write_bytes(labels.encode()) if isinstance(labels, str) else np.save(path, labels)
    assert inspect(tmp_path / "out", *classify[1:], path)["outputs"][0]["reference_top1"] == 0.75


def test_labels_follow_numbered_files(tmp_path, classify):
    for index in range(4):
        (tmp_path / f"in/cat {index}.npy").rename(tmp_path / f"in/00{index}.npy")
    (tmp_path / "labels.csv").write_text("id,label\n003,3\n001,1\n002,2\n000,9")
    assert inspect(tmp_path / "out", *classify[1:], tmp_path / "labels.csv")["outputs"][0]["reference_top1"] == 0.75


def test_a_guessed_column_of_classes_is_named(tmp_path, classify):
    (tmp_path / "labels.csv").write_text("file,answer,width\n" + "".join(f"cat {i},{i},1\n" for i in range(4)))
    assert "the column 'width'" in " ".join(inspect(tmp_path / "out", *classify[1:], tmp_path / "labels.csv")["notes"])


@pytest.mark.parametrize("charset", ["utf-8", "utf-16", "cp1252", "mac-roman"])
def test_labels_match_accented_names(tmp_path, classify, charset):
    (tmp_path / "in/cat 3.npy").rename(tmp_path / "in/the\u0301.npy")
    (tmp_path / "labels.csv").write_text("th\u00e9.npy,3\ncat 0,0\ncat 1,1\ncat 2,2", encoding=charset)
    arguments = [*classify[1:], tmp_path / "labels.csv"]
    if charset == "mac-roman":
        assert "save it as UTF-8" in layerscope("inspect", *arguments, "-o", tmp_path / "out", status=2).stderr
    else:
        assert inspect(tmp_path / "out", *arguments)["outputs"][0]["reference_top1"] == 1


def test_labels_must_cover_the_samples(tmp_path, classify):
    path = tmp_path / "labels.txt"
    for text, message in [
        ("0\n1\n", "2 labels for 4 samples"),
        ("0\n1\ndog\n3", "found 'dog'"),
        ("cat 0.npy 0\ncat 1.npy 1", "no row for sample 'cat 2.npy'"),
        ("id,label,fold\n0,0,1\n1,,1\n2,2,1\n3,3,1", "found '1,,1'"),
        ("id,label\n0,0\n1,\n2,2\n3,3", "found '1,'"),
        ("file,label,note\ncat 0,,x\ncat 1,1,x\ncat 2,2,x\ncat 3,3,x", "the class of 'cat 0.npy' is empty"),
        ("0\n5\n2\n3\n4\n", "5 labels for 4 samples"),
    ]:
        path.write_text(text)
        assert message in layerscope(*classify, path, "-o", tmp_path / "out", status=2).stderr
    assert inspect(tmp_path / "out", *classify[1:], path, "--limit", 2)["outputs"][0]["reference_top1"] == 0.5
    np.save(tmp_path / "table.npy", [[0, 0], [1, 1], [2, 2], [3, 9]])
    assert "one-hot" in layerscope(*classify, tmp_path / "table.npy", "-o", tmp_path / "out", status=2).stderr
