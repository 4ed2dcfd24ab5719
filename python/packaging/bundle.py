"""Copies the shared libraries that some binaries need, and makes the copies private.

A Python process may hold another libstdc++, protobuf, Abseil or ONNX Runtime, older or newer than ours. New file names
keep the loader from taking one library for the other. That is not enough for C++: the loader merges "unique" symbols
across the whole process, and prefers whatever was loaded globally. So the symbols of the C++ libraries get new names
too.
"""

import hashlib
import os
import re
import shutil
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

# Every manylinux system has these.
SYSTEM_LIBRARY = re.compile(r"(ld-linux.*|lib(c|m|dl|rt|pthread|resolv|util|gcc_s))\.so")
# ONNX Runtime opens this by name from its own folder, and warns if it is missing.
PROVIDER_BRIDGE = "libonnxruntime_providers_shared.so"
SYMBOL_PREFIX = "layerscope_"


def run(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def dependencies(binary: Path) -> dict[str, Path]:
    """Every library that loading the binary loads, by the name under which it is asked for."""
    listing = run("ldd", binary)
    if "not found" in listing:
        raise SystemExit(f"{binary} needs libraries that are missing:\n{listing}")
    return {name: Path(path).resolve() for name, path in re.findall(r"(\S+) => (.+) \(0x", listing)}


def defined_symbols(binary: Path) -> set[str]:
    lines = (line.split() for line in run("nm", "--dynamic", "--defined-only", binary).splitlines())
    # Kind "A" marks the names of symbol versions.
    return {name.partition("@")[0] for _, kind, name in lines if kind != "A"}


def private_name(name: str, library: Path) -> str:
    stem, _, rest = name.partition(".so")
    return f"{stem}-{hashlib.sha256(library.read_bytes()).hexdigest()[:8]}.so{rest}"


def needs(binary: Path) -> list[str]:
    return run("patchelf", "--print-needed", binary).split()


def is_cpp(binary: Path) -> bool:
    return any(name.startswith("libstdc++") for name in [binary.name, *needs(binary)])


def relink(binary: Path, folder: Path, names: dict[str, str], symbol_map: Path) -> None:
    run("strip", "--strip-unneeded", binary)
    run("patchelf", "--rename-dynamic-symbols", symbol_map, binary)
    edits = [word for name in needs(binary) if name in names for word in ("--replace-needed", name, names[name])]
    if binary.parent == folder:
        edits += ["--set-soname", binary.name]
    if edits:
        run("patchelf", *edits, binary)
    # RPATH, unlike RUNPATH, comes before the user's LD_LIBRARY_PATH.
    run("patchelf", "--force-rpath", "--set-rpath", f"$ORIGIN/{os.path.relpath(folder, binary.parent)}", binary)


def bundle(binaries: list[Path], folder: Path, environment: Path) -> list[Path]:
    """Changes the binaries to load their libraries from `folder`. Returns the originals of those libraries."""
    found = {name: path for binary in binaries for name, path in dependencies(binary).items()}
    system = [path for name, path in found.items() if SYSTEM_LIBRARY.match(Path(name).name)]
    libraries = {name: path for name, path in found.items() if path not in system}
    if strays := [path for path in libraries.values() if not path.is_relative_to(environment)]:
        raise SystemExit(f"these libraries come from outside {environment}: {strays}")

    names = {name: private_name(name, path) for name, path in libraries.items()}
    folder.mkdir(parents=True)
    copies = [Path(shutil.copy(path, folder / names[name])) for name, path in libraries.items()]
    symbols = set[str]().union(*(defined_symbols(path) for path in [*copies, *binaries] if is_cpp(path)))
    symbols -= set[str]().union(*map(defined_symbols, system))
    symbols = {name for name in symbols if not name.startswith(("PyInit_", "Provider_"))}
    copies += [Path(shutil.copy(path, folder)) for path in (environment / "lib").glob(PROVIDER_BRIDGE)]

    with tempfile.NamedTemporaryFile("w") as symbol_map, ThreadPoolExecutor() as pool:
        symbol_map.writelines(f"{name} {SYMBOL_PREFIX}{name}\n" for name in sorted(symbols))
        symbol_map.flush()
        list(pool.map(lambda path: relink(path, folder, names, Path(symbol_map.name)), [*copies, *binaries]))
    return list(libraries.values())


def oldest_glibc(binaries: list[Path]) -> tuple[int, int]:
    """The oldest C library that can load them all."""
    versions = re.findall(r"GLIBC_(\d+)\.(\d+)", run("objdump", "--private-headers", *binaries))
    return max((int(major), int(minor)) for major, minor in versions)
