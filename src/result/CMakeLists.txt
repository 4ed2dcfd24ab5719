layerscope_layer(result USES stats)
