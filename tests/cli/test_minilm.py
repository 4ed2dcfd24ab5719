"""A published transformer against its published quantized and float16 files, on real sentences."""

import os
import shutil
import urllib.request

import numpy as np
import pytest
from support import oracle
from support.product import ROOT, inspect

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
        with urllib.request.urlopen(url, timeout=300) as source, partial.open("wb") as file:
            shutil.copyfileobj(source, file)
        partial.rename(path)
    return path


def tokenized():
    """Every word of the sentences is a whole token of the vocabulary."""
    vocabulary = {word: index for index, word in enumerate(download("vocab.txt").read_text().split("\n"))}
    for sentence in SENTENCES:
        ids = np.array([[vocabulary[word] for word in ["[CLS]", *sentence.lower()[:-1].split(), ".", "[SEP]"]]])
        yield {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}


@pytest.mark.parametrize(
    ("name", "run", "tolerance_db"),
    [("model_quantized", oracle.run_exactly, 0.05), ("model_fp16", oracle.run_in_true_float16, 0.5)],
)
def test_published_conversion(name, run, tolerance_db, tmp_path):
    reference, target, samples = download("onnx/model.onnx"), download(f"onnx/{name}.onnx"), list(tokenized())
    result = inspect(tmp_path / "out", reference, target, "--input", oracle.save_samples(tmp_path / "inputs", samples))
    expected = oracle.sqnr_db(oracle.run_exactly(reference, samples), run(target, samples))
    print(f"{name}: {result['outputs'][0]['sqnr_db']:.2f} dB, the oracle {expected:.2f} dB, {result['coverage']}")
    assert result["outputs"][0]["sqnr_db"] == pytest.approx(expected, abs=tolerance_db)
    assert result["coverage"]["share"] > 0.99
    assert not {"mismatch", "input"} & {finding["cause"] for finding in result["findings"]}
