# Sources:
# [1] D-Robotics rates the X5's BPU at 10 TOPS, with a clock of 1 GHz.
# [2] The estimates and warnings of hb_mapper 1.24.3 for the march bayes-e.
# The other operators are those of the generic profile. A build folder gives the true placement.
based_on: generic
name: RDK-X5
aliases: [bayes-e, horizon bpu bayes-e]
description: D-Robotics X5, a Bayes-e BPU beside eight Cortex-A55 cores

quantization:  # [2]
  scales: [symmetric]
  max_weight_bits: 8
  own_ranges: true

accelerator:
  clock_mhz: 1000  # [1]
  macs_per_cycle: {int8: 5120, int16: 2560, fp16: null}  # Derived from [1].
  # Fitted to [2] for the layers of one small detector.
  lanes: 64
  vector_bytes: 32
  setup_cycles: 1000
  wide_slowdown: 3.2  # Fitted to [2] for three small models with every node in int16.

cpu:
  macs_per_cycle: {fp32: 32}

operators:  # [2]
  ConvTranspose: {max_dilation: 1, max_bits: 8}
  GlobalAveragePool: {max_bits: 8}
  Resize: {max_bits: 8}
  SpaceToDepth:
    rules:
      the BPU is so slow at it that it counts as the CPU's work: {needs: {inputs: 0}}
