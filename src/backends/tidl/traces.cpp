#include "backends/tidl/traces.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "base/error.h"
#include "base/limits.h"
#include "base/text.h"
#include "files/tensor_file.h"
#include "tensor/convert.h"

namespace layerscope::tidl {
namespace {

// The data id, then N, D1, D2 and C; older tools write fewer.
constexpr size_t most_leading_numbers = 5;

// Removes the digits at the end of `text`, and returns their number.
std::optional<int64_t> take_last_number(std::string_view& text) {
  const size_t start = text.find_last_not_of("0123456789") + 1;
  const std::optional<int64_t> number = parse_int(text.substr(start));
  text = text.substr(0, start);
  return number;
}

bool take_ending(std::string_view& text, std::string_view ending) {
  if (!text.ends_with(ending)) return false;
  text.remove_suffix(ending.size());
  return true;
}

bool holds_traces(const Path& folder) {
  return std::ranges::any_of(files_ending(folder, ""),
                             [](const Path& file) { return parse_trace_name(file.filename().string()).has_value(); });
}

std::vector<Path> frames_in(const Path& folder) {
  if (holds_traces(folder)) return {folder};
  std::error_code ignored;
  if (!std::filesystem::is_directory(folder, ignored)) return {};
  // A frame that lost its files keeps its place, or the later ones would meet the wrong inputs.
  std::vector<Path> frames = list_folder(folder);
  std::erase_if(frames, [&](const Path& frame) {
    return !holds_traces(frame) &&
           !(parse_int(frame.filename().string()) && std::filesystem::is_directory(frame, ignored));
  });
  return std::ranges::any_of(frames, holds_traces) ? frames : std::vector<Path>{};
}

std::vector<Path> find_frames(const WorkFolder& work) {
  for (const char* name : {"traces_", "traces", "trace"}) {
    if (std::vector<Path> frames = frames_in(work.root / name); !frames.empty()) return frames;
  }
  for (const Path& place : {work.root, work.artifacts, work.temporary}) {
    if (holds_traces(place)) return {place};
  }
  return {};
}

struct TraceFile {
  Path path;
  TraceName name;
};
using TraceFiles = std::map<std::pair<int64_t, int64_t>, TraceFile>;  // By subgraph and data id.

// Where a layer has both, the float file is taken: it needs no scale.
TraceFiles list_traces(const Artifacts& artifacts, const std::vector<Path>& frames, Notes& notes) {
  TraceFiles traces;
  std::set<std::string> seen;
  std::vector<std::string> parts;
  std::vector<std::string> strays;
  for (const Path& frame : frames) {
    for (const Path& file : files_ending(frame, "")) {
      const std::string file_name = file.filename().string();
      if (!parse_trace_name(file_name) || !seen.insert(file_name).second) continue;
      const auto named = artifacts.net_named_in(file_name);
      const size_t net = named ? named->first : 0;
      const std::optional<TraceName> name = parse_trace_name(named ? named->second : file_name);
      const NetLayer* layer =
          name && (named || artifacts.nets.size() == 1) ? artifacts.nets[net].producer(name->data_id) : nullptr;
      const bool whole =
          layer != nullptr && (!layer->shape || element_count(*layer->shape) == element_count(name->shape));
      if (!whole) {
        (file_name.find("C7x_") != std::string::npos ? parts : strays).push_back(file_name);
        continue;
      }
      const auto [place, is_new] = traces.try_emplace({net, name->data_id}, TraceFile{file, *name});
      if (!is_new && name->is_float && !place->second.name.is_float) place->second = {file, *name};
    }
  }
  if (!parts.empty()) {
    notes.gap("Left out {} that hold one core's part of a layer: {}. Compile for one core to compare them.",
              count_of(parts.size(), "trace"), list_some(parts, 2));
  }
  if (!strays.empty()) {
    notes.gap("Left out {} whose subgraph, id or size fits no layer of these artifacts: {}.",
              count_of(strays.size(), "trace"), list_some(strays, 2));
  }
  return traces;
}

// TI pads shapes in front to four or six axes.
Shape without_leading_ones(Shape shape) {
  constexpr size_t usual_rank = 4;
  while (shape.size() > usual_rank && shape.front() == 1) shape.erase(shape.begin());
  return shape;
}

TargetTensor describe_trace(const NetLayer& layer, const TraceName& name) {
  TargetTensor tensor{.dtype = layer.dtype, .shape = without_leading_ones(name.shape), .encoding = layer.encoding};
  // Every 4-byte tensor is copied to the float file as it is.
  if (name.is_float && layer.dtype != DType::i32 && layer.dtype != DType::u32) tensor.dtype = DType::f32;
  return tensor;
}

// The float side of a conversion at a subgraph's border, where the fixed-point side has a trace too.
bool is_float_twin(const Net& net, const NetLayer& layer, const TraceFiles& traces) {
  const auto reads_it = [&](const NetLayer& other) {
    return !other.inputs.empty() && other.inputs[0] == layer.data_id;
  };
  const auto reader = std::ranges::find_if(net.layers, reads_it);
  if (reader == net.layers.end()) return false;
  if (layer.is_input()) return reader->is_conversion() && traces.contains({net.id, reader->data_id.value_or(-1)});
  return layer.type == "TIDL_DataConvertLayer" && reader->is_output() && !layer.inputs.empty() &&
         traces.contains({net.id, layer.inputs[0]});
}

// TVM calls a subgraph's inputs "tidl_0_i0" and so on. A lone one is the tensor that enters there.
std::string input_tensor(const Artifacts& artifacts, const Net& net, const NetLayer& layer) {
  if (!artifacts.from_tvm || std::ranges::count_if(net.layers, &NetLayer::is_input) != 1) return layer.tensor;
  const std::vector<std::string> entering = tensors_entering(artifacts.nodes, net.id);
  return entering.size() == 1 ? entering[0] : layer.tensor;
}

// A tensor that crosses a subgraph's border has several layers. The fixed-point one stands for it, since that is what
// the network computes with; without a conversion layer that is the data layer itself.
std::vector<std::pair<const Net*, const NetLayer*>> layers_to_compare(const Artifacts& artifacts,
                                                                      const TraceFiles& traces) {
  std::vector<std::pair<const Net*, const NetLayer*>> chosen;
  std::map<std::string, size_t> places;
  for (const Net& net : artifacts.nets) {
    for (const NetLayer& layer : net.layers) {
      if (!layer.data_id || !traces.contains({net.id, *layer.data_id}) || layer.type == "TIDL_ConstDataLayer") continue;
      // TVM's names do not show which layers hold the same tensor, and start afresh in each subgraph.
      if (artifacts.from_tvm && is_float_twin(net, layer, traces)) continue;
      const std::string key = (artifacts.from_tvm ? net.name : "") + layer.source_tensor();
      const auto [place, is_new] = places.try_emplace(key, chosen.size());
      if (is_new) chosen.emplace_back(&net, &layer);
      auto& [held_net, held] = chosen[place->second];
      if (held_net == &net && held->tensor == held->source_tensor() && layer.tensor != held->tensor) held = &layer;
    }
  }
  return chosen;
}

class TracedInputs : public SampleSource {
 public:
  TracedInputs(std::vector<Path> frames, std::vector<std::pair<ValueInfo, std::string>> inputs)
      : frames_(std::move(frames)), inputs_(std::move(inputs)) {}

