layerscope_backend(tidl USES commands)
