# Sources:
# [1] Vela's summary for ethos-u55-128 in the configuration Ethos_U55_High_End_Embedded, with shared SRAM.
# The operators are those of the generic profile. Vela's own table gives the true placement.
based_on: generic
name: Ethos-U55
description: Arm Ethos-U55 with 128 MACs, its weights in flash, beside a Cortex-M55

accelerator:
  clock_mhz: 500  # [1]
  macs_per_cycle: {int8: 128, int16: 64, fp16: null}
  # Fitted to Vela's estimates for the layers of one small detector.
  lanes: 32
  vector_bytes: 1
  setup_cycles: 200

cpu:
  clock_mhz: 500
  macs_per_cycle: {fp32: 2}
  vector_bytes: 8

memory:
  - {name: SRAM, size_kb: 2048, gb_per_s: 4}  # [1]
  - {name: flash, gb_per_s: 0.5}  # [1]
