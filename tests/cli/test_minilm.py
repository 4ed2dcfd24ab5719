"""A published transformer against its published quantized and float16 files, on real sentences."""

import os
import shutil
import urllib.error
import urllib.request

import numpy as np
import onnx
import pytest
from onnxruntime.transformers import float16
from support import oracle
from support.product import ROOT, inspect, layerscope, load_result

from bench.stock_runtime import int8_mac_share
from bench.trained_models import minilm

pytestmark = pytest.mark.optional

SENTENCES = [
    "The cat sat quietly by the window.",
    "A small error in one layer can ruin the output of the whole network.",
    "Rain is expected later today.",
    "She bought three apples and a loaf of bread at the market.",
]


def download(name):
    path = ROOT / ".cache" / "bench" / "all-MiniLM-L6-v2" / os.path.basename(name)
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_suffix(".part")
        url = f"https://huggingface.co/Xenova/all-MiniLM-L6-v2/resolve/main/{name}"
        try:
            with urllib.request.urlopen(url, timeout=300) as source, partial.open("wb") as file:
                shutil.copyfileobj(source, file)
        except urllib.error.HTTPError as error:
            pytest.skip(f"{url}: {error}")
        partial.rename(path)
    return path


def tokenized():
    """Every word of the sentences is a whole token of the vocabulary."""
    vocabulary = {word: index for index, word in enumerate(download("vocab.txt").read_text().split("\n"))}
    for sentence in SENTENCES:
        ids = np.array([[vocabulary[word] for word in ["[CLS]", *sentence.lower()[:-1].split(), ".", "[SEP]"]]])
        yield {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}


def assert_agrees_with_oracle(target, run, tolerance_db, tmp_path):
    reference, samples = download("onnx/model.onnx"), list(tokenized())
    result = inspect(tmp_path / "out", reference, target, "--input", oracle.save_samples(tmp_path / "inputs", samples))
    expected = oracle.sqnr_db(oracle.run_exactly(reference, samples), run(target, samples))
    print(f"{target.name}: {result['outputs'][0]['sqnr_db']:.2f} dB, the oracle {expected:.2f} dB")
    assert result["outputs"][0]["sqnr_db"] == pytest.approx(expected, abs=tolerance_db)
    assert result["coverage"]["share"] > 0.99
    assert not {"mismatch", "input"} & {finding["cause"] for finding in result["findings"]}


def test_published_quantized_file(tmp_path):
    assert_agrees_with_oracle(download("onnx/model_quantized.onnx"), oracle.run_exactly, 0.05, tmp_path)


def test_published_float16_file(tmp_path):
    assert_agrees_with_oracle(download("onnx/model_fp16.onnx"), oracle.run_in_true_float16, 0.5, tmp_path)


def test_float16_from_onnx_runtimes_converter(tmp_path):
    model = float16.convert_float_to_float16(onnx.load(download("onnx/model.onnx")), keep_io_types=True)
    onnx.save(model, tmp_path / "fp16.onnx")
    assert_agrees_with_oracle(tmp_path / "fp16.onnx", oracle.run_in_true_float16, 0.5, tmp_path)


def test_padded_sentences_give_the_unpadded_findings(tmp_path):
    models, plain = [download("onnx/model.onnx"), download("onnx/model_quantized.onnx")], list(tokenized())
    padded = [{name: np.pad(ids, [(0, 0), (0, 32 - ids.size)]) for name, ids in sample.items()} for sample in plain]
    results = [
        inspect(
            tmp_path / name,
            *models,
            "--input",
            oracle.save_samples(tmp_path / f"{name}-inputs", samples),
            "--no-timing",
        )
        for name, samples in {"padded": padded, "plain": plain}.items()
    ]
    ours, theirs = (
        np.stack(
            [
                y["last_hidden_state"][0][sample["attention_mask"][0] == 1].mean(axis=0)
                for sample, y in zip(padded, oracle.run_model(model, padded))
            ]
        )
        for model in models
    )
    cosines = (ours * theirs).sum(axis=1) / np.linalg.norm(ours, axis=1) / np.linalg.norm(theirs, axis=1)
    assert results[0]["tasks"][0]["target"] == pytest.approx(100 * cosines.mean(), abs=0.1)
    found = [[(finding["tensor"], finding["cause"]) for finding in result["findings"]] for result in results]
    assert found[0] == found[1]


@pytest.mark.parametrize("quantizer", ["built-in", "quantize_static"])
def test_static_8_bits_are_repaired_with_the_products_in_8_bits(tmp_path, quantizer):
    model = minilm()
    unpadded = oracle.load_samples(model.inputs)
    samples = [{name: np.pad(v, ((0, 0), (0, 24 - v.shape[1]))) for name, v in s.items()} for s in unpadded]
    start = [] if quantizer == "built-in" else [oracle.quantize_static(model.model, tmp_path / "int8.onnx", samples)]
    inputs = oracle.save_samples(tmp_path / "inputs", samples)
    layerscope("fix", model.model, *start, "--input", inputs, "--max-drop", 1, "--no-diagnose", "-o", tmp_path)

    def embeddings(path):
        runs = zip(oracle.run_model(path, samples), samples)
        sums = [(run["last_hidden_state"][0].T * s["attention_mask"]).sum(1, np.float64) for run, s in runs]
        return [vector / np.linalg.norm(vector) for vector in sums]

    cosine = np.mean([a @ b for a, b in zip(embeddings(model.model), embeddings(tmp_path / "fixed.onnx"))])
    share = int8_mac_share(tmp_path / "fixed.onnx", samples[0])
    print(f"{quantizer}: cosine {cosine:.4f}, with {share:.1%} of the MACs in 8 bits")
    assert cosine >= 0.99 and share >= 0.95
    assert {"mask", "smoothing"} <= {change["kind"] for change in load_result(tmp_path)["repair"]["changes"]}
