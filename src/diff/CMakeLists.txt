layerscope_layer(diff USES files onnx_format stats)
