layerscope_layer(diagnose USES align runtime result tasks)
