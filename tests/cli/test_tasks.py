"""Tasks other than detection, against NumPy; how they are inferred; and padding."""

import numpy as np
import onnx
import pytest
from PIL import Image
from support.oracle import load_samples, node, run_model, save_model, save_samples, sqnr_db
from support.product import DIGITS, inspect, layerscope, shared

QUICK = ["--no-timing", "--no-diagnose"]
FAULTY = [DIGITS / "float.onnx", DIGITS / "int8-faulty.onnx", "--input", DIGITS / "inputs.npy", "--no-timing"]


def zoo_run(name, variant="w8a8"):
    """The arguments of a run, and both sides' one output for every sample."""
    zoo, target = shared(f"data/zoo/{name}"), shared(f"data/corpus/aimet/{name}-{variant}/target.onnx")
    samples = load_samples(zoo / "inputs")
    sides = [
        np.concatenate([next(iter(outputs.values())) for outputs in run_model(model, samples)])
        for model in (zoo / "float.onnx", target)
    ]
    return [zoo / "float.onnx", target, "--input", zoo / "inputs", "--include", "nothing", *QUICK], sides


def mean_iou(truth, given):
    counted = truth != 255
    truth, given = truth[counted], given[counted]
    return 100 * np.mean(
        [((truth == c) & (given == c)).sum() / ((truth == c) | (given == c)).sum() for c in np.union1d(truth, given)]
    )


def test_miou_with_and_without_masks(tmp_path):
    arguments, sides = zoo_run("unet")
    maps = [side.argmax(axis=1) for side in sides]
    masks = shared("data/zoo/unet/masks")
    truth = np.stack([np.asarray(Image.open(path)) for path in sorted(masks.iterdir())])
    (task,) = inspect(tmp_path / "a", *arguments, "--labels", masks)["tasks"]
    assert [task["reference"], task["target"]] == pytest.approx([mean_iou(truth, side) for side in maps], abs=1e-6)
    (task,) = inspect(tmp_path / "b", *arguments)["tasks"]
    assert (task["kind"], task["reference"], task["target"]) == ("segment", 100, pytest.approx(mean_iou(*maps)))
    assert task["changed"][0]["index"] == (maps[0] != maps[1]).sum(axis=(1, 2)).argmax()

    # As Pascal VOC saves them: with a palette and a void border, and at the picture's own size.
    truth[:, :3] = 255
    (tmp_path / "voc").mkdir()
    for index, mask in enumerate(truth):
        picture = Image.fromarray(mask.repeat(2, axis=0).repeat(3, axis=1))
        picture.putpalette(np.random.default_rng(0).integers(256, size=768, dtype=np.uint8).tobytes())
        picture.save(tmp_path / "voc" / f"{index:03}.png")
    (task,) = inspect(tmp_path / "c", *arguments, "--labels", tmp_path / "voc")["tasks"]
    assert task["target"] == pytest.approx(mean_iou(truth, maps[1]), abs=1e-6)


def test_top1_and_top5(tmp_path):
    arguments, sides = zoo_run("vit")
    labels = np.loadtxt(shared("data/zoo/vit/labels.txt"), dtype=int, usecols=-1)
    (task,) = inspect(tmp_path, *arguments, "--labels", shared("data/zoo/vit/labels.txt"))["tasks"]
    ranks = [(np.argsort(-side, kind="stable") == labels[:, None]).argmax(axis=1) for side in sides]
    assert [task["reference"], task["target"]] == pytest.approx([100 * np.mean(rank == 0) for rank in ranks])
    assert task["details"]["target_top5"] == pytest.approx(100 * np.mean(ranks[1] < 5))
    assert {sample["index"] for sample in task["changed"]} == set(
        np.flatnonzero(sides[0].argmax(1) != sides[1].argmax(1))
    )


def si_snr(clean, estimate):
    clean, estimate = (side.ravel().astype(np.float64) - side.mean(dtype=np.float64) for side in (clean, estimate))
    part = clean * (clean @ estimate) / (clean @ clean)
    return 10 * np.log10((part @ part) / ((estimate - part) @ (estimate - part)))


