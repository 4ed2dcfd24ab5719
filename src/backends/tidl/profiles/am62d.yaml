# Sources:
# [1] TI's Linux device tree for this chip, which builds on that of the AM62A7 and turns off its video blocks.
# [2] TI, Processor SDK guide for AM62D, "Model Compile and Evaluate".
based_on: am62a  # [1]: the same cores and memories.
name: AM62D
description: Texas Instruments AM62D for audio, with the AM62A's C7x DSP, matrix accelerator and Cortex-A53 cores

operators:
  # [2]: GCRN compiles into one subgraph. TIDL keeps an LSTM in float32 unless its input and its hidden state are both
  # wider than 64, which this format cannot express.
  LSTM: {}
  # Assumed from [2]: GCRN has 16 bits, and halves and doubles only the frequency axis, with 1x3 kernels.
  Conv: {rules: {both strides must be equal: null}}
  ConvTranspose: {max_bits: null, rules: null, allow: {strides: [1, 2]}}
