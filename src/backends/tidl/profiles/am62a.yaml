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
  lanes: 32  # [3]: the panel's size.
  # Fitted to that compiler's estimate for YOLOX-s in 16 bits.
  spill_slowdown: 10
  computes_skipped: true

cpu:
  clock_mhz: 1400  # [2]
  macs_per_cycle: {fp32: 16}  # Derived: four cores [2], each with one 128-bit multiply-add in a cycle.
  vector_bytes: 64

memory:
  - {name: L2, size_kb: 224, gb_per_s: 64}  # [3]: two read ports, of 256 bits each [1].
  - {name: MSMC, size_kb: 1024, gb_per_s: 128}  # [3]: a 1024-bit bus.
  - {name: DDR, gb_per_s: 12.8}  # [3]: 32 bits at 3200 MT/s.

# [4]. Left out are its limits on broadcasting and on the shapes of biases, the patterns in which alone it takes Erf or a
# strided Slice, and what it calls merely not validated.
max_rank: 6
operators:
  Conv:
    max_rank: 4
    max_stride: 4
    constant_inputs: [1, 2]
    rules:
      both strides must be equal: {needs: {stride_difference: 0}}
      a 3x3 kernel cannot have stride 3: {when: {kernel: 3x3}, needs: {largest_stride: "<3 >3"}}
      stride 2 takes kernels up to 7: {when: {largest_stride: 2}, needs: {largest_kernel: "<=7"}}
      stride 4 takes only an 11x11 kernel: {when: {largest_stride: 4}, needs: {kernel: 11x11}}
      a depthwise kernel must be 1x3, 3x3, 5x5 or 7x7: {when: {depthwise: true}, needs: {kernel: 1x3 3x3 5x5 7x7}}
      a depthwise stride must be 1 or 2: {when: {depthwise: true}, needs: {largest_stride: "<=2"}}
      a depthwise 1x3 kernel must have stride 1: {when: {depthwise: true, kernel: 1x3}, needs: {largest_stride: 1}}
      the padding cannot exceed the width: {needs: {pads_beyond_width: "<=0"}}
  ConvTranspose:
    max_rank: 4
    max_kernel: 4
    max_dilation: 1
    constant_inputs: [1, 2]
    allow: {strides: [2]}
    max_bits: 8
    rules:
      the kernel must be 2x2, 3x3 or 4x4: {needs: {kernel: 2x2 3x3 4x4}}
  DeformConv: {max_kernel: 3, max_stride: 1}
  Gemm: {max_rank: 4, constant_inputs: [1, 2], allow: {transA: [0], alpha: [1], beta: [1]}}
  MatMul: {max_rank: 4}

  AveragePool: {max_rank: 4, max_dilation: 1}
  MaxPool: {max_rank: 4, max_dilation: 1, rules: {it cannot give indices: {needs: {outputs: 1}}}}
  GlobalAveragePool:
    max_rank: 4
    rules:
      a plane can have up to 1024 elements: {needs: {plane: "<=1024"}}
      it pools over one or two axes: {needs: {rank: "<=4"}}
  ReduceMax: {max_rank: 4, allow: {keepdims: [1]}, rules: {it works only along the height: {needs: {axes: -2}}}}
  ReduceMin: {max_rank: 4, allow: {keepdims: [1]}, rules: {it works only along the height: {needs: {axes: -2}}}}
  ReduceMean: {}
  ReduceSum: {}
  ArgMax:
    max_rank: 4
    allow: {keepdims: [1], select_last_index: [0]}
    rules:
      it works only along the channels: {needs: {axes: -3}}
  ArgMin:
    max_rank: 4
    allow: {keepdims: [1], select_last_index: [0]}
    rules:
      it works only along the channels: {needs: {axes: -3}}
  TopK:
    constant_inputs: [1]
    allow: {sorted: [1]}
    rules:
      it works only along the height or the width: {needs: {axes: -1 -2}}

  BatchNormalization: {constant_inputs: [1, 2, 3, 4], allow: {training_mode: [0]}}
  InstanceNormalization: {}
  LayerNormalization: {rules: {it works only along the width: {needs: {axes: -1}}}}
  Softmax: {rules: {it works only along the height or the width: {needs: {axes: -1 -2}}}}

  Add: {}
  Sub: {}
  Mul: {}
  Div: {}
  Sum: {}
  Max: {rules: {it takes two inputs: {needs: {inputs: 2}}}}
  Min: {rules: {it takes two inputs: {needs: {inputs: 2}}}}
  Pow: {constant_inputs: [1], rules: {the exponent must be one number: {needs: {second_input_elements: 1}}}}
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

  Clip:
    constant_inputs: [1, 2]
    rules:
      the lower bound cannot be above 0: {needs: {low: "<=0"}}
      the upper bound must be above 0: {needs: {high: ">0"}}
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

  Concat: {rules: {it joins only along the last three axes: {needs: {axes: -1 -2 -3}}}}
  DepthToSpace: {}
  Dropout: {}  # This and Identity have no layer of their own; simplifying the model removes them.
  Identity: {}
  Expand: {constant_inputs: [1]}
  Flatten: {}
  Gather:
    rules:
      the data cannot be constant: {needs: {first_input_is_constant: false}}
      the data must have two axes or more: {needs: {rank: ">1"}}
      the indices can have one axis at most: {needs: {second_input_rank: "<=1"}}
  GridSample:
    allow: {mode: [nearest, linear, bilinear], padding_mode: [zeros]}
    rules:
      the grid must be two-dimensional: {needs: {rank: 4}}
  Pad:
    allow: {mode: [constant]}
    rules:
      it pads only with 0: {needs: {pad_value: 0}}
      it pads only the height and the width: {needs: {axes: -1 -2}}
  Reshape: {constant_inputs: [1], allow: {allowzero: [0]}}
  Resize:
    max_rank: 4
    allow:
      mode: [nearest, linear]
      coordinate_transformation_mode: [half_pixel, pytorch_half_pixel, asymmetric]
      antialias: [0]
      exclude_outside: [0]
      keep_aspect_ratio_policy: [stretch]
    rules:
      it resizes only the height and the width: {needs: {axes: -1 -2}}
      both scales must be equal: {needs: {scale_difference: 0}}
      the scale must be a power of 2: {needs: {scales: 1 2 4 8 16 32 64 128 256}}
      asymmetric coordinates take only the nearest mode, with floor:
        {when: {coordinates: asymmetric}, needs: {mode: nearest, nearest_mode: floor}}
      the nearest mode on half pixels must be round_prefer_ceil:
        {when: {coordinates: half_pixel pytorch_half_pixel, mode: nearest}, needs: {nearest_mode: round_prefer_ceil}}
  ScatterElements:
    max_rank: 4
    constant_inputs: [0]
    allow: {reduction: [none]}
    rules:
      it works only along the width: {needs: {axes: -1}}
  ScatterND: {max_rank: 4, constant_inputs: [0], allow: {reduction: [none, add, max, min]}}
  Slice:
    constant_inputs: [1, 2, 3, 4]
    rules:
      its steps must be 1: {needs: {steps: 1}}
      it cannot cut the batch: {when: {rank: 4}, needs: {axes: ">-4"}}
  SpaceToDepth: {}
  Split: {constant_inputs: [1], rules: {it cannot cut the batch: {when: {rank: 4}, needs: {axes: ">-4"}}}}
  Squeeze: {}
  Transpose: {rules: {the width must stay among the last four axes: {needs: {last_axis_goes_to: ">=-4"}}}}
  Unsqueeze: {}
  Upsample:
    max_rank: 4
    allow: {mode: [nearest, linear]}
    rules:
      it resizes only the height and the width: {needs: {axes: -1 -2}}
      both scales must be equal: {needs: {scale_difference: 0}}
      the scale must be a power of 2: {needs: {scales: 1 2 4 8 16 32 64 128 256}}
