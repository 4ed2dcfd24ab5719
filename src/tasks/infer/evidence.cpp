#include "tasks/infer/evidence.h"

#include <algorithm>

#include "base/text.h"
#include "tasks/picture.h"

namespace layerscope {

std::string TaskEvidence::picture_input() const {
  for (const ValueInfo& input : model.inputs) {
    if (samples.front().contains(input.name) && picture_shape(first(input.name).shape())) return input.name;
  }
  return "";
}

std::vector<std::string> TaskEvidence::class_names() const {
  const auto entry = std::ranges::find_if(model.metadata, [](const auto& item) {
    return item.first == "names" || item.first == "labels" || item.first == "classes" || item.first == "class_names";
  });
  if (entry == model.metadata.end()) return {};
  std::string_view text = trim(entry->second);
  const bool is_numbered = text.starts_with('{');
  if (text.size() >= 2 && (is_numbered || text.starts_with('['))) text = text.substr(1, text.size() - 2);
  std::vector<std::string> names(1);
  char quote = 0;
  for (const char letter : text) {
    if (letter == quote || (quote == 0 && (letter == '\'' || letter == '"') && trim(names.back()).empty())) {
      quote = quote == 0 ? letter : '\0';
    } else if (quote == 0 && (letter == ',' || letter == '\n')) {
      names.emplace_back();
    } else if (quote == 0 && letter == ':' && is_numbered) {
      names.back().clear();
    } else {
      names.back() += letter;
    }
  }
  for (std::string& name : names) name = std::string(trim(name));
  std::erase(names, "");
  return names;
}

bool mentions(const std::string& name, std::initializer_list<const char*> words) {
  const std::string lower = to_lower(name);
  return std::ranges::any_of(words, [&](const char* word) { return lower.find(word) != std::string::npos; });
}

}  // namespace layerscope
