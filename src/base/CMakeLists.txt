find_package(fmt REQUIRED GLOBAL)
find_package(nlohmann_json REQUIRED GLOBAL)
find_package(FastFloat REQUIRED GLOBAL)
find_package(TBB REQUIRED GLOBAL)
find_package(OpenSSL REQUIRED GLOBAL)

layerscope_layer(base LIBRARIES FastFloat::fast_float TBB::tbb OpenSSL::Crypto)
target_link_libraries(layerscope_base PUBLIC fmt::fmt nlohmann_json::nlohmann_json)
set_source_files_properties(version.cpp PROPERTIES COMPILE_DEFINITIONS LAYERSCOPE_VERSION="${PROJECT_VERSION}")
