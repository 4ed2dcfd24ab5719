layerscope_layer(fix USES align quantize tasks)
