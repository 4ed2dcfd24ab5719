#include "commands/dump/dump_names.h"

#include <algorithm>

#include "base/hash.h"
#include "base/text.h"

namespace layerscope {
namespace {

constexpr size_t longest_dump_stem = 160;  // File systems allow 255 bytes.
constexpr size_t dump_hash_digits = 8;

bool is_portable_character(char c) {
  return (c >= '0' && c <= '9') || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '.' || c == '-' || c == '_';
}

bool is_reserved_on_windows(const std::string& stem) {
  const std::string base = to_lower(stem.substr(0, stem.find('.')));
  return base == "con" || base == "prn" || base == "aux" || base == "nul" || glob_match("com?", base) ||
         glob_match("lpt?", base);
}

}  // namespace

bool is_portable_name(const std::string& tensor) { return DumpNamer().stem_for(tensor) == tensor; }

std::string DumpNamer::stem_for(const std::string& tensor) {
  std::string stem = tensor;
  std::ranges::replace_if(stem, [](char c) { return !is_portable_character(c); }, '_');
  stem.erase(0, stem.find_first_not_of("._-"));
  const bool loses_identity = stem.empty() || stem.size() > longest_dump_stem ||
                              std::ranges::any_of(tensor, [](char c) { return (c & 0x80) != 0; });
  stem.resize(std::min(stem.size(), longest_dump_stem));
  if (stem.empty() || is_reserved_on_windows(stem)) stem.insert(0, "tensor_");
  // A hash, unlike a counter, gives a tensor the same file in the dumps of two models.
  if (loses_identity || taken_.contains(to_lower(stem))) stem += "-" + sha256({tensor}).substr(0, dump_hash_digits);
  while (!taken_.insert(to_lower(stem)).second) stem += '_';
  return stem;
}

}  // namespace layerscope
