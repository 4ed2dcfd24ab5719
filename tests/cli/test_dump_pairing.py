"""Anonymous dumps of real quantized models, with files missing and a layer broken."""

import shutil

import onnx
import pytest
from onnx import version_converter
from support.dumps import BREAKS, Trial
from support.oracle import load_samples, quantize_static, save_samples
from support.product import inspect, load_result, shared

MODELS = {
    "resnet8": ("mlperf_resnet8", "pretrainedResnet.onnx", 4),
    "yunet": ("yunet", "yunet_s_640_640.onnx", 1),
}


def prepare(name, folder):
    source, file, count = MODELS[name]
    reference = folder / "reference.onnx"
    model = onnx.load(shared(f"data/models/{source}/{file}"))
    onnx.save(version_converter.convert_version(model, max(13, model.opset_import[0].version)), reference)
    samples = load_samples(shared(f"data/models/{source}/inputs"))[:count]
    save_samples(folder / "inputs", samples)
    return reference, quantize_static(reference, folder / "quantized.onnx", samples), samples


def run_trial(folder, prepared, kind, seed):
    shutil.rmtree(folder / "dumps", ignore_errors=True)
    trial = Trial.make(folder, *prepared, kind, seed)
    result = inspect(folder / "out", prepared[0], trial.folder, "--input", folder / "inputs", "--no-diagnose")
    return trial, *trial.judge(result)


@pytest.mark.parametrize(("name", "kinds"), [("resnet8", BREAKS), ("yunet", ["noise"])])
def test_nearly_all_files_are_paired_and_none_wrongly(tmp_path, name, kinds):
    prepared = prepare(name, tmp_path)
    for seed, kind in enumerate(kinds):
        trial, right, wrong = run_trial(tmp_path, prepared, kind, seed)
        assert wrong == {}
        # A file of noise that no later layer has read could be any helper of a converter's.
        unread = kind == "file_only"
        assert len(right) >= 0.95 * (len(trial.truth) - unread)
        assert (trial.broken in {trial.truth[dump] for dump in right}) != unread


@pytest.mark.optional
@pytest.mark.parametrize(("name", "trials"), [("resnet8", 50), ("yunet", 20)])
def test_pairing_over_many_faults(tmp_path, name, trials):
    """Prints the figures of docs/dumps.md; run with -s."""
    prepared = prepare(name, tmp_path)
    files = paired = mistakes = unflagged = 0
    for seed in range(trials):
        kind = BREAKS[seed % len(BREAKS)]
        trial, right, wrong = run_trial(tmp_path, prepared, kind, seed)
        files, paired, mistakes = files + len(trial.truth), paired + len(right), mistakes + len(wrong)
        for row in load_result(tmp_path / "out")["tensors"]:
            if row["target"] in wrong and not any(text.startswith("ambiguous") for text in row["inferences"]):
                unflagged += 1
        if len(right) < len(trial.truth):
            print(f"seed {seed}, {kind} at {trial.broken}: {len(right)} of {len(trial.truth)} right; wrong: {wrong}")
    print(f"{name}: {trials} trials, {files} files, {paired} paired rightly, {mistakes} wrongly")
    assert paired >= 0.95 * files
    # Noise that nothing reads, beside a missing dump of its size, can be either tensor. That must be said.
    assert unflagged == 0
