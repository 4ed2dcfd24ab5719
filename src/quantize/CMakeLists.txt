layerscope_layer(quantize USES hardware runtime stats)
