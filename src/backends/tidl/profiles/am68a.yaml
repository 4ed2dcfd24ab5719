# Sources:
# [1] TI, SPRADA8 (May 2023), "AM68A Processor": two Cortex-A72 cores.
# [2] The AM69A's figures (am69a.yaml). TI rates this chip at 8 TOPS, which is one of that chip's four accelerators.
based_on: am69a
name: AM68A
aliases: [j721s2, tda4al, tda4ve, tda4vl]
description: Texas Instruments AM68A (J721S2), a C7x DSP with a matrix accelerator beside two Cortex-A72 cores

cpu:
  macs_per_cycle: {fp32: 8}  # Derived: two cores [1], each with one 128-bit multiply-add in a cycle.
  vector_bytes: 32

memory:
  - {name: L2, size_kb: 448, gb_per_s: 128}  # [2]
  - {name: MSMC, size_kb: 3072, gb_per_s: 128}  # [2]
  - {name: DDR, gb_per_s: 34.1}  # Assumed: two of the AM69A's four interfaces.
