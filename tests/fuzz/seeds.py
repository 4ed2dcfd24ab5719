"""Small valid files for each fuzzer to start from: generated, or cut from ../shared where that folder is present."""

import io
import json
import wave
from collections import defaultdict
from functools import partial

import numpy as np
import onnx
from PIL import Image
from support.product import ROOT, SHARED
from support.tflite.examples import seed_files

MOST_BYTES = 6000

# Patterns under ../shared/data. A long file gives its start, and the part around each marker.
REAL_FILES = {
    "csv": (["qualcomm/**/*.csv"], []),
    "horizon_mapper_log": (["horizon/**/hb_mapper*"], [b"Subgraph  ", b"Chebyshev", b"FPS", b"input_type_rt"]),
    "horizon_model_info": (["horizon/**/hrt_*"], []),
    "horizon_quant_info": (["corpus/horizon/unet*/**/*_quant_info.json"], []),
    "horizon_subgraph": (["corpus/horizon/**/*_subgraph_1.json"], []),
    "onnx": (["onnx-pairs/*/*.onnx"], []),
    "qualcomm_dlc_info": (["qualcomm/dlc-info/*"], [b"| Id ", b"Input Name", b"Total parameters"]),
    "qualcomm_encodings": (["qualcomm/encodings/*"], []),
    "qualcomm_execution_metadata": (["qualcomm/qnn-metadata/*.yaml"], []),
    "qualcomm_input_list": (["qualcomm/input-lists/*"], []),
    "qualcomm_net_json": (["qualcomm/**/*_net.json"], []),
    "qualcomm_profile": (["qualcomm/**/*.csv", "qualcomm/diagview/*"], [b"Layer Times", b"EXECUTE"]),
    "tidl_allowed_nodes": (["tidl/**/allowedNode.txt"], []),
    "tidl_config": (["tidl/**/*config.yaml"], []),
    "tidl_estimate": (["tidl/**/*DSP1*.csv"], []),
    "tidl_layer_info": (["tidl/**/*.layer_info.txt"], []),
    "tidl_net_drawing": (["tidl/**/*_net.bin.svg"], []),
    "tidl_net_log": (["tidl/**/*_netLog.txt"], []),
    "tidl_node_list": (["tidl/**/graphvizInfo.txt"], []),
    "tidl_partition_metadata": (["tidl/**/onnxrtMetaData.txt"], []),
    "tidl_quantization_parameters": (["tidl/**/*.prototxt"], []),
    "vela_layers": (["corpus/litert/*/*_per-layer.csv"], []),
    "vela_summary": (["corpus/litert/*/*_summary_*.csv"], []),
    "yaml": (["tidl/configs/*.yaml"], []),
}

ENCODING = {"dtype": "int8", "scale": [0.5, 0.25], "zero_point": [1, 2], "axis": 1, "block_size": 0}
DUMP = {"name": "a", "file": "a.raw", "dtype": "int8", "shape": [1, 2, 4], "valid_shape": [1, 2, 3]}
POINT = {"sample": 0, "place": 1, "reference": 1.5, "target": 2.0}
ENERGY = {"signal": 4.0, "noise": 1.0}
TALLY = {
    "samples": 2,
    "elements": 8,
    "sums": {"scored": 8, "energy": ENERGY, "reference_range": {"min": 0, "max": 1}},
    "channels": [ENERGY, ENERGY],
    "outliers": {"points": [POINT]},
    "subset": {"reference_counts": [1, 2], "target_counts": [2, 1], "points": [POINT]},
    "series": {"doublings": 1, "groups": [{"index": 3, "energy": ENERGY}]},
}
ROW = {"name": "y", "status": "compared", "flags": ["mask"], "sqnr_db": 30.5, "histogram": {"reference": [1]}}

