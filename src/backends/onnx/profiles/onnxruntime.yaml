# What `fix` costs an ONNX file by, unless it is given a device. The rates are round figures for one core with 8-bit dot
# products; only their ratios matter there.
name: ONNX Runtime
description: ONNX Runtime on one CPU core, whose integer kernels are for 8 bits only

cpu:
  clock_mhz: 3000
  macs_per_cycle: {int8: 48, fp32: 16}
  vector_bytes: 8
  setup_cycles: 3000

memory:
  - {name: cache, gb_per_s: 50}
