layerscope_layer(diagnose USES align quantize runtime result tasks)
