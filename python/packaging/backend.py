"""The build backend that pip calls. It hands the work to `./dev package`, which brings its own toolchain."""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from shutil import move

ROOT = Path(__file__).resolve().parents[2]


def project_version() -> str:
    return str(re.findall(r"project\(layerscope VERSION (\S+)", (ROOT / "CMakeLists.txt").read_text())[0])


def build_wheel(wheel_directory: str, config_settings: object = None, metadata_directory: object = None) -> str:
    if sys.platform != "linux":
        raise SystemExit("layerscope builds on Linux only; on Windows, use WSL")
    # pip isolates the build through variables that would break the toolchain's own Python.
    environment = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")}
    with tempfile.TemporaryDirectory() as folder:
        command = ["bash", str(ROOT / "dev"), "package", f"3.{sys.version_info.minor}"]
        status = subprocess.run(command, env=environment | {"LAYERSCOPE_DIST": folder}, check=False).returncode
        if status != 0:
            raise SystemExit(status)
        [wheel] = Path(folder).glob("*.whl")
        move(wheel, Path(wheel_directory) / wheel.name)
    return wheel.name


def build_sdist(sdist_directory: str, config_settings: object = None) -> str:
    name = f"layerscope-{project_version()}"
    archive = Path(sdist_directory).resolve() / f"{name}.tar.gz"
    info = f"{name}/PKG-INFO:Metadata-Version: 2.4\nName: layerscope\nVersion: {project_version()}\n"
    command = ["git", "archive", f"--prefix={name}/", f"--add-virtual-file={info}", f"--output={archive}", "HEAD"]
    subprocess.run(command, cwd=ROOT, check=True)
    return archive.name
