#include "backends/qualcomm/names.h"

#include <cctype>

#include "base/text.h"

namespace layerscope::qualcomm {
namespace {

// Each run of punctuation becomes one underscore, and none is left at either end.
std::string letters_of(std::string_view name) {
  std::string letters;
  for (const char c : name) {
    if (std::isalnum(static_cast<unsigned char>(c)) != 0) {
      letters += c;
    } else if (!letters.empty() && letters.back() != '_') {
      letters += '_';
    }
  }
  if (letters.ends_with('_')) letters.pop_back();
  return letters;
}

}  // namespace

void NameIndex::add(const std::string& name) {
  names_.insert(name);
  by_letters_[letters_of(name)].insert(name);
}

std::optional<std::string> NameIndex::find(const std::string& spelling) const {
  for (const std::string& name : {spelling, "/" + spelling, spelling.substr(spelling.starts_with('_') ? 1 : 0)}) {
    if (names_.contains(name)) return name;
  }
  const auto alike = by_letters_.find(letters_of(spelling));
  if (alike == by_letters_.end() || alike->second.size() != 1) return std::nullopt;
  return *alike->second.begin();
}

std::optional<std::string> without_added_suffix(const std::string& name) {
  for (const std::string_view suffix :
       split_words(".nchw .nhwc .ncf .nfc _nchw _nhwc _ncf _nfc _0231 _0312 _hoist _post_transpose _pre_reshape "
                   "_post_reshape _fc _reshape_to_2d _2d _intermediate")) {
    if (name.size() > suffix.size() && name.ends_with(suffix)) return name.substr(0, name.size() - suffix.size());
  }
  for (const std::string_view marker : {"_converted_", "_token_"}) {
    const size_t at = name.rfind(marker);
    if (at != std::string::npos && at > 0) return name.substr(0, at);
  }
  return std::nullopt;
}

}  // namespace layerscope::qualcomm
