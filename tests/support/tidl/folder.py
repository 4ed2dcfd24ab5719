"""Writes a compiled model's work folder in the formats of TI's tools."""

import html
import math
from pathlib import Path

import numpy as np

from support.tidl.compiler import codes

ELEMENT_TYPES = {
    "uint8": "TIDL_UnsignedChar",
    "int8": "TIDL_SignedChar",
    "uint16": "TIDL_UnsignedShort",
    "int16": "TIDL_SignedShort",
    "float32": "TIDL_SinglePrecFloat",
}
RELAY_OPERATORS = {
    "Conv": "nn.conv2d",
    "ConvTranspose": "nn.conv2d_transpose",
    "Gemm": "nn.dense",
    "MatMul": "nn.matmul",
    "MaxPool": "nn.max_pool2d",
    "GlobalAveragePool": "nn.global_avg_pool2d",
    "Relu": "nn.relu",
    "Softmax": "nn.softmax",
    "Concat": "concatenate",
}


def write(path, lines):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"{line}\n" for line in lines))


def spaced(numbers):
    return " ".join(map(str, numbers))


def node_list(compiled):
    offloaded = {index for group in compiled.groups for index in group}
    yield len(compiled.nodes)
    for index, node in enumerate(compiled.nodes):
        after = [i for i, other in enumerate(compiled.nodes) if node.output[0] in other.input]
        before = [i for i, other in enumerate(compiled.nodes) if other.output[0] in node.input]
        verdict = (
            "SUPPORTED: Layers type supported by TIDL"
            if index in offloaded
            else "UNSUPPORTED: Layer type not supported by TIDL"
        )
        yield (
            f"{index} {node.name or node.output[0]} {node.op_type} outputAdjNodes {len(after)} "
            f"{spaced(after) or node.output[0]} "
            f"inputAdjNodes {len(before)} {spaced(before) or node.input[0]} additionalOutput 0 "
            f"diagInfo [PARSER] {verdict} --- layer type - {node.op_type} -- [tidl_onnxRtImport_core.cpp, 529]"
        )


def relay_text(compiled, values, spans):
    """Functions come after `@main`, and variables are numbered through the whole module, as TVM prints them."""
    names = {item.name: f"%{item.name}" for item in compiled.model.graph.input}
    counter = iter(range(10**6))

    def typed(tensor):
        return f"Tensor[({', '.join(map(str, values[tensor].shape))}), float32]"

    def statement(node, known):
        arguments = [
            known.get(name, "meta[relay.Constant][0] /* ty=Tensor[(1), float32] */") for name in node.input if name
        ]
        known[node.output[0]] = f"%{next(counter)}"
        operator = RELAY_OPERATORS.get(node.op_type, node.op_type.lower())
        span = f" span={node.name}:0:0" if spans else ""
        call = f"{operator}({', '.join(arguments)}, axes=[0, 1])"
        return f"  {known[node.output[0]]} = {call} /* ty={typed(node.output[0])}{span} */;"

    main, functions = [], []
    starts = {group[0]: number for number, group in enumerate(compiled.groups)}
    for index, node in enumerate(compiled.nodes):
        if index in starts:
            number, symbol = starts[index], f"tvmgen_default_tidl_main_{starts[index] * 7}"
            nodes = [compiled.nodes[i] for i in compiled.groups[number]]
            entering, leaving = compiled.border(nodes)
            inner = {name: f"%tidl_{number}_i{i}" for i, name in enumerate(entering)}
            parameters = ", ".join(f"{inner[name]}: {typed(name)}" for name in entering)
            functions.append(
                f'def @{symbol}({parameters}, Inline=1, Compiler="tidl", global_symbol="{symbol}", Primitive=1) {{'
            )
            functions += [statement(member, inner) for member in nodes]
            functions += [f"  ({', '.join(inner[name] for name in leaving)},)", "}"]
            result = f"%{next(counter)}"
            main.append(f"  {result} = @{symbol}({', '.join(names[name] for name in entering)});")
            names |= {name: f"{result}.{i}" for i, name in enumerate(leaving)}
        elif not any(index in group for group in compiled.groups):
            main.append(statement(node, names))
    parameters = ", ".join(f"%{item.name}: {typed(item.name)}" for item in compiled.model.graph.input)
    outputs = ", ".join(names[item.name] for item in compiled.model.graph.output)
    return ['#[version = "0.0.5"]', f"def @main({parameters}) {{", *main, f"  ({outputs},)", "}", *functions]


def net_log(layers, names):
    yield f"Num of Layer Detected : {len(layers):3}"
    yield "  Num|TIDL Layer Name |Out Data Name |Group |#Ins  |#Outs |Inbuf Ids |Outbuf Id |In NCHW |Out NCHW |MACS |"
    for layer in layers:
        inputs = spaced(layer.inputs + ["x"] * (8 - len(layer.inputs)))
        before = spaced(layers[layer.inputs[0]].shape if layer.inputs else [0] * 6)
        outputs, data_id, shape = (-1, 0, [0] * 6) if layer.is_output else (1, layer.index, layer.shape)
        yield (
            f"{layer.index:5}|TIDL_{layer.kind}Layer |{names[layer.index][-50:]} | 0|"
            f"{len(layer.inputs) or -1:6}|{outputs:6}| {inputs} |{data_id:3} | {before} | {spaced(shape)} "
            f"| {layer.macs} |"
        )


