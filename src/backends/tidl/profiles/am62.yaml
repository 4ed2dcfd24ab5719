# Source: [1] github.com/TexasInstruments/edgeai-tidl-tools, FAQ: "AM62 (without hardware acceleration)".
based_on: am62a  # Assumed: the same four Cortex-A53 cores at 1.4 GHz.
name: AM62
description: Texas Instruments AM62, Cortex-A53 cores without an accelerator

accelerator: null  # [1]

memory:
  - {name: DDR, gb_per_s: 3.2}  # Assumed: 16 bits at 1600 MT/s.