WRITTEN = {
    "labels": [
        "1\n2\n3\n",
        "file,class\n0.png,1\n1.png,0\n2.png,7\n",
        "[1, 2, 3]",
        json.dumps(
            {
                "images": [{"id": n, "file_name": f"{n}.png", "width": 8, "height": 8} for n in range(3)],
                "annotations": [{"image_id": 0, "category_id": 1, "bbox": [1, 1, 4, 4], "iscrowd": 0}],
                "categories": [{"id": 1, "name": "cat"}],
            }
        ),
    ],
    "manifest": [
        {
            "format": 1,
            "samples": [{"folder": "0", "name": "x", "shapes": {"a": [1, 2, 4]}}],
            "tensors": [DUMP | {"permutation": [0, 2, 1], "encoding": ENCODING, "aliases": ["b"]}],
        }
    ],
    "qualcomm_encodings": [
        {"version": "2.0.0", "activation_encodings": [{"name": "a", "output_dtype": "int8", "y_scale": [0.5]}]},
        {
            "version": "1.0.0",
            "activation_encodings": [{"name": "a", "bw": 8, "dtype": "INT", "scale": [0.5], "offset": [-3]}],
        },
    ],
    "pair_map": ["reference,target\na,b\n", "a1 -> b\na2 = -\n# c\n", {"a": "b", "a2": None}],
    "result": [{"format": 1, "samples": 2, "tensors": [ROW], "findings": [{"cause": "clipping"}], "layers": [{}]}],
    "saved_statistics": [{"tally": TALLY}],
    "text": ["title\r\n1.5, -2e3 # note\nnan;inf\n", "0,05;1,5\n", '"0,5","1,5"\n', "array([[1., 2.]], dtype=float32)"],
    "tidl_measured_runs": [
        "[C7x_1 ] 18.28 s: Layer, Layer Cycles,kernelOnlyCycles,\n 1, 500, 300,\n 2, 9, 8,\n Sum of Layer Cycles 509\n"
    ],
    "tidl_relay": [
        "def @main(%x: Tensor[(1, 3), float32] /* ty=Tensor[(1, 3), float32] */) -> Tensor[(1, 3), float32] {\n"
        "  %0 = @tvmgen_default_tidl_main_0(%x) /* ty=Tensor[(1, 3), float32] */;\n  %1 = (%0, %x);\n  %2 = %1.0;\n"
        "  add(%2, meta[relay.Constant][0]) /* ty=Tensor[(1, 3), float32] span=/a/Add:0:0 */\n}\n\n"
        'def @tvmgen_default_tidl_main_0(%i: Tensor[(1, 3), float32], Compiler="tidl") -> Tensor[(1, 3), float32] {\n'
        '  %3 = fn (%j, Composite="tidl.relu") {\n    nn.relu(%j) /* span=/b/Relu:0:0 */\n  };\n  %3(%i)\n}\n'
    ],
    "tidl_trace_name": ["t_0007_0001_0001_00001_00064_00025x00008.y", "t0072_00001_00256_00010x00014_float.bin"],
    "yaml": ["a: &x {b: [1, 2.5, 'c']}\nd:\n  <<: *x\n  e: |\n    text\n"],
}


def saved(write):
    buffer = io.BytesIO()
    write(buffer)
    return buffer.getvalue()


def images():
    pixels = Image.fromarray(np.random.default_rng(0).integers(0, 256, (9, 7, 4), np.uint8))
    rotation = Image.Exif()
    rotation[0x0112] = 6
    forms = [(mode, "PNG", {"exif": rotation}) for mode in ("1", "L", "LA", "P", "RGB", "RGBA")]
    forms += [(mode, "JPEG", {"exif": rotation, "progressive": mode != "L"}) for mode in ("L", "RGB", "CMYK")]
    forms += [(mode, kind, {"exif": rotation}) for mode in ("P", "RGBA") for kind in ("BMP", "TIFF", "WEBP")]
    for mode, kind, options in forms:
        buffer = io.BytesIO()
        pixels.convert(mode).save(buffer, kind, **options)
        yield buffer.getvalue()
    yield saved(lambda file: Image.fromarray(np.eye(4, dtype=np.uint16) * 999).save(file, "PNG"))


def write_sound(file):
    with wave.open(file, "wb") as sound:
        sound.setparams((2, 2, 16000, 0, "NONE", ""))
        sound.writeframes(np.arange(64, dtype="<i2").tobytes())


def generated():
    values = np.arange(6).reshape(2, 3)
    arrays = [values.astype(dtype) for dtype in ("f2", "f4", "f8", "u1", "i8", "?")] + [values.astype(">f4").T]
    npy = [saved(partial(np.save, arr=array)) for array in arrays]
    tensors = [onnx.numpy_helper.from_array(array, "t") for array in arrays[:-1]]
    tensors.append(onnx.helper.make_tensor("t", onnx.TensorProto.INT4, [3], [1, 2, 3]))
    return {
        "audio": [saved(write_sound)],
        "device_profile": [path.read_bytes() for path in ROOT.glob("src/**/profiles/*.yaml")],
        "image": list(images()),
        "labels": npy,
        "npy": npy,
        "npz": [saved(partial(save, a=values, b=values.T)) for save in (np.savez, np.savez_compressed)],
        "pb": [tensor.SerializeToString() for tensor in tensors],
        "tflite": seed_files(),
    }


def excerpts(path, markers):
    content = path.read_bytes()
    if len(content) > MOST_BYTES and path.suffix == ".onnx":
        return []
    starts = {0} | {max(content.find(marker) - 400, 0) for marker in markers}
    return [content[start : start + length] for start in sorted(starts) for length in (MOST_BYTES // 4, MOST_BYTES)]


def seeds():
    found = defaultdict(list, generated())
    for name, samples in WRITTEN.items():
        found[name] += [(sample if isinstance(sample, str) else json.dumps(sample)).encode() for sample in samples]
    for name, (patterns, markers) in REAL_FILES.items():
        for pattern in patterns:
            for path in sorted((SHARED / "data").glob(pattern)):
                found[name] += excerpts(path, markers)
    return found
