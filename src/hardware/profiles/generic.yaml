# No real chip: round figures in the middle of the range of edge accelerators, and the operators that most of them run.
name: generic
description: A typical 2 TOPS edge accelerator beside a four-core Arm CPU

quantization:
  scales: [asymmetric, symmetric, power-of-two]
  weight_scales: [per-channel, per-tensor]

accelerator:
  clock_mhz: 1000
  # A 32 x 32 array, with a quarter of the rate where both operands are twice as wide.
  macs_per_cycle: {int8: 1024, int16: 256, fp16: 256}
  vector_bytes: 64

cpu:
  clock_mhz: 1500
  # Four cores, each with one 128-bit multiply-add in a cycle.
  macs_per_cycle: {fp32: 16}
  vector_bytes: 64

memory:
  - {name: SRAM, size_kb: 1024, gb_per_s: 64}
  # 32-bit LPDDR4 at 3200 MT/s (JEDEC JESD209-4).
  - {name: DDR, gb_per_s: 12.8}

max_rank: 6
operators:
  Conv: {constant_inputs: [1, 2]}
  ConvTranspose: {constant_inputs: [1, 2]}
  Gemm: {}
  MatMul: {}
  GRU: {constant_inputs: [1, 2, 3]}
  LSTM: {constant_inputs: [1, 2, 3]}

  AveragePool: {}
  MaxPool: {}
  GlobalAveragePool: {}
  GlobalMaxPool: {}
  ReduceMax: {}
  ReduceMean: {}
  ReduceMin: {}
  ReduceSum: {}
  ArgMax: {}

  BatchNormalization: {constant_inputs: [1, 2, 3, 4]}
  GroupNormalization: {}
  InstanceNormalization: {}
  LayerNormalization: {}
  RMSNormalization: {}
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
  Neg: {}
  Sqrt: {}
  Exp: {}

  Clip: {constant_inputs: [1, 2]}
  Elu: {}
  Erf: {}
  Gelu: {}
  HardSigmoid: {}
  HardSwish: {}
  LeakyRelu: {}
  Mish: {}
  PRelu: {constant_inputs: [1]}
  Relu: {}
  Sigmoid: {}
  Softplus: {}
  Swish: {}
  Tanh: {}

  Concat: {}
  DepthToSpace: {}
  Dropout: {}
  Expand: {constant_inputs: [1]}
  Flatten: {}
  Gather: {}
  Identity: {}
  Pad: {constant_inputs: [1, 2]}
  Reshape: {constant_inputs: [1]}
  Resize: {constant_inputs: [1, 2, 3], allow: {mode: [nearest, linear]}}
  Slice: {constant_inputs: [1, 2, 3, 4]}
  SpaceToDepth: {}
  Split: {constant_inputs: [1]}
  Squeeze: {}
  Tile: {constant_inputs: [1]}
  Transpose: {}
  Unsqueeze: {}
  Upsample: {constant_inputs: [1]}
