"""What healthy converters do to a model is no fault, hides none, and advice carries the gain that it really gives."""

import numpy as np
from support import oracle
from support.faults import Net, conv, conv_constants, encoding_for, normal, weight_codes

ROUNDED = ["x", "ra", "rb", "y"]
GAINS = np.geomspace(0.2, 5, 8).astype(np.float32)


def equalised(net, folder):
    """The same function, with the channels of `a` and `b` scaled."""
    constants = dict(net.constants)
    for layer, reader, gains in (("a", "b", GAINS), ("b", "y", GAINS[::-1])):
        constants[f"{layer}_w"] = constants[f"{layer}_w"] * gains[:, None, None, None]
        constants[f"{layer}_b"] = constants[f"{layer}_b"] * gains
        constants[f"{reader}_w"] = constants[f"{reader}_w"] / gains[None, :, None, None]
    return Net(folder, net.nodes, net.samples, net.outputs, constants)


def codes_of(net):
    return {name: weight_codes(value) for name, value in net.constants.items() if name.endswith("_w")}


def output_db(net, model):
    return oracle.sqnr_db([v["y"] for v in net.values], oracle.run_exactly(model, net.samples))


def kinds(result):
    return {rewrite["kind"]: rewrite["tensors"] for rewrite in result["rewrites"]}


def test_clipping_that_is_spread_over_many_layers_is_called_clipping(tmp_path):
    names = [f"c{i}" for i in range(12)]
    constants = {name: value for i, c in enumerate(names) for name, value in conv_constants(i, c, 8, 8).items()}
    nodes = [conv(source, name) for source, name in zip(["x", *names], names)]
    net = Net(tmp_path, nodes, [{"x": normal(seed, 1, 8, 12, 12)} for seed in range(6)], names[-1:], constants)
    encodings = {name: encoding_for(np.percentile([v[name] for v in net.values], [0.5, 99.5])) for name in names}
    finding = next(f for f in net.inspect(net.quantized(encodings))["findings"] if f["tensor"] is None)
    assert (finding["cause"], finding["pattern"]) == ("clipping", "spread")
    assert finding["gain"] > 3 and "16 bits" not in finding["advice"]
