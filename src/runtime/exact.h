#pragma once

#include "model/graph.h"

namespace layerscope {

// The same model in a form that gives ONNX's own arithmetic on every CPU when run without optimisation:
// - QLinear operators become DequantizeLinear, the float operator and QuantizeLinear;
// - other integer products get unsigned operands, as kernels for mixed signs saturate on some CPUs;
// - float16 nodes compute in float32 and round each result, and QuantizeLinear reads float32.
// Every tensor keeps its name and type. Float16 nodes inside If, Loop and function bodies are left as they are.
Graph exact_form(const Graph& graph);

// Whether the file that an exact form was made from has a QuantizeLinear of float16 values.
bool quantizes_float16(const Graph& exact);

// True for a tensor or node that exact_form added, which the user's file does not have.
bool is_synthetic(const std::string& name);
// The name that a synthetic one was made from.
std::string name_in_file(const std::string& name);

}  // namespace layerscope
