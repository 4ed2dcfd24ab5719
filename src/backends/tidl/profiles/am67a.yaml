# Source: [1] BeagleBoard.org, BeagleY-AI manual, "Introduction": two accelerators of 2 TOPS each, and four Cortex-A53
# cores at 1.4 GHz. That is the AM62A's accelerator twice; TIDL gives a model one of them by default.
# The memories are assumed to be the AM62A's.
based_on: am62a
name: AM67A
aliases: [j722s, tda4aen]
description: Texas Instruments AM67A (J722S), on one of its two C7x DSPs with a matrix accelerator
