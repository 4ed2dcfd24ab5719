"""snpe-net-run, snpe-dlc-info and snpe-diagview for the DLCs of converter.py.

$STAND_IN/quirks.json makes the runner misbehave. "At" counts the inferences of all --debug runs from 0.
  nan: "debug" or "plain"   that kind of run has a NaN in its output
  fail_at, hang_at, unplug_at, disk_full_at: N
  unlisted: NAME            also dumps a tensor that the DLC does not list
  old_viewer: true          snpe-diagview knows only the first CSV format
"""

import argparse
import csv
import json
import os
import time
import zipfile
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort

LOG_MAGIC = b"\xad\xd3\x03\x00"
COLD_FACTOR = 3


def state(name):
    return Path(os.environ["STAND_IN"]) / name


def quirks():
    return json.loads(state("quirks.json").read_text())


def record(name, entry):
    """Appends to a log, and returns how many entries came before."""
    with state(name).open("a") as log:
        log.write(json.dumps(entry) + "\n")
    return len(state(name).read_text().splitlines()) - 1


def load_dlc(path):
    try:
        with zipfile.ZipFile(path) as archive:
            return json.loads(archive.read("dlc.metadata")), archive.read("model")
    except zipfile.BadZipFile:
        raise SystemExit("error_code=311; error_message=Dlc read failure; error_component=Dl Container") from None


def encoding_text(tensor):
    scale, offset = tensor["scale"], tensor["offset"]
    low, high = offset * scale, (offset + 2 ** tensor["bits"] - 1) * scale
    return f"bitwidth {tensor['bits']}, min {low:.12f}, max {high:.12f}, scale {scale:.12f}, offset {offset:.12f}"


def dlc_tables(dlc):
    tensors = dlc["tensors"]

    def cell(name):
        kind = "APP_WRITE" if name in dlc["inputs"] else "APP_READ" if name in dlc["outputs"] else "NATIVE"
        dims = ",".join(map(str, tensors[name]["dims"]))
        text = f"{name} (data type: {tensors[name]['type']}; tensor dimension: [{dims}]; tensor type: {kind})"
        return text + (" [NW Input]" if kind == "APP_WRITE" else "")

    ops = [["Id", "Name", "Type", "Inputs", "Outputs", "Out Dims", "Runtimes", "Parameters"]]
    for number, op in enumerate(dlc["ops"]):
        encoded = [name for name in op["inputs"] + op["outputs"] if "scale" in tensors[name]]
        columns = [
            [str(number)],
            [op["name"]],
            [op["type"]],
            [cell(name) for name in op["inputs"]],
            [cell(name) for name in op["outputs"]],
            ["x".join(map(str, tensors[name]["dims"])) for name in op["outputs"]],
            ["A D G C"],
            [f"{name} encoding : {encoding_text(tensors[name])}" for name in encoded] + ["packageName: qti.aisw"],
        ]
        ops += [[c[row] if row < len(c) else "" for c in columns] for row in range(max(map(len, columns)))]
    yield ops
    for title, names in ("Input Name", dlc["inputs"]), ("Output Name", dlc["outputs"]):
        rows = [[title, "Dimensions", "Type", "Encoding Info"]]
        for name in names:
            tensor = tensors[name]
            encoding = encoding_text(tensor) if "scale" in tensor else "No encoding info for this tensor"
            rows.append([name, ",".join(map(str, tensor["dims"])), tensor["type"], encoding])
        yield rows


def dlc_info(arguments):
    parser = argparse.ArgumentParser()
    parser.add_argument("-i", required=True)
    parser.add_argument("-s")
    parser.add_argument("-m", action="store_true")
    options = parser.parse_args(arguments)
    lines = [[f"DLC info of: {options.i}"], ["Converter command: snpe-onnx-to-dlc; out_names=['a', 'b']"]]
    for table in dlc_tables(load_dlc(options.i)[0]):
        lines += table
        if table[0][0] == "Id":
            lines.append(["Note: The supported runtimes column assumes a processor target of Snapdragon 855"])
    lines.append(["Total parameters: 0 (0 MB assuming single precision float)"])
    for cells in lines:
        print(cells[0] if len(cells) == 1 else "-" * 40 + "\n| " + "  | ".join(cells) + "  |")
    if options.s:
        with open(options.s, "w", newline="") as file:
            csv.writer(file).writerows(lines)


def read_inputs(dlc, line, native):
    feed = {}
    for position, entry in enumerate(line.split()):
        name, _, path = entry.rpartition(":=")
        name = name or dlc["inputs"][position]
        tensor = dlc["tensors"][name]
        if native and "scale" in tensor:
            values = (np.fromfile(path, f"uint{tensor['bits']}").astype(int) + tensor["offset"]) * tensor["scale"]
        else:
            values = np.fromfile(path, np.float32)
        if values.size != np.prod(tensor["dims"]):
            raise SystemExit(f"Size of input does not match network: {path}")
        feed[name] = values.astype(np.float32).reshape(tensor["dims"]).transpose(np.argsort(tensor["order"]))
    return feed


def start_session(model_bytes, sources):
    model = onnx.load_from_string(model_bytes)
    listed = {output.name for output in model.graph.output}
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in sources if name not in listed)
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    return ort.InferenceSession(model.SerializeToString(), options)


def write_dump(folder, name, data):
    """Like the real runner at its worst, this makes no folders for the slashes in a name. Returns its complaint."""
    path = Path(f"{folder}/{name}.raw")
    if not path.parent.is_dir():
        return f"Failed to write data to: {folder}/{name}.raw\n"
    path.write_bytes(data)
    return ""


