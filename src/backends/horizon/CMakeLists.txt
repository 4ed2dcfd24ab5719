layerscope_backend(horizon USES dumps)
set_property(GLOBAL APPEND PROPERTY LAYERSCOPE_PROGRAMS vec_diff)
