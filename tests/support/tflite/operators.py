"""Models that together hold every operator that layerscope reads, in the types that LiteRT has kernels for."""

from support.tflite.writer import Model

IMAGE = [1, 7, 6, 4]
KINDS = ("float32", "int8", "uint8", "int16")


def convolutions(m, weights=None):
    x = m.image()

    def layer(code, table, shape, axis, result, **options):
        w = m.weights(shape, axis, weights)
        m.add(code, [x, w, m.bias(result[-1], x, w)], result, table, **{"stride_w": 1, "stride_h": 1} | options)

    layer("CONV_2D", "Conv", [5, 3, 2, 4], 0, [1, 4, 3, 5], stride_w=2, stride_h=2, activation="RELU6")
    layer("CONV_2D", "Conv", [5, 3, 3, 4], 0, [1, 7, 6, 5], dilation_h=2, activation="RELU_N1_TO_1")
    layer("CONV_2D", "Conv", [3, 2, 3, 4], None, [1, 6, 2, 3], padding="VALID", stride_w=3, activation="RELU")
    layer("DEPTHWISE_CONV_2D", "DepthwiseConv", [1, 3, 3, 8], 3, [1, 4, 6, 8], stride_h=2, multiplier=2)
    if weights is None:
        layer("CONV_2D", "Conv", [6, 1, 1, 2], 0, [1, 7, 6, 6])
    for padding, kernel, size in (
        ("SAME", 3, [14, 12]),
        ("VALID", 3, [15, 13]),
        ("SAME", 4, [13, 11]),
        ("SAME", 1, [14, 12]),
    ):
        w, result = m.weights([3, kernel, kernel, 4], 0, weights), [1, *size, 3]
        inputs = [m.constant(result), w, x, m.bias(3, x, w)]
        m.add("TRANSPOSE_CONV", inputs, result, "TransposeConv", padding=padding, stride_w=2, stride_h=2)


def products(m, weights=None):
    x, rows = m.image(), m.input([2, 3, 8])
    for source, shape, result, options in (
        (x, [5, 168], [1, 5], {"activation": "RELU"}),
        (rows, [5, 8], [6, 5], {"asymmetric_inputs": True}),
        (rows, [5, 8], [2, 3, 5], {"keeps_rank": True}),
    ):
        w = m.weights(shape, None, weights)
        m.add("FULLY_CONNECTED", [source, w, m.bias(5, source, w)], result, "FullyConnected", **options)
    m.add("FULLY_CONNECTED", [rows, m.weights([4, 8], None, weights), -1], [6, 4], "FullyConnected")
    if weights:
        m.add("BATCH_MATMUL", [rows, m.weights([2, 8, 5], None, weights)], [2, 3, 5], "BatchMatMul")
        m.add("EMBEDDING_LOOKUP", [m.constant([2, 0]), m.weights([3, 4], None, weights)], [2, 4])
    elif m.kind != "uint8":
        m.add("BATCH_MATMUL", [rows, rows], m.tensor([2, 3, 3], scale=0.25), "BatchMatMul", transposes_right=True)
        m.add("BATCH_MATMUL", [rows, m.data([2, 3, 4])], [2, 8, 4], "BatchMatMul", transposes_left=True)


def windows(m, **output):
    """With `output`, the results declare another encoding than their input has."""
    x = m.image()

    def add(code, inputs, shape, table=None, **options):
        m.add(code, inputs, m.tensor(shape, **output), table, **options)

    for code in ("MAX_POOL_2D", "AVERAGE_POOL_2D"):
        add(code, [x], [1, 4, 3, 4], "Pool", stride_w=2, stride_h=2, width=2, height=3)
        add(
            code,
            [x],
            [1, 5, 2, 4],
            "Pool",
            padding="VALID",
            stride_w=3,
            stride_h=1,
            width=3,
            height=3,
            activation="RELU",
        )
    for code, table in (("RESIZE_BILINEAR", "ResizeBilinear"), ("RESIZE_NEAREST_NEIGHBOR", "ResizeNearest")):
        for options in ({}, {"align_corners": True}, {"half_pixel": True}):
            for size in ([14, 12], [10, 4]):
                add(code, [x, m.constant(size)], [1, *size, 4], table, **options)
    add("RESHAPE", [x, m.constant([-1, 8])], [21, 8])
    add("TRANSPOSE", [x, m.constant([0, 2, 1, 3])], [1, 6, 7, 4])
    add("PAD", [x, m.constant([[0, 0], [1, 2], [0, 1], [2, 0]])], [1, 10, 7, 6])
    add("SLICE", [x, m.constant([0, 1, 2, 1]), m.constant([1, -1, 3, 2])], [1, 6, 3, 2])
    add("GATHER", [x, m.constant([3, 0])], [1, 7, 6, 2], "Gather", axis=-1)


