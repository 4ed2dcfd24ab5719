layerscope_layer(target USES graph result)
