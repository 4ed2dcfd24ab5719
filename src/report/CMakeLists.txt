layerscope_layer(report USES result)
