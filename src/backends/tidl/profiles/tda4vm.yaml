# Sources:
# [1] TI's TDA4VM data sheet, as others quote it: 8 TOPS at 1 GHz, two Cortex-A72 at 2 GHz, 32-bit LPDDR4-4266.
# [2] github.com/TexasInstruments/edgeai-tidl-tools, "Feature set comparison across devices", where it is AM68PA.
based_on: am68a  # [1]: the same accelerator and CPU rates.
name: TDA4VM
aliases: [am68pa, j721e]
description: Texas Instruments TDA4VM (J721E), a C7x DSP with a matrix accelerator beside two Cortex-A72 cores

quantization:  # [2]: it lacks asymmetric, per-channel quantization.
  scales: [symmetric, power-of-two]
  weight_scales: [per-tensor]

memory:
  - {name: L2, size_kb: 448, gb_per_s: 128}  # Assumed, as in am69a.yaml.
  - {name: MSMC, size_kb: 8192, gb_per_s: 128}  # Assumed.
  - {name: DDR, gb_per_s: 17.1}  # [1]
