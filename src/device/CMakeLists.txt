find_package(CURL REQUIRED GLOBAL)

layerscope_layer(device USES base LIBRARIES CURL::libcurl)
