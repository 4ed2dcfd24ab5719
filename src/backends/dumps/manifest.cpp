#include "backends/dumps/manifest.h"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>
#include <set>

#include "base/json.h"
#include "base/limits.h"
#include "base/text.h"

namespace layerscope {
namespace {

void check_stays_inside(const std::string& relative, const std::string& where) {
  const Path path(relative);
  if (path.is_absolute() || std::count(path.begin(), path.end(), Path("..")) > 0) {
    fail("{}: found the path '{}', expected one inside the manifest's folder", where, printable(relative));
  }
}

void check_shapes(const ManifestTensor& tensor, const std::string& where) {
  if (tensor.shape) {
    Shape least = *tensor.shape;
    std::ranges::replace(least, -1, 1);
    if (least.size() > limits::rank || !is_fixed(least)) fail("{}: 'shape' is not a possible shape", where);
    element_count(least);  // Fails if it is too large.
  }
  if (tensor.valid_shape) {
    const auto within = [](int64_t valid, int64_t stored) { return valid >= 0 && valid <= stored; };
    if (!tensor.shape || !std::ranges::equal(*tensor.valid_shape, *tensor.shape, within)) {
      fail("{}: 'valid_shape' needs a 'shape' with as many axes, none of them shorter", where);
    }
  }
  if (tensor.permutation) {
    Permutation axes(tensor.shape ? tensor.shape->size() : tensor.permutation->size());
    std::iota(axes.begin(), axes.end(), 0);
    if (!std::ranges::is_permutation(*tensor.permutation, axes)) {
      fail("{}: 'permutation' must list each of the {} axes once", where, axes.size());
    }
  }
}

void check_encoding(const Encoding& encoding, const std::string& where) {
  if (!std::ranges::all_of(encoding.scale, [](double scale) { return std::isfinite(scale); })) {
    fail("{}: every 'scale' must be a finite number", where);
  }
  if (encoding.zero_point.size() > 1 && encoding.zero_point.size() != encoding.scale.size()) {
    fail("{}: found {} zero points for {} scales, expected as many, one or none", where, encoding.zero_point.size(),
         encoding.scale.size());
  }
  if (encoding.block_size < 0) fail("{}: 'block_size' must not be negative", where);
}

// People who write a manifest give one scale as a number, and leave out the type of the codes.
void expand_short_forms(Json& json, std::set<std::string>& untyped) {
  if (!json.contains("tensors") || !json["tensors"].is_array()) return;
  for (Json& tensor : json["tensors"]) {
    if (!tensor.contains("encoding") || !tensor["encoding"].is_object()) continue;
    Json& encoding = tensor["encoding"];
    for (const char* member : {"scale", "zero_point"}) {
      if (encoding.contains(member) && encoding[member].is_number()) encoding[member] = Json::array({encoding[member]});
    }
    if (!encoding.contains("dtype") && tensor.value("name", Json()).is_string())
      untyped.insert(tensor["name"].get<std::string>());
  }
}

void collect_unknown_keys(const Json& given, const Json& known, std::set<std::string>& unknown) {
  if (given.is_array() && known.is_array()) {
    for (size_t i = 0; i < std::min(given.size(), known.size()); ++i) collect_unknown_keys(given[i], known[i], unknown);
  }
  if (!given.is_object() || !known.is_object()) return;
  for (const auto& [key, value] : given.items()) {
    if (known.contains(key)) {
      collect_unknown_keys(value, known[key], unknown);
    } else {
      unknown.insert(key);
    }
  }
}

// A later version may add keys, so they are no error; but a misspelt "zero_point" would pass for a device's fault.
void note_unknown_keys(const Json& given, Manifest& manifest, const std::string& origin) {
  std::set<std::string> unknown;
  collect_unknown_keys(given, to_json(manifest), unknown);
  if (unknown.empty()) return;
  manifest.notes.gap("{}: ignored {}; docs/dumps.md lists the keys.", origin,
                     list_some({unknown.begin(), unknown.end()}));
}

// Runtimes report a scale of 0 for a tensor that is not quantized.
void drop_zero_scales(Manifest& manifest, const std::string& origin) {
  std::vector<std::string> names;
  for (ManifestTensor& tensor : manifest.tensors) {
    if (!tensor.encoding || tensor.encoding->scale != std::vector{0.0}) continue;
    tensor.encoding.reset();
    names.push_back(tensor.name);
  }
  if (names.empty()) return;
  manifest.notes.guess("{}: took the scale 0 of {} for no encoding.", origin, list_some(names));
}

// One line for each entry, without the members that say nothing.
std::string entries_to_json(const Json& entries) {
  std::vector<std::string> lines;
  for (const Json& entry : entries) {
    Json stated = Json::object();
    for (const auto& [key, value] : entry.items()) {
      const bool silent = value == false || value.is_null() || (value.empty() && key != "shape");
      if (!silent) stated[key] = value;
    }
    lines.push_back("\n    " + dump_json(stated));
  }
  return "[" + join(lines, ",") + "\n  ]";
}

}  // namespace

bool has_manifest(const Path& folder) {
  std::error_code ignored;
  const Path path = folder / manifest_file_name;
  if (!std::filesystem::is_regular_file(path, ignored)) return false;
  const std::string text = read_text(path);
  return text.find("\"tensors\"") != std::string::npos || text.find("\"model_sha256\"") != std::string::npos;
}

Manifest parse_manifest(std::string_view bytes, const std::string& origin) {
  Json json = parse_json(bytes, origin);
  Manifest manifest;
  if (json.contains("format") && json["format"] != manifest.format) {
    fail("{}: found format {}, but this version reads format {}; update layerscope", origin,
         printable(dump_json(json["format"])), manifest.format);
  }
  expand_short_forms(json, manifest.untyped_encodings);
  from_json(json, manifest, origin);
  if (manifest.tensors.empty()) fail("{}: found no 'tensors'; docs/dumps.md describes the manifest", origin);
  std::set<std::string> names;
  for (const ManifestTensor& tensor : manifest.tensors) {
    const std::string where = origin + ": tensor '" + printable(tensor.name) + "'";
    if (tensor.name.empty() || tensor.file.empty()) fail("{}: each tensor needs a 'name' and a 'file'", where);
    if (!names.insert(tensor.name).second) fail("{}: listed twice", where);
    check_stays_inside(tensor.file, where);
    check_shapes(tensor, where);
    if (tensor.encoding) check_encoding(*tensor.encoding, where);
  }
  for (const ManifestSample& sample : manifest.samples) check_stays_inside(sample.folder, origin);
  note_unknown_keys(json, manifest, origin);
  drop_zero_scales(manifest, origin);
  return manifest;
}

Manifest read_manifest(const Path& folder) {
  const Path path = folder / manifest_file_name;
  return parse_manifest(read_file(path), path.string());
}

std::string manifest_to_json(const Manifest& manifest) {
  const Json json = to_json(manifest);
  std::vector<std::string> members;
  for (const auto& [key, value] : json.items()) {
    if (value == false) continue;
    members.push_back("  \"" + key + "\": " + (value.is_array() ? entries_to_json(value) : dump_json(value)));
  }
  return "{\n" + join(members, ",\n") + "\n}\n";
}

}  // namespace layerscope
