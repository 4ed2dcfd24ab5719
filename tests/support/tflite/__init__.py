"""Small .tflite files, and the checks that hold layerscope's reading of any such file to LiteRT's."""
