#include "parsers.h"

#include <fstream>
#include <stdexcept>

#include "backends/dumps/manifest.h"
#include "backends/horizon/build_files.h"
#include "backends/horizon/mapper_log.h"
#include "backends/horizon/model_info.h"
#include "backends/qualcomm/input_list.h"
#include "backends/qualcomm/network.h"
#include "backends/qualcomm/profile.h"
#include "backends/tflite/vela_files.h"
#include "backends/tidl/layer_files.h"
#include "backends/tidl/partition_files.h"
#include "backends/tidl/relay.h"
#include "backends/tidl/timing_files.h"
#include "backends/tidl/traces.h"
#include "backends/tidl/work_folder.h"
#include "base/csv.h"
#include "base/text.h"
#include "base/yaml.h"
#include "commands/pair_map.h"
#include "files/audio.h"
#include "files/image.h"
#include "files/stored_array.h"
#include "files/tensor_file.h"
#include "formats/encodings/encodings_file.h"
#include "formats/onnx/onnx_file.h"
#include "formats/tflite/tflite_file.h"
#include "hardware/profile.h"
#include "result/result.h"
#include "samples/samples.h"
#include "stats/pair_stats.h"
#include "tasks/labels.h"

namespace layerscope::fuzz {
namespace {

// For readers that take a path.
Path as_file(std::string_view bytes, const char* name) {
  static const TempFolder folder;
  const Path path = folder.path() / name;
  std::ofstream(path, std::ios::binary) << bytes;
  return path;
}

void require(bool holds, const char* what) {
  if (!holds) throw std::logic_error(what);
}

template <auto parse>
void from_bytes(std::string_view bytes) {
  parse(bytes, "input");
}

template <auto parse>
void from_text(std::string_view bytes) {
  const std::string text = decode_text(bytes);
  if constexpr (requires { parse(text); }) {
    parse(text);
  } else {
    parse(text, "input");
  }
}

// What was read must also be safe to compute with.
void fuzz_npy(std::string_view bytes) {
  const Tensor tensor = parse_npy(bytes, "input");
  const StatsPlan plan{.channel_axis = -1, .plot_range = ValueRange{-1, 1}};
  require(compare(tensor, tensor, plan).identical(), "a tensor differs from itself");
  const std::string saved = npy_header(tensor.dtype(), tensor.shape()) + std::string(tensor.bytes());
  require(parse_npy(saved, "saved").bytes() == tensor.bytes(), "the round trip changed it");
}

void fuzz_text(std::string_view bytes) {
  const std::string saved = format_text_tensor(parse_text_tensor(bytes, "input"));
  require(format_text_tensor(parse_text_tensor(saved, "saved")) == saved, "the round trip changed it");
}

void fuzz_pb(std::string_view bytes) {
  const std::optional<RawTensorPlace> streamed = find_raw_tensor(bytes, bytes.size());
  const Tensor whole = parse_tensor_pb(bytes, "input").tensor;
  require(!streamed || streamed->shape == whole.shape(), "the two readers disagree");
}

void fuzz_tflite(std::string_view bytes) {
  const std::vector<char> aligned(bytes.begin(), bytes.end());
  lower(parse_tflite({aligned.data(), aligned.size()}, "input").network);
}

void fuzz_labels(std::string_view bytes) {
  struct ThreeSamples : SampleSource {
    size_t size() const override { return 3; }
    Sample load(size_t index) const override { return {.index = index, .name = std::to_string(index) + ".png"}; }
  };
  open_labels(as_file(bytes, looks_like_npy(bytes) ? "labels.npy" : "labels.txt"), ThreeSamples(), {});
}

void fuzz_pair_map(std::string_view bytes) {
  parse_pair_map(bytes, "input", [](const std::string& name) { return name.starts_with('a'); });
}

void fuzz_saved_statistics(std::string_view bytes) {
  PairStats loaded;
  from_json(parse_json(bytes, "input"), loaded, "input");
  PairStats merged;
  merged.merge(loaded);
  merged.figures({.plot_range = ValueRange{-1, 1}});
}

void fuzz_tidl_config(std::string_view bytes) {
  const Path folder = as_file(bytes, "config.yaml").parent_path();
  Notes notes;
  tidl::read_recorded_session({folder, folder, folder}, notes);
}

}  // namespace

const std::map<std::string, Parser>& parsers() {
  static const std::map<std::string, Parser> all = {
      {"audio", from_bytes<parse_audio>},
      {"csv", [](std::string_view bytes) { parse_csv(decode_text(bytes)); }},
      {"device_profile", from_bytes<parse_profile>},
      {"horizon_mapper_log", from_text<horizon::parse_mapper_log>},
      {"horizon_model_info", from_text<horizon::parse_model_info>},
      {"horizon_quant_info", from_bytes<horizon::parse_quant_info>},
      {"horizon_subgraph", from_bytes<horizon::parse_subgraph_estimate>},
      {"image", from_bytes<parse_image>},
      {"labels", fuzz_labels},
      {"manifest", from_bytes<parse_manifest>},
      {"npy", fuzz_npy},
      {"npz", [](std::string_view bytes) { read_npz(as_file(bytes, "input.npz")); }},
      {"onnx", [](std::string_view bytes) { parse_onnx(bytes, "input"); }},
      {"pair_map", fuzz_pair_map},
      {"pb", fuzz_pb},
      {"qualcomm_dlc_info", from_text<qualcomm::parse_dlc_info>},
      {"qualcomm_encodings", from_bytes<parse_encodings>},
      {"qualcomm_execution_metadata", from_text<qualcomm::parse_execution_metadata>},
      {"qualcomm_input_list", from_text<qualcomm::parse_input_list>},
      {"qualcomm_net_json", from_text<qualcomm::parse_net_json>},
      {"qualcomm_profile", from_text<qualcomm::parse_profile>},
      {"result", from_bytes<result_from_json>},
      {"saved_statistics", fuzz_saved_statistics},
      {"text", fuzz_text},
      {"tflite", fuzz_tflite},
      {"tidl_allowed_nodes", from_text<tidl::parse_allowed_nodes>},
      {"tidl_config", fuzz_tidl_config},
      {"tidl_estimate", from_text<tidl::parse_estimate>},
      {"tidl_layer_info", from_text<tidl::parse_layer_info>},
      {"tidl_measured_runs", from_text<tidl::parse_measured_runs>},
      {"tidl_net_drawing", from_text<tidl::parse_net_drawing>},
      {"tidl_net_log", from_text<tidl::parse_net_log>},
      {"tidl_node_list", from_text<tidl::parse_node_list>},
      {"tidl_partition_metadata", from_text<tidl::parse_partition_metadata>},
      {"tidl_quantization_parameters", from_text<tidl::parse_quantization_parameters>},
      {"tidl_relay", from_text<tidl::parse_relay>},
      {"tidl_trace_name", from_text<tidl::parse_trace_name>},
      {"vela_layers", from_text<vela::parse_layers>},
      {"vela_summary", from_text<vela::parse_summary>},
      {"yaml", [](std::string_view bytes) { dump_json(parse_yaml(bytes, "input")); }},
  };
  return all;
}

}  // namespace layerscope::fuzz
