# Sources:
# [1] TI, SPRADB4 (June 2023), "AM69 Processor": eight Cortex-A72 cores at 2 GHz, and four 512-bit DSPs.
# [2] TI's AM69A data sheet, as others quote it: 32 TOPS in all, and four 32-bit LPDDR4 interfaces at 4266 MT/s.
based_on: am62a  # For the operators and the quantization rules.
name: AM69A
aliases: [j784s4, tda4ah, tda4ap, tda4vh, tda4vp]
description: Texas Instruments AM69A (J784S4), on one of its four C7x DSPs with a matrix accelerator

accelerator:
  clock_mhz: 1000
  lanes: 64
  macs_per_cycle:
    int8: 4096  # Derived: a quarter of 32 TOPS [2], or 64 x 64 at 1 GHz. TIDL gives a model one core by default.
    int16: 1024  # Derived: the same 512-bit operands hold 32 x 32.
  vector_bytes: 64  # [1]

cpu:
  clock_mhz: 2000  # [1]
  macs_per_cycle: {fp32: 32}  # Derived: eight cores [1], each with one 128-bit multiply-add in a cycle.
  vector_bytes: 128

memory:
  - {name: L2, size_kb: 448, gb_per_s: 128}  # Assumed: twice the AM62A's, like the vectors.
  - {name: MSMC, size_kb: 3072, gb_per_s: 128}  # Assumed: one core's share.
  - {name: DDR, gb_per_s: 68.3}  # [2]

operators:  # TI documents these limits for the AM62A and the AM67A alone.
  Conv:
    rules:
      a 3x3 kernel cannot have stride 3: null
      the padding cannot exceed the width: null
  ConvTranspose: {max_bits: null}
