layerscope_layer(tasks USES model result)
