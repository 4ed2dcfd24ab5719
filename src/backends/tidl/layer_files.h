#pragma once

// The files in which TI's importer describes the layers of one subgraph. `origin` names the file in messages.

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "result/deployment.h"

namespace layerscope::tidl {

// One layer of a subgraph. Each file knows only a part of this.
struct NetLayer {
  int64_t index = 0;
  std::optional<int64_t> data_id;  // The number of its output, which names its traces.
  std::string type;                // Such as "TIDL_ConvolutionLayer".
  std::string tensor;              // The name of its output.
  std::vector<int64_t> inputs;     // Data ids.
  std::optional<Shape> shape;      // N, C, H, W, or N, D1, D2, C, H, W.
  std::optional<int64_t> macs;     // For layers without multiplications, TI counts their operations here.
  std::optional<DType> dtype;
  std::optional<Encoding> encoding;
  std::map<std::string, std::string> attributes;
  std::vector<Timing> times;
  std::optional<Geometry> geometry;

  bool is_data() const { return type == "TIDL_DataLayer"; }
  bool is_input() const { return is_data() && inputs.empty(); }
  bool is_output() const { return is_data() && !inputs.empty(); }
  // It changes only the type or the layout of its input.
  bool is_conversion() const { return type == "TIDL_DataConvertLayer" || type == "TIDL_OdOutputReformatLayer"; }
  // `tensor` as the source model would spell it.
  std::string source_tensor() const;
  // Takes from another file's description of this layer whatever is still unknown.
  void complete_from(const NetLayer& other);
};

// *.layer_info.txt: data ids and whole names.
std::vector<NetLayer> parse_layer_info(std::string_view text, const std::string& origin);
// *_netLog.txt: types, edges, shapes and MACs.
std::vector<NetLayer> parse_net_log(std::string_view text, const std::string& origin);
// *_net.bin.svg, or the .html that wraps it: all but the MACs, with parameters and encodings.
std::vector<NetLayer> parse_net_drawing(std::string_view text, const std::string& origin);
// *_qparams.prototxt: names, types and encodings.
std::vector<NetLayer> parse_quantization_parameters(std::string_view text, const std::string& origin);

}  // namespace layerscope::tidl
