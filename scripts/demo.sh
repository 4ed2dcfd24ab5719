#!/usr/bin/env bash
# Build, then quantize and inspect the bundled example
./dev build
set -x
build/bin/layerscope inspect examples/digits/float.onnx --input examples/digits/inputs.npy \
  --labels examples/digits/labels.txt -o layerscope-out "$@"
