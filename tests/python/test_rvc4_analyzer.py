"""The drop-in class against the command, on the stand-in device."""

import sys
from contextlib import nullcontext
from types import SimpleNamespace

import layerscope
import numpy as np
import pytest
from PIL import Image
from support.qualcomm import SERIAL, board, models, tool_server  # noqa: F401


def test_it_writes_the_tables_of_the_command(board, models, monkeypatch):  # noqa: F811
    images = board.folder / "images"
    images.mkdir()
    for index in range(3):
        Image.fromarray(np.random.default_rng(index).integers(0, 256, (8, 8, 3), np.uint8)).save(
            images / f"{index}.png"
        )
    flags = ["--dlc-model-path", models.dlc, "--onnx-model-path", models.reference, "--image-dirs", images]
    board.run("rvc4", "analyze", *flags, "--image-subset", 2, "--device-id", SERIAL)
    tables = [board.folder / "output/analysis/model" / name for name in ("layer_comparison.csv", "layer_cycles.csv")]
    want = [table.read_text() for table in tables]
    for table in tables:
        table.unlink()

    monkeypatch.chdir(board.folder)
    for name, value in board.environment.items():
        monkeypatch.setenv(name, value)
    analyzer = layerscope.RVC4Analyzer(None, SERIAL, models.dlc, {"images": images}, 2, device_folder=board.disk)
    assert analyzer.analyze_layer_outputs(models.reference).samples == 2
    assert any(layer.times for layer in analyzer.analyze_layer_cycles().layers)
    assert [table.read_text() for table in tables] == want
    assert board.is_clean()

    board.attach()
    with pytest.raises(layerscope.DeviceError):
        layerscope.RVC4Analyzer(None, SERIAL, models.dlc, images, device_folder=board.disk)


def test_depthai_completes_an_id_or_an_address(board, models, monkeypatch, tmp_path):  # noqa: F811
    (tmp_path / "inputs").mkdir()
    np.save(tmp_path / "inputs/0.npy", models.samples[0]["images"])
    monkeypatch.chdir(board.folder)
    for name, value in board.environment.items():
        monkeypatch.setenv(name, value)
    camera = SimpleNamespace(name=board.address("ssh")[4:], getDeviceId=lambda: str(int(SERIAL, 16)))

    def device(address):
        assert address == "127.0.0.1"
        return nullcontext(camera)

    def reached(address, device_id):
        analyzer = layerscope.RVC4Analyzer(
            address, device_id, models.dlc, tmp_path / "inputs", device_folder=board.disk
        )
        return analyzer.analyze_layer_cycles().device

    device.getAllAvailableDevices = lambda: [camera]
    monkeypatch.setitem(sys.modules, "depthai", SimpleNamespace(Device=device))
    board.attach("other", SERIAL)
    assert SERIAL in reached("127.0.0.1", None)
    board.attach("other")
    assert reached(None, SERIAL).startswith("ssh")
