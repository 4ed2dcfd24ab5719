layerscope_layer(speed USES hardware runtime tasks)