def test_si_snr_has_a_drop_only_against_clean_signals(tmp_path):
    arguments, sides = zoo_run("gcrn")
    result = inspect(tmp_path / "a", *arguments, "--max-drop", 1, status=1)
    (task,) = result["tasks"]
    assert (task["kind"], task["reference"], task["drop"]) == ("signal", None, None)
    assert task["target"] == pytest.approx(np.mean(list(map(si_snr, *sides))), abs=1e-4)
    assert "no drop without the clean signals" in result["gates"][-1]["detail"]
    assert task["changed"][0]["preview"]["target"]["picture"].startswith("data:image/jpeg")
    assert "no drop" in layerscope("fix", *arguments[:4], "--max-drop", 1, "-o", tmp_path / "fix", status=2).stderr

    clean = sides[0] + np.random.default_rng(0).normal(0, sides[0].std() / 10, sides[0].shape).astype(np.float32)
    (tmp_path / "clean").mkdir()
    for index, signal in enumerate(clean):
        np.save(tmp_path / "clean" / f"{index:03}.npy", signal)
    (task,) = inspect(tmp_path / "b", *arguments, "--labels", tmp_path / "clean")["tasks"]
    assert [task["reference"], task["target"]] == pytest.approx(
        [np.mean(list(map(si_snr, clean, side))) for side in sides], abs=1e-4
    )


def test_a_single_probability_counts_flipped_decisions(tmp_path):
    models = [
        save_model(
            tmp_path / f"{bias}.onnx",
            [node("Add", "x b", "a"), node("Sigmoid", "a", "speech_prob")],
            {"x": [1, 1]},
            ["speech_prob"],
            {"b": np.float32(bias)},
        )
        for bias in (0, 0.3)
    ]
    inputs = save_samples(tmp_path / "inputs", [{"x": np.float32([[x]])} for x in np.arange(-0.95, 1, 0.1)])
    (task,) = inspect(tmp_path / "out", *models, "--input", inputs, *QUICK, "--max-drop", 10, status=1)["tasks"]
    assert (task["details"]["flipped"], task["drop"]) == (3, pytest.approx(15))
    printed = layerscope("inspect", *models, "--input", inputs, "--no-timing", "-o", tmp_path / "out").stdout
    assert "15.0 points of the drop in agreement" in printed


WIDTH, WORDS = 16, 50


def attention_model(path, output, step=None, pad_damage=0):
    """One masked attention layer. `step` rounds its values; `pad_damage` spoils the padding's embeddings."""
    random = np.random.default_rng(0)
    constants = {name: random.normal(size=(WIDTH, WIDTH)).astype(np.float32) / 4 for name in ("wq", "wv")}
    constants |= {"table": random.normal(size=(WORDS, WIDTH)).astype(np.float32), "axis": np.int64([1])}
    constants |= {"one": np.float32(1), "low": np.float32(-1e9), "step": np.float32(step or 1), "zero": np.int8(0)}
    constants["table"][0] += pad_damage
    rounding = [node("QuantizeLinear", "v step zero", "codes"), node("DequantizeLinear", "codes step zero", "rounded")]
    nodes = [
        node("Gather", "table input_ids", "e"),
        node("Cast", "attention_mask", "kept", to=onnx.TensorProto.FLOAT),
        node("Sub", "one kept", "hidden"),
        node("Mul", "hidden low", "bias_row"),
        node("Unsqueeze", "bias_row axis", "bias"),
        node("MatMul", "e wq", "q"),
        node("Transpose", "e", "k", perm=[0, 2, 1]),
        node("MatMul", "q k", "scores"),
        node("Add", "scores bias", "masked"),
        node("Softmax", "masked", "p"),
        node("MatMul", "e wv", "v"),
        *(rounding if step else []),
        node("MatMul", ["p", "rounded" if step else "v"], "mixed"),
        node("Add", "mixed e", output),
        node("Identity", "k", "present.0.key"),
    ]
    inputs = dict.fromkeys(["input_ids", "attention_mask"], (np.int64, ["batch", "length"]))
    return save_model(path, nodes, inputs, [output, "present.0.key"], constants)