def drawing(layers, names):
    yield '<svg xmlns="http://www.w3.org/2000/svg"><g class="graph"><title>net</title>'
    for layer in layers:
        lines = [f'Layer {layer.index}: TIDL_{layer.kind}Layer "{names[layer.index]}"', f"  numWeights={layer.weights}"]
        if layer.inputs:
            lines += ["  Inputs:", *(f"     [{index}] " for index in layer.inputs)]
        if not layer.is_output:
            dims = ",".join(map(str, layer.shape))
            lines += [
                "  Outputs:",
                f"     [{layer.index}] numDim=6 dims=[{dims}]  elementType={ELEMENT_TYPES[layer.dtype]}",
            ]
            lines += [f"        tensorScale={layer.scale:.6f}", "        tensorZeroPoint=0"]
        title = html.escape("\n".join(lines)).replace("  ", " &#160;").replace("-", "&#45;")
        yield f'<!-- {title} --><g id="node{layer.index}" class="node">\n<title>{title}\n</title></g>'
        yield f'<g class="edge"><title>{title}&#45;&gt;Layer 99</title></g>'
    yield "</g></svg>"


def layer_costs(layer, layers):
    """Input, output and weight KB, then kernel, IO and total cycles. The rates are made up."""
    width = np.dtype(layer.dtype).itemsize
    volumes = [sum(math.prod(layers[i].shape) for i in layer.inputs), math.prod(layer.shape), layer.weights]
    kb = [0 if layer.kind == "Data" else volume * width / 1024 for volume in volumes]
    kernel, io = layer.macs * width / 500 + kb[1] * 40, sum(kb) * 130
    return *kb, kernel, io, 0 if layer.kind == "Data" else max(kernel, io) + 7000


def estimate(layers):
    yield (
        " lyrNum , LyrType,procTime(us),LayerCycles,kernelOnlyCycles,  IOcyles,inVol(KB),outVol(KB),wtVol(KB),"
        " srcMem-IN, dstMem-IN,srcMem-OUT,dstMem-OUT, srcMem-WT, dstMem-WT,"
    )
    for layer in reversed(layers):
        *kb, kernel, io, total = layer_costs(layer, layers)
        figures = ",".join(f"{figure:10.2f}" for figure in (total / 1000, total, kernel, io, *kb))
        yield f"{layer.index:6},TIDL_{layer.kind}Layer,{figures},  DDR,   L2, MSMC,  DDR,  DDR, MSMC,"
    yield "CPUFREQ_MHZ = 1000"


def write_artifacts(compiled, folder, values, tvm=False, spans=True, as_html=True):
    """`values` is one frame's tensors, for their shapes."""
    temporary = Path(folder) / "artifacts" / "tempDir"
    if tvm:
        write(temporary.parent / "deploy_graph.json", ["{}"])
        write(temporary / "relay_graph.partitioned.txt", relay_text(compiled, values, spans))
    else:
        numbers = [number for group in compiled.groups for number in (len(group), *group)]
        write(temporary.parent / "allowedNode.txt", [len(compiled.groups), *numbers])
        names = [f"{i}:subGraphName=subgraph_{i}" for i in range(len(compiled.groups))]
        write(temporary.parent / "onnxrtMetaData.txt", [f"numGraphNodes={len(compiled.nodes)}", *names])
        write(temporary / "graphvizInfo.txt", node_list(compiled))
    for number, layers in enumerate(compiled.subgraphs):
        net = f"subgraph{number}_net" if tvm else f"subgraph_{number}_tidl_net"
        relay_names = [
            str(100 + 3 * layer.index) if layer.inputs else f"tidl_{number}_i{layer.index}" for layer in layers
        ]
        names = relay_names if tvm else [layer.name for layer in layers]
        rows = [
            f"{layer.index} 0 {names[0]} " if layer.is_output else f"{layer.index} {layer.index} {names[layer.index]} "
            for layer in layers
        ]
        write(temporary / f"{net}.bin.layer_info.txt", rows)
        write(temporary / f"{net}.bin_netLog.txt", net_log(layers, names))
        if as_html:
            write(
                temporary / f"{net}.bin.html",
                ['<html><br><div id="mainSvg">', *drawing(layers, names), "</div></html>"],
            )
        else:
            write(temporary / f"{net}.bin.svg", drawing(layers, names))
        if compiled.bits < 32:
            write(temporary / net / f"tempDir_{net}_DSP1_FRQ1000.csv", estimate(layers))


def trace_name(number, layer):
    n, d1, d2, channels, height, width = layer.shape
    return f"tidl_trace_subgraph_{number}_{layer.index:04}_{n:04}_{d1:04}_{d2:05}_{channels:05}_{width:05}x{height:05}"


def write_frames(compiled, folder, frames, integers=False, name=trace_name):
    """Runs the frames, and writes their float traces (or else only the integer ones) and their outputs."""
    for index, frame in enumerate(frames):
        traces = {}
        values = compiled.evaluate(frame, quantized=True, traces=traces)
        trace_folder, output_folder = (Path(folder) / kind / str(index) for kind in ("traces_", "outputs_"))
        for made in (trace_folder, output_folder):
            made.mkdir(parents=True, exist_ok=True)
        for (number, layer_index), real in traces.items():
            layer = compiled.subgraphs[number][layer_index]
            if not integers:
                real.tofile(trace_folder / f"{name(number, layer)}_float.bin")
            elif not layer.is_float:
                codes(layer, real).tofile(trace_folder / f"{name(number, layer)}.y")
        for output in compiled.model.graph.output:
            values[output.name].tofile(output_folder / (output.name.replace("/", "_") + ".bin"))


def write_work_folder(compiled, folder, frames, integers=False, name=trace_name, **formats):
    write_artifacts(compiled, folder, compiled.evaluate(frames[0], quantized=False), **formats)
    write_frames(compiled, folder, frames, integers, name)
    return folder
