# Sources:
# [1] TI, SPRAD74 (March 2023), section 4.1, "Deep Learning Accelerator".
# [2] TI, SPRADD2 (August 2023), "AM62A Processor".
# [3] The device settings that TI's network compiler 10.00 prints under its performance estimate for this chip.
# [4] github.com/TexasInstruments/edgeai-tidl-tools, docs/operators.md and docs/quantization.md.
name: AM62A
description: Texas Instruments AM62A, a C7x DSP with a matrix accelerator beside four Cortex-A53 cores

quantization:  # [4]
  scales: [asymmetric, symmetric, power-of-two]
  weight_scales: [per-channel, per-tensor]

accelerator:
  clock_mhz: 1000  # [1]
  macs_per_cycle:
    int8: 1024  # [1]: 32 x 32.
    int16: 256  # Derived: the same 256-bit operands hold 16 x 16.
  vector_bytes: 32  # [1]: a 256-bit DSP.

cpu:
  clock_mhz: 1400  # [2]
  macs_per_cycle: {fp32: 16}  # Derived: four cores [2], each with one 128-bit multiply-add in a cycle.
  vector_bytes: 64

memory:
  - {name: L2, size_kb: 224, gb_per_s: 64}  # [3]: two read ports, of 256 bits each [1].
  - {name: MSMC, size_kb: 1024, gb_per_s: 128}  # [3]: a 1024-bit bus.
  - {name: DDR, gb_per_s: 12.8}  # [3]: 32 bits at 3200 MT/s.

# [4]. TI lists finer limits that this format cannot express, so its compiler may refuse more.
max_rank: 6
operators:
  Conv: {max_rank: 4, max_stride: 4, constant_inputs: [1, 2]}
  ConvTranspose: {max_rank: 4, max_kernel: 4, max_dilation: 1, constant_inputs: [1, 2], allow: {strides: [2]}}
  DeformConv: {max_kernel: 3, max_stride: 1}
  Gemm: {max_rank: 4, constant_inputs: [1, 2], allow: {transA: [0], alpha: [1], beta: [1]}}
  MatMul: {max_rank: 4}

  AveragePool: {max_rank: 4, max_dilation: 1}
  MaxPool: {max_rank: 4, max_dilation: 1}
  GlobalAveragePool: {max_rank: 4}
  ReduceMax: {max_rank: 4, allow: {keepdims: [1]}}
  ReduceMin: {max_rank: 4, allow: {keepdims: [1]}}
  ReduceMean: {}
  ReduceSum: {}
  ArgMax: {max_rank: 4, allow: {keepdims: [1], select_last_index: [0]}}
  ArgMin: {max_rank: 4, allow: {keepdims: [1], select_last_index: [0]}}
  TopK: {constant_inputs: [1], allow: {sorted: [1]}}

  BatchNormalization: {constant_inputs: [1, 2, 3, 4], allow: {training_mode: [0]}}
  InstanceNormalization: {}
  LayerNormalization: {}
  Softmax: {}

  Add: {}
  Sub: {}
  Mul: {}
  Div: {}
  Sum: {}
  Max: {}
  Min: {}
  Pow: {constant_inputs: [1]}
  Abs: {}
  Acos: {}
  Asin: {}
  Asinh: {}
  Atan: {}
  Cos: {}
  Cosh: {}
  Exp: {}
  Floor: {}
  Log: {}
  Neg: {}
  Sin: {}
  Sinh: {}
  Sqrt: {}
  Tan: {}

  Clip: {constant_inputs: [1, 2]}
  Elu: {}
  Erf: {}  # Only as part of a GELU.
  HardSigmoid: {}
  HardSwish: {}
  LeakyRelu: {}
  Mish: {}
  PRelu: {constant_inputs: [1]}
  Relu: {}
  Sigmoid: {}
  Tanh: {}

  Concat: {}
  DepthToSpace: {}
  Dropout: {}  # This and Identity have no layer of their own; simplifying the model removes them.
  Identity: {}
  Expand: {constant_inputs: [1]}
  Flatten: {}
  Gather: {}
  GridSample: {allow: {mode: [nearest, linear, bilinear], padding_mode: [zeros]}}
  Pad: {allow: {mode: [constant]}}
  Reshape: {constant_inputs: [1], allow: {allowzero: [0]}}
  Resize:
    max_rank: 4
    allow:
      mode: [nearest, linear]
      coordinate_transformation_mode: [half_pixel, pytorch_half_pixel, asymmetric]
      antialias: [0]
      exclude_outside: [0]
  ScatterElements: {max_rank: 4, constant_inputs: [0], allow: {reduction: [none]}}
  ScatterND: {max_rank: 4, constant_inputs: [0]}
  Slice: {constant_inputs: [1, 2, 3, 4]}
  SpaceToDepth: {}
  Split: {constant_inputs: [1]}
  Squeeze: {}
  Transpose: {}
  Unsqueeze: {}
  Upsample: {max_rank: 4, allow: {mode: [nearest, linear]}}
