layerscope_backend(onnx USES target runtime align)
