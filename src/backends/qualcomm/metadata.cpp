#include "backends/qualcomm/metadata.h"

#include <fmt/format.h>

#include <algorithm>

#include "backends/qualcomm/names.h"
#include "backends/qualcomm/sdk_tools.h"
#include "base/error.h"
#include "base/text.h"
#include "device/process.h"
#include "formats/encodings/encodings_file.h"

namespace layerscope::qualcomm {
namespace {

// The user's choices first, then by trust. Of several logs, the one without a number links to the newest.
std::vector<MetadataFile> in_order_of_trust(std::vector<MetadataFile> files) {
  std::ranges::stable_sort(files, {}, [](const MetadataFile& file) {
    return std::tuple(!file.named, file.kind, !std::filesystem::is_symlink(file.path));
  });
  return files;
}

// A file that merely lies in the folder must not end the run.
template <typename Read>
void read_or_note(const MetadataFile& file, Notes& notes, const Read& read) {
  try {
    read();
  } catch (const Error& error) {
    if (file.named || error.kind() == ErrorKind::cancelled) throw;
    notes.gap("{} was not used: {}", file.path.filename().string(), error.what());
  }
}

Network read_network_file(const MetadataFile& file) {
  const std::string text = read_text(file.path);
  if (file.kind == FileKind::net_json) return parse_net_json(text, file.path.string());
  if (file.kind == FileKind::dlc_info) return parse_dlc_info(text, file.path.string());
  return parse_execution_metadata(text, file.path.string());
}

// Overrides say what was asked for, so what the converter reports goes first.
void apply_encodings(Network& network, const EncodingsFile& file, const std::vector<std::string>& dumped) {
  network.notes.add(file.notes);
  std::vector<std::string> names = dumped;
  if (!network.tensors().empty()) names.clear();
  for (const NetTensor* tensor : network.activations()) names.push_back(tensor->name);
  NameIndex listed;
  for (const auto& [name, encoding] : file.tensors) listed.add(name);
  for (const std::string& name : names) {
    const std::optional<std::string> source = listed.find(name);
    if (!source) continue;
    const Encoding& encoding = file.tensors.at(*source);
    if (encoding.scale.size() > 1 || encoding.dtype == DType::f32) continue;
    NetTensor& tensor = network.tensor(name);
    if (tensor.encoding || (tensor.dtype && bit_width(*tensor.dtype) != bit_width(encoding.dtype))) continue;
    if (*source != name) tensor.source_names.push_back(*source);
    tensor.encoding = encoding;
    // Signed and unsigned codes of one range differ by half of it.
    if (tensor.dtype && *tensor.dtype != encoding.dtype && encoding.is_affine() && is_integer(*tensor.dtype)) {
      const double shift = value_range(*tensor.dtype).first - value_range(encoding.dtype).first;
      tensor.encoding = Encoding::per_tensor(*tensor.dtype, encoding.scale[0],
                                             encoding.zero_point_at(0) + static_cast<int64_t>(shift));
    }
    tensor.dtype = tensor.encoding->dtype;
  }
}

Profile read_profile_file(const MetadataFile& file) {
  if (file.kind == FileKind::profile) return parse_profile(read_text(file.path), file.path.string());
  const char* viewer = file.kind == FileKind::snpe_log ? snpe_log_viewer : qnn_log_viewer;
  if (!find_program(viewer)) {
    fail("{} is a binary log; put {} on PATH, or pass what it writes with --metadata", file.path.string(), viewer);
  }
  return file.kind == FileKind::snpe_log ? view_snpe_log(file.path) : view_qnn_log(file.path);
}

}  // namespace

std::optional<FileKind> kind_of_file(const Path& path) {
  constexpr size_t head_bytes = size_t{1} << 16;  // Converter commands of several kB come first.
  constexpr std::string_view snpe_log_magic("\xAD\xD3\x03\x00", 4);
  std::error_code ignored;
  if (extension_of(path) == ".raw" || !std::filesystem::is_regular_file(path, ignored)) return std::nullopt;
  const std::string bytes = read_head(path, head_bytes);
  if (bytes.starts_with(snpe_log_magic)) return FileKind::snpe_log;
  const std::string head = decode_text(bytes);
  const auto has = [&](std::string_view mark) { return head.find(mark) != std::string::npos; };
  if (has({"\0", 1}) || extension_of(path) == ".log") {
    if (glob_match("qnn-profiling-data*.log", path.filename().string())) return FileKind::qnn_log;
    if (has({"\0", 1})) return std::nullopt;
  }
  if (trim(head).starts_with('{')) {
    if (has("\"graph\"") && (has("\"model.cpp\"") || has("\"quant_params\""))) return FileKind::net_json;
    return is_encodings_file(path) ? std::optional(FileKind::encodings) : std::nullopt;
  }
  if (has("Out Dims") && has("Inputs") && has("Outputs")) return FileKind::dlc_info;
  if (has("graphs:") && has("tensor_name:") && has("QNN_DATATYPE_")) return FileKind::execution_metadata;
  if (has("Msg Timestamp") || (has("Layer Id") && has("Unit of Measurement")) || has("Execute Stat") ||
      has("Layer Times:") || has("Per-Layer Execution Times:")) {
    return FileKind::profile;
  }
  return std::nullopt;
}

std::vector<MetadataFile> find_metadata(const Path& folder) {
  std::vector<MetadataFile> files;
  for (const Path& path : list_folder(folder)) {
    if (const std::optional<FileKind> kind = kind_of_file(path)) files.push_back({path, *kind});
  }
  return files;
}

std::vector<MetadataFile> named_metadata(const std::vector<std::string>& paths) {
  std::vector<MetadataFile> files;
  for (const std::string& path : paths) {
    if (!std::filesystem::is_regular_file(path)) fail("--metadata {}: there is no such file", path);
    const std::optional<FileKind> kind = kind_of_file(path);
    if (!kind) {
      fail(
          "--metadata {}: expected the output of snpe-dlc-info, snpe-diagview or qnn-profile-viewer, a _net.json, an "
          "execution_metadata.yaml or an encodings file",
          path);
    }
    files.push_back({path, *kind, true});
  }
  return files;
}

Network load_network(const std::vector<MetadataFile>& files, Network known, const std::vector<std::string>& dumped) {
  const std::vector<MetadataFile> ordered = in_order_of_trust(files);
  std::map<FileKind, Path> used;
  for (const MetadataFile& file : ordered) {
    if (file.kind > FileKind::execution_metadata) continue;
    if (const auto [first, is_new] = used.try_emplace(file.kind, file.path); !is_new) {
      if (std::filesystem::equivalent(first->second, file.path)) continue;
      known.notes.gap("{} was read and {} was not; choose with --metadata.", first->second.string(),
                      file.path.string());
      continue;
    }
    read_or_note(file, known.notes, [&] { known.complete_from(read_network_file(file)); });
  }
  for (const MetadataFile& file : ordered) {
    if (file.kind != FileKind::encodings) continue;
    read_or_note(file, known.notes, [&] { apply_encodings(known, read_encodings(file.path), dumped); });
  }
  return known;
}

Profile load_profile(const std::vector<MetadataFile>& files) {
  std::vector<MetadataFile> profiles = in_order_of_trust(files);
  std::erase_if(profiles, [](const MetadataFile& file) { return file.kind < FileKind::profile; });
  Profile profile;
  if (profiles.empty()) return profile;
  const MetadataFile& chosen = profiles.front();
  read_or_note(chosen, profile.notes, [&] { profile = read_profile_file(chosen); });
  const auto is_rival = [&](const MetadataFile& file) {
    return file.kind == chosen.kind && file.named == chosen.named &&
           !std::filesystem::equivalent(file.path, chosen.path);
  };
  if (std::ranges::any_of(profiles, is_rival)) {
    profile.notes.gap("Of several profiles, {} was read; choose with --metadata.", chosen.path.string());
  }
  if (profile.drop_cold_run()) profile.notes.fact("The cold first inference is left out of the times.");
  return profile;
}

}  // namespace layerscope::qualcomm