def sentences(padded, batch=1):
    """The padded length equals the width, so that no shape tells which axis is the sequence's."""
    random = np.random.default_rng(1)
    rows = [random.integers(1, WORDS, size=length) for length in (WIDTH, 5, 9, 3, 12, 7, 4, 10)]
    rows = [np.pad(row, (0, WIDTH - len(row))) if padded else row for row in rows]
    batches = [np.stack(rows[first : first + batch]) for first in range(0, len(rows), batch)]
    return [{"input_ids": ids, "attention_mask": (ids > 0).astype(np.int64)} for ids in batches]


def text_run(tmp_path, output, samples, *flags):
    """The result, and both sides' values of each sentence's real tokens."""
    tmp_path.mkdir(exist_ok=True)
    models = [attention_model(tmp_path / "float.onnx", output), attention_model(tmp_path / "int8.onnx", output, 0.5, 3)]
    result = inspect(
        tmp_path / "out", *models, "--input", save_samples(tmp_path / "inputs", samples), "--no-timing", *flags
    )
    masks = [mask for sample in samples for mask in sample["attention_mask"]]
    sides = [[row for outputs in run_model(model, samples) for row in outputs[output]] for model in models]
    return result, [[row[mask == 1].astype(np.float64) for row, mask in zip(side, masks)] for side in sides]


@pytest.mark.parametrize("batch", [1, 4])
def test_cosine_after_masked_pooling(batch, tmp_path):
    result, sides = text_run(tmp_path, "last_hidden_state", sentences(True, batch), "--no-diagnose")
    pooled = [np.stack([row.mean(axis=0) for row in side]) for side in sides]
    cosines = (pooled[0] * pooled[1]).sum(axis=1) / np.prod([np.linalg.norm(side, axis=1) for side in pooled], axis=0)
    assert [(task["kind"], task["outputs"]) for task in result["tasks"]] == [
        ("embed", ["last_hidden_state"]),
        ("ignore", ["present.0.key"]),
    ]
    assert result["tasks"][0]["target"] == pytest.approx(100 * cosines.mean(), abs=1e-6)
    assert result["outputs"][0]["unpadded_sqnr_db"] == pytest.approx(
        sqnr_db(*([np.concatenate(side)] for side in sides)), abs=1e-3
    )
    assert result["outputs"][0]["sqnr_db"] < 5


def test_padding_changes_neither_findings_nor_own_error(tmp_path):
    padded, unpadded = (text_run(tmp_path / str(pad), "last_hidden_state", sentences(pad))[0] for pad in (True, False))
    found = [[(finding["tensor"], finding["cause"]) for finding in result["findings"]] for result in (padded, unpadded)]
    assert found[0] == found[1] == [("v", "resolution")]
    ours, theirs = (next(row for row in result["tensors"] if row["name"] == "v") for result in (padded, unpadded))
    assert [ours["own_sqnr_db"], ours["impact_db"]] == pytest.approx(
        [theirs["own_sqnr_db"], theirs["impact_db"]], abs=0.5
    )
    assert padded["diagnosis"]["verdict"].replace(" without padding", "") == unpadded["diagnosis"]["verdict"]
    assert padded["diagnosis"]["verdict"].startswith("Cosine against the float model is 98.")


def test_token_agreement_and_divergence(tmp_path):
    result, sides = text_run(tmp_path, "logits", sentences(True), "--no-diagnose")
    logits = [np.concatenate(side) for side in sides]
    p, q = (side - np.log(np.exp(side).sum(axis=1, keepdims=True)) for side in logits)
    task = result["tasks"][0]
    assert (task["kind"], task["details"]["tokens"]) == ("tokens", len(p))
    assert task["target"] == pytest.approx(100 * np.mean(p.argmax(1) == q.argmax(1)))
    assert task["details"]["kl_divergence"] == pytest.approx((np.exp(p) * (p - q)).sum(axis=1).mean(), rel=1e-3)


