layerscope_layer(samples USES files runtime)
