"""The TFLite reader against LiteRT itself. LAYERSCOPE_TFLITE_MODELS may name a folder of more models to try."""

import json
import os
import subprocess
from pathlib import Path

import pytest
from support.product import BINARY, ROOT, shared
from support.tflite.operators import models

pytestmark = pytest.mark.optional

FLOAT_DB = 90


def check_against_litert(paths):
    from bench.common import peer_python

    python = peer_python("litert", ["ai-edge-litert"])
    reports = json.loads(
        subprocess.check_output([python, ROOT / "tests/support/tflite/against_litert.py", BINARY, *paths])
    )
    assert len(reports) == len(paths) > 0
    for path, report in reports.items():
        assert "error" not in report, path
        assert report["operators"], path
        assert not [
            row for row in report["operators"] if row.get("steps", 0) > 1 or row.get("db", FLOAT_DB) < FLOAT_DB
        ], path
        if not any("steps" in row for row in report["operators"]):
            assert report["outputs_db"] >= FLOAT_DB, path


def test_each_operator_in_each_type(tmp_path):
    check_against_litert([model.save(tmp_path / f"{name}.tflite") for name, model in models().items()])


def test_published_models():
    more = os.environ.get("LAYERSCOPE_TFLITE_MODELS")
    folders = [shared("data"), *([Path(more)] if more else [])]
    check_against_litert([path for folder in folders for path in sorted(folder.rglob("*.tflite"))])