def test_a_mask_that_hides_nothing_is_no_padding(tmp_path):
    nodes = [node("Mul", "x mask", "a"), node("MatMul", "x w", "b"), node("Add", "a b", "y")]
    model = save_model(
        tmp_path / "m.onnx", nodes, {"x": [1, 8], "mask": [1, 8]}, ["y"], {"w": np.ones((8, 8), np.float32)}
    )
    inputs = save_samples(tmp_path / "inputs", [{"x": np.float32([range(8)]), "mask": np.float32([[1] * 5 + [0] * 3])}])
    done = layerscope("inspect", model, "--input", inputs, *QUICK, "-o", tmp_path / "out")
    assert "padding" not in done.stdout
    assert "Task: left open" in done.stdout


def test_state_takes_wildcards_and_is_ignored(tmp_path):
    names = [f"cache{layer}" for layer in range(9)]
    nodes = [node("Add", f"x {name}", f"new_{name}") for name in names] + [
        node("Sum", [f"new_{n}" for n in names], "logits")
    ]
    model = save_model(
        tmp_path / "m.onnx", nodes, {name: [1, 6] for name in ["x", *names]}, [*(f"new_{n}" for n in names), "logits"]
    )
    np.save(tmp_path / "x.npy", np.random.default_rng(0).normal(size=(4, 1, 6)).astype(np.float32))
    run = ["inspect", model, "--input", tmp_path / "x.npy", *QUICK, "-o", tmp_path / "out"]
    shown = layerscope(*run, "--state", "new_*=*").stdout
    assert shown == layerscope(*run, *(f"--state=new_{name}={name}" for name in names)).stdout
    table = shown.split("\n\n")[1]
    assert "logits" in table and "cache" not in table
    assert "one * on each side" in layerscope(*run, "--state", "old_*=*", status=2).stderr


def test_fail_on_names_the_finding(tmp_path):
    assert inspect(tmp_path, *FAULTY, "--fail-on", "mismatch,overflow")["gates"][-1]["passed"]
    gate = inspect(tmp_path, *FAULTY, "--fail-on", "Mismatch, clipping", status=1)["gates"][-1]
    assert gate["detail"] == "clipping at 'conv2'"


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--task", "regress"], "expected classify, detect"),
        (["--task", "y=embed"], "has no such output; it has 'scores'"),
        (["--task", "segment"], "'scores' is 1x10, which does not fit"),
        (["--task", "detect"], "found no boxes"),
        (["--task", "embed", "--labels", DIGITS / "labels.txt"], "holds classes, but"),
        (["--labels", DIGITS.parent.parent / "cmake"], "holds no .png or .npy files"),
        (["--fail-on", "drift"], "expected some of input, clipping"),
        (["--fail-on", "input", "--no-diagnose"], "needs the diagnosis"),
        (["--max-drop", -1], "expected a number from 0"),
    ],
)
def test_bad_flags_name_the_cause(flags, message, tmp_path):
    assert message in layerscope("inspect", *FAULTY, *flags, "-o", tmp_path, status=2).stderr


@pytest.mark.parametrize(
    ("model", "labels", "message"),
    [
        ("mobile", "detector/annotations.json", "holds boxes, but 'logits' is read as classify"),
        ("detector", "unet/masks", "holds masks, but 'output0' is read as detect"),
        ("detector", "mobile/labels.txt", "holds classes, but no output is one vector"),
        ("unet", "detector/images", "is in colour"),
    ],
)
def test_labels_of_another_task_name_the_cause(model, labels, message, tmp_path):
    zoo = shared("data/zoo")
    run = [zoo / model / "float.onnx"] * 2 + [
        "--input",
        zoo / model / "inputs",
        "--labels",
        zoo / labels,
        "--max-drop",
        1,
    ]
    assert message in layerscope("inspect", *run, *QUICK, "-o", tmp_path, status=2).stderr
