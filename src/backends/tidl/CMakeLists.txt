layerscope_backend(tidl USES dumps hardware)
