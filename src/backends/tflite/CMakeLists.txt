layerscope_backend(tflite USES model_file onnx)
