#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "backends/dumps/dump_folder.h"
#include "base/notes.h"

namespace layerscope {

inline constexpr const char* manifest_file_name = "manifest.json";

// The members are those of TargetTensor. docs/dumps.md describes the stored form.
struct ManifestTensor {
  std::string name;
  std::string file;
  std::optional<DType> dtype;
  std::optional<Shape> shape;
  std::optional<Shape> valid_shape;
  std::optional<Permutation> permutation;
  std::optional<Encoding> encoding;
  std::vector<std::string> aliases;
  bool constant = false;  // It does not depend on the inputs, so it is not compared.
  LAYERSCOPE_FIELDS(name, file, dtype, shape, valid_shape, permutation, encoding, aliases, constant);
};

struct ManifestSample {
  std::string folder;
  std::string name;
  std::map<std::string, Shape> shapes;  // Of the tensors whose shape differs between samples.
  LAYERSCOPE_FIELDS(folder, name, shapes);
};

struct Manifest {
  int64_t format = 1;
  std::optional<std::string> model;
  std::optional<std::string> model_sha256;
  bool unfinished = false;  // While `dump` puts its files in place.
  std::vector<ManifestSample> samples;
  std::vector<ManifestTensor> tensors;
  Notes notes;                              // On what the reader passed over; not stored.
  std::set<std::string> untyped_encodings;  // The tensors whose encoding states no type. Not stored either.
  LAYERSCOPE_FIELDS(format, model, model_sha256, unfinished, samples, tensors);
};

// True if the folder has a manifest that is meant for layerscope, even a damaged one.
bool has_manifest(const Path& folder);
// Refuses later formats, repeated names, impossible shapes and paths that leave the folder.
Manifest parse_manifest(std::string_view bytes, const std::string& origin);
Manifest read_manifest(const Path& folder);
std::string manifest_to_json(const Manifest& manifest);

}  // namespace layerscope
