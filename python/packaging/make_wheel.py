"""Packs what `./dev package` built: make_wheel.py FOLDER [OLDER_PYTHON...]."""

import json
import os
import platform
import shutil
import sys
import tempfile
from pathlib import Path
from typing import Any

import tomllib
from backend import ROOT, project_version
from bundle import bundle, oldest_glibc, run

BUILD = ROOT / "build"
ENVIRONMENT = Path(os.environ["LAYERSCOPE_ENV"]).resolve()
COMPLETIONS = {
    "bash": ["bash-completion/completions/layerscope", "bash-completion/completions/vec_diff"],
    "zsh": ["zsh/site-functions/_layerscope"],
    "fish": ["fish/vendor_completions.d/layerscope.fish", "fish/vendor_completions.d/vec_diff.fish"],
}


def write(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")


def stage_code(stage: Path, older_pythons: list[str]) -> list[Path]:
    """Copies both packages with their binaries, which it returns."""
    for package in ("layerscope", "layerscope_programs"):
        shutil.copytree(ROOT / "python" / package, stage / package, ignore=shutil.ignore_patterns("__pycache__"))
    abis = ["abi3", *(f"cpython-{v.replace('.', '')}-{platform.machine()}-linux-gnu" for v in older_pythons)]
    binaries = [shutil.copy(BUILD / f"python/layerscope/_core.{abi}.so", stage / "layerscope") for abi in abis]
    binaries.append(shutil.copy(BUILD / "bin/layerscope", stage / "layerscope_programs"))
    return [Path(binary) for binary in binaries]


def stage_licenses(folder: Path, libraries: list[Path]) -> None:
    """Our licence, and those of the conda packages that the libraries came from."""
    folder.mkdir(parents=True)
    shutil.copy(ROOT / "LICENSE", folder)
    bundled = {str(path.relative_to(ENVIRONMENT)) for path in libraries}
    compiled_in = {"cli11", "eigen", "fast_float", "nanobind", "nlohmann_json"}
    lines = ["This wheel holds code from these conda-forge packages, whose recipes name their sources.", ""]
    for record in sorted(ENVIRONMENT.glob("conda-meta/*.json")):
        package = json.loads(record.read_text(encoding="utf-8"))
        if package["name"] in compiled_in or bundled.intersection(package["files"]):
            lines.append(f"{package['name']} {package['version']}: {package.get('license')}")
            texts = Path(package.get("extracted_package_dir", "")) / "info" / "licenses"
            if texts.is_dir():
                shutil.copytree(texts, folder / package["name"])
    write(folder / "BUNDLED.txt", "\n".join(lines) + "\n")


def metadata(project: dict[str, Any]) -> str:
    lines = [
        "Metadata-Version: 2.4",
        f"Name: {project['name']}",
        f"Version: {project_version()}",
        f"Summary: {project['description']}",
        f"License-Expression: {project['license']}",
        "License-File: LICENSE",
        f"Requires-Python: {project['requires-python']}",
        "Description-Content-Type: text/markdown",
        *(f"Requires-Dist: {requirement}" for requirement in project["dependencies"]),
    ]
    for extra, requirements in project["optional-dependencies"].items():
        lines += [f"Provides-Extra: {extra}", *(f'Requires-Dist: {r}; extra == "{extra}"' for r in requirements)]
    return "\n".join([*lines, "", (ROOT / project["readme"]).read_text(encoding="utf-8")])


def make_wheel(stage: Path, destination: Path, older_pythons: list[str]) -> Path:
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    name = f"{project['name']}-{project_version()}"
    binaries = stage_code(stage, older_pythons)
    libraries = bundle(binaries, stage / "layerscope.libs", ENVIRONMENT)
    for shell, places in COMPLETIONS.items():
        for place in places:
            write(stage / f"{name}.data/data/share" / place, run(binaries[-1], "completion", shell))

    # "abi3" promises every Python from the oldest on, which the modules meet between them.
    oldest_python = min(older_pythons, default="3.12").replace(".", "")
    major, minor = oldest_glibc([*binaries, *libraries])
    tag = f"cp{oldest_python}-abi3-manylinux_{major}_{minor}_{platform.machine()}"
    info = stage / f"{name}.dist-info"
    scripts = "".join(f"{command} = {function}\n" for command, function in project["scripts"].items())
    write(info / "METADATA", metadata(project))
    write(info / "WHEEL", f"Wheel-Version: 1.0\nGenerator: layerscope\nRoot-Is-Purelib: false\nTag: {tag}\n")
    write(info / "entry_points.txt", f"[console_scripts]\n{scripts}")
    stage_licenses(info / "licenses", libraries)

    destination.mkdir(parents=True, exist_ok=True)
    run(sys.executable, "-m", "wheel", "pack", stage, "--dest-dir", destination)
    return destination / f"{name}-{tag}.whl"


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        print(make_wheel(Path(folder), Path(sys.argv[1]), sys.argv[2:]))
