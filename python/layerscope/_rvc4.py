"""A drop-in for modelconverter's class of the same name."""

from __future__ import annotations

import contextlib
import importlib
import os
from collections.abc import Mapping
from pathlib import Path

from layerscope import _core
from layerscope._host import Host, PathLike
from layerscope._progress import Progress
from layerscope._result import Result, whole_result


def _locate(address: str | None, device_id: str | None) -> tuple[str | None, str | None]:
    """Completes the address from the id, or the id from the address, through DepthAI where that is installed."""
    names_ssh = address is not None and ("@" in address or ":" in address)
    if names_ssh or not (address or device_id):
        return address, device_id
    # DepthAI raises RuntimeError for a device that it cannot reach, which adb or ssh still may.
    with contextlib.suppress(ImportError, RuntimeError):
        depthai = importlib.import_module("depthai")
        if not device_id:
            with depthai.Device(address) as device:
                return address, device.getDeviceId()
        for found in depthai.Device.getAllAvailableDevices():
            known = found.getDeviceId()
            if device_id.lower() in (known, f"{int(known):x}" if known.isdecimal() else known.lower()):
                return found.name, device_id
    return address, device_id


class RVC4Analyzer:
    """Runs a DLC on a Qualcomm device, as `layerscope rvc4 analyze` does. It connects on construction.

    Args:
        device_ip: The device's address for ssh, or None.
        device_id: Its id or adb serial, or None. With neither, the only device that adb lists. With the `depthai`
            package installed, either is found from the other, and the id wins where they disagree.
        dlc_model_path: The converted model.
        image_dirs: A folder of images for each input's name. For one input, any name will do, or the folder alone.
        image_subset: How many of the images to use.
        output: The folder for the tables. By default `output/analysis/<the DLC's stem>`.
        progress: As for `inspect`.
        options: Any other flag of `layerscope rvc4 analyze`, with underscores.

    Raises:
        InputError: An argument or a file is bad.
        DeviceError: The device or one of the SDK's tools failed.
    """

    def __init__(
        self,
        device_ip: str | None,
        device_id: str | None,
        dlc_model_path: PathLike,
        image_dirs: Mapping[str, PathLike] | PathLike,
        image_subset: int | None = None,
        *,
        output: PathLike | None = None,
        progress: Progress | bool | None = None,
        **options: object,
    ) -> None:
        self._progress = progress
        self._session = _core.Session()
        device_ip, device_id = _locate(device_ip, device_id and str(device_id))
        folders = [w for pair in image_dirs.items() for w in pair] if isinstance(image_dirs, Mapping) else image_dirs
        keywords = {
            "device_ip": device_ip,
            "device_id": device_id,
            "dlc_model_path": dlc_model_path,
            "image_dirs": folders,
            "image_subset": image_subset,
            "output": output,
        }
        with Host(progress, self._session) as host:
            self.output_folder = Path(host.run("RVC4Analyzer", keywords | options))

    def analyze_layer_outputs(self, onnx_model_path: PathLike) -> Result:
        """Writes `layer_comparison.csv` into `output_folder`, with layerscope's own result and report."""
        with Host(self._progress, self._session) as host:
            return whole_result(host.call("analyze_layer_outputs", model=os.fspath(onnx_model_path)))

    def analyze_layer_cycles(self) -> Result:
        """Writes `layer_cycles.csv` into `output_folder`. The times are in the result's `layers`."""
        with Host(self._progress, self._session) as host:
            return whole_result(host.call("analyze_layer_cycles"))
