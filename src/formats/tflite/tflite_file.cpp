#include "formats/tflite/tflite_file.h"

#include <algorithm>

#include "base/error.h"
#include "base/hash.h"
#include "base/text.h"
#include "formats/tflite/translator.h"

namespace layerscope {
namespace {

// An offset and the format's identifier.
constexpr size_t head_bytes = 8;

bool has_identifier(std::string_view head) {
  return head.size() >= head_bytes && tflite::schema::ModelBufferHasIdentifier(head.data());
}

}  // namespace

TfliteModel parse_tflite(std::string_view bytes, const std::string& origin, HybridLayers hybrid) {
  if (bytes.empty()) fail("{}: found an empty file, expected a TFLite model", origin);
  if (bytes.starts_with("version https://git-lfs"))
    fail("{}: found a Git LFS pointer, expected a TFLite model; fetch it with `git lfs pull`", origin);
  // The weights of a larger file follow the FlatBuffer.
  const size_t size = std::min<size_t>(bytes.size(), FLATBUFFERS_MAX_BUFFER_SIZE - 1);
  flatbuffers::Verifier verifier(reinterpret_cast<const uint8_t*>(bytes.data()), size);
  if (!has_identifier(bytes) || !tflite::schema::VerifyModelBuffer(verifier)) {
    fail("{}: found {} bytes that are truncated, damaged or of another format, expected a whole TFLite model", origin,
         bytes.size());
  }
  TfliteModel model = tflite::Translator(*tflite::schema::GetModel(bytes.data()), bytes, origin, hybrid).run();
  model.network.graph.sha256 = sha256({bytes});
  return model;
}

TfliteModel load_tflite(const Path& path, HybridLayers hybrid) {
  return parse_tflite(MappedFile(path).bytes(), path.string(), hybrid);
}

std::vector<std::string> nodes_of_tflite_operator(const Graph& graph, int64_t code) {
  const std::string prefix =
      tflite::schema::EnumNameBuiltin(static_cast<tflite::schema::Builtin>(code)) + std::string("_");
  std::vector<std::string> nodes;
  for (const Node& node : graph.nodes) {
    const std::string_view name = split(node.name, '/').front();
    if (name.starts_with(prefix) && parse_int(name.substr(prefix.size()))) nodes.push_back(node.name);
  }
  return nodes;
}

bool is_meant_as_tflite(const Path& path) {
  std::error_code ignored;
  return std::filesystem::is_regular_file(path, ignored) &&
         (extension_of(path) == ".tflite" || has_identifier(read_head(path, head_bytes)));
}

}  // namespace layerscope