def moves(m):
    x, ints = m.image(6, 6, 4), m.constant
    shape = [1, 6, 6, 4]
    first = m.add("TRANSPOSE", [x, ints([0, 3, 1, 2])], [1, 4, 6, 6])
    back = m.add("TRANSPOSE", [first, ints([0, 2, 3, 1])], shape)
    m.add("CONCATENATION", [back, m.data([1, 6, 6, 2]), x], [1, 6, 6, 10], "Concatenation", axis=-1)
    m.add("SQUEEZE", [x], [6, 6, 4], "Squeeze", axes=[0])
    m.add("EXPAND_DIMS", [x, ints(-1)], [*shape, 1])
    m.add("RESHAPE", [x], [4, 36], "Reshape", shape=[4, 36])
    m.add("PACK", [x, back], [1, 6, 2, 6, 4], "Stack", count=2, axis=2)
    m.add("UNPACK", [x], tuple(m.tensor([1, 6, 6]) for _ in range(4)), "Unpack", count=4, axis=3)
    m.add("SPLIT", [ints(3), x], tuple(m.tensor([1, 6, 6, 2]) for _ in range(2)), "Split", count=2)
    m.add("SPLIT_V", [x, ints([1, -1]), ints(1)], (m.tensor([1, 1, 6, 4]), m.tensor([1, 5, 6, 4])), "SplitV", count=2)
    m.add("PADV2", [x, ints([[0, 0], [1, 0], [0, 2], [0, 0]]), m.data([])], [1, 7, 8, 4])
    for repeats in (False, True):
        m.add(
            "MIRROR_PAD", [x, ints([[0, 0], [2, 1], [0, 3], [0, 0]])], [1, 9, 9, 4], "MirrorPad", repeats_edge=repeats
        )
    m.add("TILE", [x, ints([1, 2, 1, 3])], [1, 12, 6, 12])
    m.add("REVERSE_V2", [x, ints([2])], shape)
    m.add("BROADCAST_TO", [x, ints([2, 6, 6, 4])], [2, 6, 6, 4])
    m.add("GATHER_ND", [x, ints([[0, 1], [0, 4]])], [2, 6, 4])
    m.add("GATHER", [x, ints([[5, 1]])], [1, 2, 6, 4], "Gather", axis=1, batch_axes=1)
    for bounds, result, masks in (
        ([[0, 1, 5, 0], [1, 6, 0, 0], [1, 2, -2, 1]], [1, 3, 3, 4], {"end_mask": 8}),
        ([[0, 0, 0, 0], [1, 0, 6, 4], [1, -1, 1, 1]], shape, {"begin_mask": 2, "end_mask": 2}),
        ([[0, -1], [0, 0], [1, 1]], [1, 6, 6], {"ellipsis_mask": 1, "shrink_mask": 2}),
        ([[0, 0, 2], [1, 0, 3], [1, 1, 1]], [1, 1, 6, 4], {"new_axis_mask": 2, "shrink_mask": 4}),
    ):
        m.add("STRIDED_SLICE", [x, *map(ints, bounds)], result, "StridedSlice", **masks)
    blocks = m.add("SPACE_TO_BATCH_ND", [x, ints([2, 3]), ints([[1, 1], [0, 3]])], [6, 4, 3, 4])
    m.add("BATCH_TO_SPACE_ND", [blocks, ints([2, 3]), ints([[0, 1], [2, 0]])], [1, 7, 7, 4])
    if m.kind != "int16":
        deep = m.add("SPACE_TO_DEPTH", [x], [1, 3, 3, 16], "SpaceToDepth", block=2)
        m.add("DEPTH_TO_SPACE", [deep], [1, 12, 12, 1], "DepthToSpace", block=4)


