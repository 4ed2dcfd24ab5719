"""A drop-in for modelconverter's class of the same name."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path

from layerscope import _core
from layerscope._host import Host, PathLike
from layerscope._progress import Progress
from layerscope._result import Result, whole_result


class RVC4Analyzer:
    """Runs a DLC on a Qualcomm device, as `layerscope rvc4 analyze` does. It connects on construction.

    Args:
        device_ip: The device's address for ssh, or None.
        device_id: Its adb serial, or None. With neither, the only device that adb lists.
        dlc_model_path: The converted model.
        image_dirs: A folder of images for each input's name, or one folder.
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