  size_t size() const override { return frames_.size(); }
  Sample load(size_t index) const override {
    Sample sample{.index = index, .name = fmt::format("frame {}", index), .starts_stream = true};
    for (const auto& [input, file] : inputs_) {
      sample.inputs[input.name] = convert(read_raw(frames_[index] / file, DType::f32, input.shape), input.dtype);
    }
    return sample;
  }
  Notes notes() const override { return {NoteKind::fact, "The inputs are those recorded in TI's traces."}; }

 private:
  std::vector<Path> frames_;
  std::vector<std::pair<ValueInfo, std::string>> inputs_;  // Each with its file's name.
};

}  // namespace

std::optional<TraceName> parse_trace_name(std::string_view name) {
  TraceName trace{.is_float = take_ending(name, "_float.bin")};
  if (!trace.is_float && !take_ending(name, ".y")) return std::nullopt;
  const std::optional<int64_t> height = take_last_number(name);
  const std::optional<int64_t> width = take_ending(name, "x") ? take_last_number(name) : std::nullopt;
  if (!height || !width) return std::nullopt;

  std::vector<int64_t> numbers = {*height, *width};
  while (numbers.size() < most_leading_numbers + 2 && take_ending(name, "_")) {
    const size_t length = name.size();
    const std::optional<int64_t> number = take_last_number(name);
    // The numbers are padded with zeros; a single digit ends the prefix, as in "subgraph_0".
    if (!number || length - name.size() < 2) break;
    numbers.insert(numbers.begin(), *number);
  }
  if (numbers.size() < 4) return std::nullopt;
  trace.data_id = numbers[0];
  trace.shape.assign(numbers.begin() + 1, numbers.end());
  double count = 1;
  for (const int64_t size : trace.shape) count *= static_cast<double>(size);
  return count >= 1 && count <= limits::elements ? std::optional(trace) : std::nullopt;
}

Traces find_traces(const Artifacts& artifacts, const std::optional<Path>& folder) {
  Traces traces{.frames = folder ? frames_in(*folder) : std::vector<Path>{}};
  const std::vector<Path> own_frames = find_frames(artifacts.folder);
  if (traces.frames.empty()) {
    traces.frames = own_frames;
    if (folder && !own_frames.empty())
      traces.notes.gap("{} holds no traces, so the work folder's were used.", folder->string());
  } else {
    std::error_code ignored;
    traces.from_elsewhere =
        own_frames.empty() || !std::filesystem::equivalent(own_frames[0], traces.frames[0], ignored);
  }
  const TraceFiles files = list_traces(artifacts, traces.frames, traces.notes);
  std::vector<std::string> unscaled;
  for (const auto& [net, layer] : layers_to_compare(artifacts, files)) {
    const TraceFile& file = files.at({net->id, *layer->data_id});
    TargetTensor tensor = describe_trace(*layer, file.name);
    tensor.name = artifacts.from_tvm || layer->tensor.empty() ? net->name + ":" + layer->tensor : layer->tensor;
    // Relay's own numbers would match the numbered tensors of old ONNX exports by chance.
    if (!artifacts.from_tvm || !parse_int(layer->source_tensor())) tensor.aliases = {layer->source_tensor()};
    if (!file.name.is_float && !layer->dtype) unscaled.push_back(tensor.name);
    traces.names[{net->id, layer->index}] = tensor.name;
    traces.files.push_back({.tensor = std::move(tensor), .file = file.path.filename().string()});
  }
  for (const auto& [place, file] : files) {
    const Net& net = artifacts.nets[place.first];
    const NetLayer& layer = *net.producer(place.second);
    // An input that the Arm quantized is no longer what the model was given; a scale of 1 is that of integer pixels.
    const bool is_exact = !layer.encoding || layer.encoding->scale[0] == 1;
    if (layer.is_input() && file.name.is_float && is_exact) {
      traces.input_files.emplace(input_tensor(artifacts, net, layer), file.path.filename().string());
    }
  }
  if (!unscaled.empty()) {
    traces.notes.gap(
        "The artifacts give no type or scale for {} ({}), so these are inferred from the values. Keep "
        "tempDir/*_net.bin.svg or .html, or trace with debug_level 4.",
        count_of(unscaled.size(), "integer trace"), list_some(unscaled, 3));
  }
  if (!traces.files.empty() && traces.frames[0] == artifacts.folder.temporary &&
      artifacts.folder.temporary != artifacts.folder.artifacts) {
    traces.notes.gap("The traces in tempDir are from the compiler's last calibration frame.");
  }
  return traces;
}

std::shared_ptr<const SampleSource> traced_inputs(const Traces& traces, const Graph& model) {
  std::vector<std::pair<ValueInfo, std::string>> inputs;
  for (const ValueInfo& input : model.inputs) {
    const auto file = traces.input_files.find(input.name);
    if (file == traces.input_files.end() || !input.shape || !is_fixed(*input.shape)) return nullptr;
    // Another order of the axes would mean that the importer changed the layout.
    if (without_ones(parse_trace_name(file->second)->shape) != without_ones(*input.shape)) return nullptr;
    inputs.emplace_back(input, file->second);
  }
  return inputs.empty() ? nullptr : std::make_shared<TracedInputs>(traces.frames, std::move(inputs));
}

}  // namespace layerscope::tidl