def misbehave(inference):
    """Returns whether the disk is full."""
    planned = quirks()
    if planned.get("fail_at") == inference:
        raise SystemExit("error_code=1002; error_message=DSP runtime crashed; it was reset; error_component=DSP")
    if planned.get("unplug_at") == inference:
        state("unplugged").touch()
        raise SystemExit(1)
    if planned.get("hang_at") == inference:
        state("hanging").write_text(os.environ["STAND_IN_CLIENT"])
        time.sleep(600)
    return inference >= planned.get("disk_full_at", np.inf)


def op_cycles(dlc, feed):
    """Differs between ops and between inputs, so that a wrong mean shows."""
    load = int(sum(np.abs(values).sum() for values in feed.values())) % 97
    sizes = [int(np.prod(dlc["tensors"][op["outputs"][0]]["dims"])) for op in dlc["ops"]]
    return [100, *(size * (number + 1) + load for number, size in enumerate(sizes)), 50]


def parse_run_options(arguments):
    parser = argparse.ArgumentParser(allow_abbrev=False)
    for flag in "container", "input_list":
        parser.add_argument(f"--{flag}", required=True)
    for flag in "output_dir", "perf_profile", "userbuffer_floatN_output":
        parser.add_argument(f"--{flag}")
    for flag in ["debug", "use_dsp", "use_gpu", "userbuffer_float", "userbuffer_auto"]:
        parser.add_argument(f"--{flag}", action="store_true")
    for side in "input", "output":
        parser.add_argument(f"--use_native_{side}_files", action="store_true")
    return parser.parse_args(arguments)


def net_run(arguments):
    options = parse_run_options(arguments)
    dlc, model = load_dlc(options.container)
    lines = Path(options.input_list).read_text().splitlines()
    leftovers = sum(path.is_file() for path in Path(options.output_dir).rglob("*"))
    mode = Path.cwd().stat().st_mode & 0o777
    record("runs", {"arguments": arguments, "lines": len(lines), "leftovers": leftovers, "folder_mode": mode})
    names = [name for name in dlc["tensors"] if name not in dlc["inputs"]] if options.debug else dlc["outputs"]
    sources = [dlc["tensors"][name]["source"] for name in names]
    session = start_session(model, sources)
    print("SNPE v2.41.0 (stand-in)")
    cycles = []
    for number, line in enumerate(lines):
        print(f"Processing DNN input(s):\n{line}", flush=True)
        folder = Path(options.output_dir or "output") / f"Result_{number}"
        folder.mkdir(parents=True, exist_ok=True)
        is_full = options.debug and misbehave(record("inferences", line))
        feed = read_inputs(dlc, line, options.use_native_input_files)
        complaints = ""
        for name, values in zip(names, session.run(sources, feed)):
            if name in dlc["outputs"] and quirks().get("nan") == ("debug" if options.debug else "plain"):
                values.flat[0] = np.nan
            data = values.transpose(dlc["tensors"][name]["order"]).astype(np.float32).tobytes()
            complaints += write_dump(folder, name, data[: len(data) // 2] if is_full else data)
        if options.debug and "unlisted" in quirks():
            complaints += write_dump(folder, quirks()["unlisted"], np.arange(7, dtype=np.float32).tobytes())
        if complaints:
            raise SystemExit(complaints.rstrip())
        cycles.append([count * (COLD_FACTOR if number == 0 else 1) for count in op_cycles(dlc, feed)])
    labels = [f"{op['name']}:OpId_{16 + 3 * number}" for number, op in enumerate(dlc["ops"])]
    log = {"labels": [f"{label} (cycles)" for label in ("Input OpId_2", *labels, "Output OpId_3")], "cycles": cycles}
    if options.use_native_input_files:
        record("timings", log)
    (folder.parent / "SNPEDiag_0.log").write_bytes(LOG_MAGIC + json.dumps(log).encode())
    (folder.parent / "SNPEDiag.log").unlink(missing_ok=True)
    (folder.parent / "SNPEDiag.log").symlink_to("SNPEDiag_0.log")
    print("Successfully executed graph model")


def diagview(arguments):
    parser = argparse.ArgumentParser()
    parser.add_argument("--input_log", required=True)
    parser.add_argument("--output", required=True)
    if not quirks().get("old_viewer"):
        parser.add_argument("--csv_format_version")
    options = parser.parse_args(arguments)
    log = json.loads(Path(options.input_log).read_bytes().removeprefix(LOG_MAGIC))
    is_new = getattr(options, "csv_format_version", None) == "2"
    rows = [["Msg Timestamp", "Message", "Layer Id", "Time"]]
    rows[0] += ["Unit of Measurement", "Layer Name"] if is_new else ["RuntimeGraph Name"]
    for stamp, counts in enumerate(log["cycles"]):
        rows.append([stamp, "TOTAL_INFERENCE_TIME", "" if is_new else -1, sum(counts) // 100, "us", ""])
        for number, (label, count) in enumerate(zip(log["labels"], counts)):
            rows.append([stamp, "FORWARD_PROPAGATE_LAYER", number, count])
            rows[-1] += ["cycles", label] if is_new else ["DSP", "model"]
    with open(options.output, "w", newline="") as file:
        csv.writer(file).writerows(rows)
    print("Layer Times: \n---------------")
    for number, (label, mean) in enumerate(zip(log["labels"], np.mean(log["cycles"], axis=0))):
        print(f"  {number}: {label} : {mean:.0f} cycles : DSP")


TOOLS = {"snpe-net-run": net_run, "snpe-dlc-info": dlc_info, "snpe-diagview": diagview}