def arithmetic(m):
    x, other = m.image(), m.input(IMAGE)
    for code in ("ADD", "SUB", "MUL"):
        for operand in (other, m.data([4]), m.data([6, 1]), m.data([]), m.input([1, 4], scale=0.02)):
            m.add(
                code,
                [operand, x],
                m.tensor(IMAGE, scale=0.07),
                code.title(),
                activation="RELU6" if operand == other else "NONE",
            )
    for code in ("MAXIMUM", "MINIMUM"):
        m.add(code, [x, other], IMAGE)
    for code in ("RELU", "RELU6"):
        m.add(code, [x], m.tensor(IMAGE, scale=0.02, zero=-100))
    m.add("LEAKY_RELU", [x], IMAGE, "LeakyRelu", alpha=0.1)
    for code in ("MEAN", "SUM", "REDUCE_MAX", "REDUCE_MIN"):
        for axes, keep, result in (
            ([1, 2], False, [1, 4]),
            ([2, 1], True, [1, 1, 1, 4]),
            ([-1], False, [1, 7, 6]),
            ([1], False, [1, 6, 4]),
        ):
            m.add(
                code,
                [x, m.constant(axes)],
                m.tensor(result, scale=0.25 if code == "SUM" else None),
                "Reducer",
                keeps_rank=keep,
            )
    if m.kind == "int16":
        return
    m.add("PRELU", [x, m.data([1, 1, 4])], IMAGE)
    m.add("HARD_SWISH", [x], IMAGE)
    m.add("RELU_N1_TO_1", [x], IMAGE)
    m.add("RELU_0_TO_1", [x], IMAGE)
    m.add("LOGISTIC", [x], m.tensor(IMAGE, scale=1 / 256, zero=-128))
    m.add("SOFTMAX", [x], m.tensor(IMAGE, scale=1 / 256, zero=-128), "Softmax", beta=0.5)
    m.add("TANH", [x], m.tensor(IMAGE, scale=1 / 128, zero=0))
    m.add("L2_NORMALIZATION", [x], m.tensor(IMAGE, scale=1 / 128, zero=0), "L2Norm")
    m.add("LOG_SOFTMAX", [x], m.tensor(IMAGE, scale=16 / 256, zero=127))
    m.add("GELU", [x], IMAGE, "Gelu")
    for code in ("ARG_MAX", "ARG_MIN"):
        m.add(code, [x, m.constant(3)], m.tensor(IMAGE[:3], "int32"), code.title().replace("_", ""), type="INT32")
    if m.kind != "float32":
        m.add("DEQUANTIZE", [m.add("QUANTIZE", [x], m.tensor(IMAGE, scale=0.05))], m.tensor(IMAGE, "float32"))
        m.add("CAST", [x], m.tensor(IMAGE, "float32"))
    if m.kind != "uint8":
        m.add("SQUARED_DIFFERENCE", [x, other], m.tensor(IMAGE, scale=0.1, zero=-128))
        m.add("ABS", [x], IMAGE)


