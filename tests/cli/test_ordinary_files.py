"""Every kind of text file gives the clean file's result when it is saved again as editors and other systems do,
and read in a locale with a decimal comma."""

import shutil

import numpy as np
import pytest
from support.locales import decimal_comma
from support.oracle import node, save_model
from support.product import ROOT, inspect, layerscope, shared

TEXT_SUFFIXES = {".txt", ".csv", ".json", ".yaml", ".prototxt", ".svg"}
FORMS = {
    "windows": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "utf16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "blank_lines": lambda text: ("\n" + text + "\n\n").encode(),
    "no_last_newline": lambda text: text.rstrip("\n").encode(),
}


def save_again(folder, form):
    for path in list(folder.rglob("*")):
        if path.is_dir():
            (path / ".DS_Store").write_bytes(b"\0\0\0\1Bud1")
            (path / "Thumbs.db").write_bytes(b"\xd0\xcf\x11\xe0")
        elif path.suffix in TEXT_SUFFIXES:
            path.write_bytes(FORMS[form](path.read_text(encoding="utf-8")))


def results(tmp_path, fill, arguments):
    """The result for each form, with "clean" first. Paths are relative, so that they read the same in each."""
    fill(tmp_path / "clean" / "files")
    comma = decimal_comma(tmp_path / "locales")
    for form in ["clean", *FORMS]:
        folder = tmp_path / "clean"
        if form != "clean":
            folder = shutil.copytree(folder, tmp_path / f"données {form}", copy_function=shutil.copyfile)
            save_again(folder, form)
        result = inspect(tmp_path / f"out {form}", *arguments, cwd=folder, env=None if form == "clean" else comma)
        del result["run"]
        yield form, result


def assert_all_alike(tmp_path, fill, arguments):
    (_, clean), *others = results(tmp_path, fill, arguments)
    for form, result in others:
        assert [key for key in clean if result[key] != clean[key]] == [], form
    return clean


def copier(*sources):
    def fill(folder):
        folder.mkdir(parents=True)
        for source in map(shared, sources):
            if source.is_dir():
                shutil.copytree(source, folder, dirs_exist_ok=True, copy_function=shutil.copyfile)
            else:
                shutil.copyfile(source, folder / source.name)

    return fill


VENDOR_FILES = {
    "tidl": ["data/tidl/fcnn-3-subgraphs"],
    "tidl_estimate": ["data/tidl/yolox-s-am62a-16bit"],
    "horizon": ["data/horizon/hb_mapper_log_yolov8n_cls.txt", "data/horizon/hrt_model_exec_log_yolov8n_cls.txt"],
    "qnn": ["data/qualcomm/qnn-matmul-w8a16"],
    "snpe": ["data/qualcomm/dlc-info/yolov5s_snpe2.5.txt", "data/qualcomm/snpe-bench/benchmark_stats_yolov5s.csv"],
}


@pytest.mark.parametrize("vendor", VENDOR_FILES)
def test_vendor_files(tmp_path, vendor):
    assert assert_all_alike(tmp_path, copier(*VENDOR_FILES[vendor]), ["files"])["layers"]


def fill_with_a_model(folder):
    (folder / "inputs").mkdir(parents=True)
    random = np.random.default_rng(0)
    nodes = [node("MatMul", "x w", "h"), node("Relu", "h", "y")]
    model = save_model(folder / "model.onnx", nodes, {"x": [1, 4]}, ["y"], {"w": random.random((4, 3), "f4")})
    for index in range(3):
        with (folder / "inputs" / f"{index}.NPY").open("wb") as file:
            np.save(file, random.random((1, 4), "f4"))
    (folder / "labels.csv").write_text("file,class\n0.NPY,2\n1.NPY,0\n2.NPY,1\n")
    (folder / "map.txt").write_text("h,h\ny,y\n")
    shutil.copyfile(ROOT / "src/backends/tidl/profiles/am62a.yaml", folder / "chip.yaml")
    layerscope("dump", model, "--input", folder / "inputs", "-o", folder / "dumps")


@pytest.mark.parametrize("flags", [["--device-profile", "files/chip.yaml"], ["files/dumps", "--map", "files/map.txt"]])
def test_inputs_labels_maps_profiles_and_manifests(tmp_path, flags):
    arguments = ["files/model.onnx", *flags, "--input", "files/inputs", "--labels", "files/labels.csv", "--no-timing"]
    assert assert_all_alike(tmp_path, fill_with_a_model, arguments)["samples"] == 3
