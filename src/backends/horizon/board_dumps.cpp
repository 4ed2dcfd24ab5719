#include "backends/horizon/board_dumps.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "base/text.h"

namespace layerscope::horizon {
namespace {

// "layer-<i>-<type>-<node>-<input|output>-<k>-<tensor>", or "model_infer_<input|output>_<k>_<tensor>".
struct BoardName {
  std::string type;
  bool is_output = false;
  bool of_model = false;
  int64_t index = 0;
  std::string tensor;
};

// Reads "<k><separator><tensor>".
bool read_ending(std::string_view ending, char separator, BoardName& name) {
  const size_t end = std::min(ending.find(separator), ending.size());
  const std::optional<int64_t> index = parse_int(ending.substr(0, end));
  if (!index) return false;
  name.index = *index;
  name.tensor = ending.substr(std::min(end + 1, ending.size()));
  if (name.tensor.ends_with(".data")) name.tensor.resize(name.tensor.rfind('.'));
  return true;
}

std::optional<BoardName> parse_board_name(const DumpFile& file) {
  const std::string stem = Path(file.file).stem().string();
  const std::vector<std::string_view> parts = split(stem, '-');
  const bool of_layer = parts.size() > 3 && parts[0] == "layer" && parse_int(parts[1]);
  for (const std::string_view role : {"output", "input"}) {
    BoardName name{.type = of_layer ? std::string(parts[2]) : "", .is_output = role == "output", .of_model = !of_layer};
    const std::string mark = of_layer ? fmt::format("-{}-", role) : fmt::format("model_infer_{}_", role);
    // The node's name may hold the mark too.
    for (size_t at = stem.find(mark); at != std::string::npos; at = stem.find(mark, at + 1)) {
      if (read_ending(std::string_view(stem).substr(at + mark.size()), of_layer ? '-' : '_', name)) return name;
    }
  }
  return std::nullopt;
}

const ModelTensor* find_model_tensor(const std::vector<ModelTensor>& model_info, const BoardName& name) {
  const auto found = std::ranges::find_if(model_info, [&](const ModelTensor& tensor) {
    if (name.of_model) return tensor.is_output == name.is_output && tensor.index == name.index;
    return replace_all(tensor.name, "/", "_") == name.tensor;
  });
  return found == model_info.end() ? nullptr : &*found;
}

// The same tensor is dumped with or without padding, and as text even dequantized, so the file has the last word.
bool apply_model_info(const ModelTensor& info, const Tensor& stored, TargetTensor& tensor) {
  if (!info.dtype) return false;
  const bool is_text = stored.dtype() == DType::f64;
  const auto holds = [&](const Shape& shape) {
    return std::cmp_equal(stored.size(),
                          element_count(shape) * static_cast<int64_t>(is_text ? 1 : element_size(*info.dtype)));
  };
  if (!holds(info.aligned_shape) && !holds(info.valid_shape)) return false;
  tensor.shape = holds(info.valid_shape) ? info.valid_shape : info.aligned_shape;
  if (tensor.shape != info.valid_shape) tensor.valid_shape = info.valid_shape;
  const bool dequantized =
      is_text && std::ranges::any_of(stored.values<double>(), [](double value) { return value != std::trunc(value); });
  tensor.dtype = dequantized ? DType::f32 : *info.dtype;
  tensor.encoding = info.encoding;
  tensor.aliases.insert(tensor.aliases.begin(), info.name);
  return true;
}

bool is_nv12_plane(const BoardName& name) {
  return !name.is_output && (name.tensor.ends_with("y0") || name.tensor.ends_with("uv0"));
}

}  // namespace

bool is_board_dump(const DumpFile& file) { return parse_board_name(file).has_value(); }

std::vector<DumpFile> describe_board_dumps(const std::vector<Path>& sample_folders, const std::vector<DumpFile>& listed,
                                           const std::vector<ModelTensor>& model_info, Notes& notes) {
  std::set<std::string> paths;
  for (const DumpFile& file : listed) paths.insert(file.file);
  std::vector<DumpFile> dumps;
  std::vector<std::string> misfits;
  bool has_nv12 = false;
  for (DumpFile file : listed) {
    if (extension_of(file.file) == ".txt" && paths.contains(Path(file.file).replace_extension(".bin").generic_string()))
      continue;
    if (file.file.ends_with("_float.bin")) file.tensor.dtype = DType::f32;
    if (const std::optional<BoardName> name = parse_board_name(file)) {
      has_nv12 = has_nv12 || is_nv12_plane(*name);
      // A Dequantize node's inputs are codes and scales; its output says the same in real numbers.
      if (is_nv12_plane(*name) || (!name->is_output && to_lower(name->type) == "dequantize")) continue;
      file.tensor.aliases = {name->tensor};
      const ModelTensor* info = find_model_tensor(model_info, *name);
      const std::optional<Tensor> stored = info != nullptr ? read_dump(sample_folders.front(), file) : std::nullopt;
      if (stored && !apply_model_info(*info, *stored, file.tensor)) misfits.push_back(file.file);
    }
    dumps.push_back(std::move(file));
  }
  if (has_nv12) notes.gap("The NV12 input was not compared, as it is not in the reference's colour format.");
  if (!misfits.empty()) {
    notes.gap("model_info does not fit the size of {}, and was not used for them. Is it from this build?",
              list_some(misfits, 3));
  }
  return dumps;
}

void describe_emulator_dumps(std::vector<DumpFile>& dumps, const Build& build) {
  std::map<std::string, std::pair<size_t, std::string>> tensors;  // The place and the tensor, by file name.
  for (const CalibratedNode& node : build.nodes) {
    for (const std::string& output : node.outputs) {
      for (const std::string& name : {output, output + "_calibrated"}) {
        tensors.try_emplace(replace_all(name, "/", "_") + ".bin", tensors.size(), name);
      }
    }
  }
  for (DumpFile& dump : dumps) {
    if (!tensors.contains(dump.file)) continue;
    const std::string& name = tensors.at(dump.file).second;
    dump.tensor.aliases = {unrounded_name(name)};
    dump.tensor.dtype = DType::f32;
    // The float stages' dumps are not rounded, and have the plain names.
    if (name != unrounded_name(name) && build.encodings.contains(name)) dump.tensor.encoding = build.encodings.at(name);
  }
  std::ranges::stable_sort(dumps, {}, [&](const DumpFile& dump) {
    return tensors.contains(dump.file) ? tensors.at(dump.file).first : tensors.size();
  });
}

}  // namespace layerscope::horizon