def float_only(m):
    x, other, ints = m.image(), m.input(IMAGE), m.constant
    positive = m.add("EXP", [x], IMAGE)
    for code in ("NEG", "SIN", "COS", "ELU", "FLOOR", "CEIL", "ROUND", "SIGN", "SQUARE", "ZEROS_LIKE"):
        m.add(code, [x], IMAGE)
    for code in ("LOG", "SQRT", "RSQRT"):
        m.add(code, [positive], IMAGE)
    for code in ("FLOOR_DIV", "FLOOR_MOD", "ADD_N"):
        m.add(code, [other, positive], IMAGE)
    m.add("DIV", [other, positive], IMAGE, "Div")
    m.add("POW", [positive, other], IMAGE)
    m.add("GELU", [x], IMAGE, "Gelu", approximate=True)
    m.add("LOCAL_RESPONSE_NORMALIZATION", [x], IMAGE, "ResponseNorm", radius=1, bias=2, alpha=0.3, beta=0.75)
    m.add("REDUCE_PROD", [x, ints([3])], IMAGE[:3], "Reducer")
    m.add("CUMSUM", [x, ints(1)], IMAGE, "Cumsum", exclusive=True, reverse=True)
    _, best = m.add("TOPK_V2", [x, ints(2)], (m.tensor([1, 7, 6, 2]), m.tensor([1, 7, 6, 2], "int32")))
    m.add("ONE_HOT", [best, ints(4), ints(2, "float32"), ints(-1, "float32")], [1, 7, 6, 2, 4], "OneHot", axis=-1)
    for code in ("FLOOR_DIV", "FLOOR_MOD"):
        m.add(code, [best, ints(-2)], m.tensor([1, 7, 6, 2], "int32"))

    def truth(code, *inputs):
        return m.add(code, list(inputs), m.tensor(IMAGE, "bool"))

    less, more, *_ = (
        truth(code, x, other) for code in ("LESS", "GREATER", "LESS_EQUAL", "GREATER_EQUAL", "EQUAL", "NOT_EQUAL")
    )
    truth("SELECT_V2", less, truth("LOGICAL_OR", less, more), truth("LOGICAL_AND", truth("LOGICAL_NOT", less), more))
    m.add("SELECT_V2", [less, x, m.data([4])], IMAGE)
    m.add("SELECT", [more, x, other], IMAGE)
    for code in ("REDUCE_ANY", "REDUCE_ALL"):
        m.add(code, [less, ints([3])], m.tensor(IMAGE[:3], "bool"), "Reducer")
    m.add("WHERE", [less], m.tensor([1, 4], "int64", shape_signature=[-1, 4]))

    def sizes(code, inputs, shape, table=None, **options):
        return m.add(code, inputs, m.tensor(shape, "int32"), table, **options)

    shape = sizes("SHAPE", [x], [4], "Shape", type="INT32")
    height = sizes("STRIDED_SLICE", [shape, ints([1]), ints([2]), ints([1])], [], "StridedSlice", shrink_mask=1)
    rows = sizes("PACK", [height, ints(-1)], [2], "Stack", count=2)
    matrix = m.add("RESHAPE", [x, rows], [7, 24])
    m.add("SLICE", [matrix, ints([0, 3]), rows], [7, 21])
    m.add("STRIDED_SLICE", [matrix, ints([2, 3]), rows, ints([1, 1])], [7, 20], "StridedSlice", begin_mask=1)
    m.add("FILL", [shape, m.data([])], IMAGE)
    sizes("RANGE", [ints(1), height, ints(2)], [3])
    sizes("RANK", [x], [])
    half = m.add("DEQUANTIZE", [m.constant(m.rng.normal(size=4), "float16")], [4])
    m.add("ADD", [x, half], IMAGE, "Add")


def sequences(m):
    for time_major in (False, True):
        x, batch = m.input([2, 5, 3]), 5 if time_major else 2
        gates = [m.weights(shape) for shape in [[4, 3]] * 4 + [[4, 4]] * 4]
        state = [m.tensor([batch, 4], is_variable=True) for _ in range(2)]
        inputs = [x, *gates, -1, -1, -1, *(m.data([4]) for _ in range(4)), -1, -1, *state, -1, -1, -1, -1]
        m.add(
            "UNIDIRECTIONAL_SEQUENCE_LSTM", inputs, [2, 5, 4], "SequenceLstm", activation="TANH", time_major=time_major
        )
    for shape, lengths in (([3, 1, 12], [1, 16]), ([4, 8], [4, 8])):
        result = [*shape[:-2], lengths[0], lengths[1] // 2 + 1]
        spectrum = m.add("RFFT2D", [m.input(shape), m.constant(lengths)], m.tensor(result, "complex64"))
        for code in ("REAL", "IMAG", "COMPLEX_ABS"):
            m.add(code, [spectrum], result)


def models():
    """Each by its name."""
    plans = [(family, kind, {}) for family in (convolutions, products, windows, moves, arithmetic) for kind in KINDS]
    plans += [(family, "float32", {}) for family in (float_only, sequences)]
    plans += [(family, "float32", {"weights": "int8"}) for family in (convolutions, products)]
    plans += [(windows, "int8", {"scale": 0.02, "zero": -40})]
    made = {}
    for family, kind, options in plans:
        made["-".join([family.__name__, kind, *options])] = model = Model(kind)
        family(model, **options)
    return made
