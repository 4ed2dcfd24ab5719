#include "align/evidence/names.h"

#include <algorithm>
#include <cctype>
#include <unordered_set>

#include "base/text.h"

namespace layerscope::evidence {
namespace {

constexpr size_t most_words = 48;

// Runs of letters and digits in lower case: what survives every tool's way of making a file name.
std::vector<std::string> words_of(const std::string& name) {
  std::vector<std::string> words(1);
  for (const char c : to_lower(name)) {
    const auto byte = static_cast<unsigned char>(c);
    if (std::isalnum(byte) != 0 || byte >= 0x80) {
      words.back() += c;
    } else if (!words.back().empty()) {
      words.emplace_back();
    }
  }
  if (words.back().empty()) words.pop_back();
  return words;
}

// "%2F" as "/".
std::string without_percent_escapes(const std::string& name) {
  const auto is_hex = [&](size_t at) {
    return at < name.size() && std::isxdigit(static_cast<unsigned char>(name[at])) != 0;
  };
  std::string plain;
  for (size_t i = 0; i < name.size(); ++i) {
    const bool escape = name[i] == '%' && is_hex(i + 1) && is_hex(i + 2);
    plain += escape ? static_cast<char>(std::stoi(name.substr(i + 1, 2), nullptr, 16)) : name[i];
    if (escape) i += 2;
  }
  return plain;
}

bool is_number(const std::string& word) { return word.find_first_not_of("0123456789") == std::string::npos; }

// What converters, quantizers and dump tools add to a name without making it another tensor's.
bool is_decoration(const std::string& word) {
  static const std::unordered_set<std::string_view> known = [] {
    const std::vector<std::string_view> words = split_words(
        "nchw2nhwc nhwc2nchw "
        "nchw nhwc ncf nfc ncdhw ndhwc hoist pre post transpose reshape to 2d intermediate native float float32 "
        "float16 fp32 fp16 int8 uint8 int16 uint16 quantized dequantized quant quanti quantizelinear "
        "dequantizelinear calibrated converted output out out0 dump tensor layer raw bin npy txt data");
    return std::unordered_set<std::string_view>(words.begin(), words.end());
  }();
  return is_number(word) || known.contains(word);
}

}  // namespace

void NameIndex::add_tensor(const std::string& name, size_t slot) {
  exact_.emplace(name, slot);
  by_words_[join(words_of(name), "_")].push_back(slot);
}

void NameIndex::add_node(const std::string& name, size_t slot) {
  by_words_.try_emplace(join(words_of(name), "_"), std::vector{slot});
}

void NameIndex::add_constant(const std::string& name) { by_words_.try_emplace(join(words_of(name), "_")); }

// The longest run of words that is a reference's name, and of those the last.
NameMatch NameIndex::find_mangled(const std::string& name) const {
  std::vector<std::string> words = words_of(without_percent_escapes(name));
  if (const auto whole = by_words_.find(join(words, "_")); whole != by_words_.end() && !words.empty()) {
    return {Spelling::mangled, whole->second};
  }
  if (words.size() > most_words) words.erase(words.begin(), words.end() - most_words);
  NameMatch best;
  std::pair<bool, size_t> best_rank{false, 0};
  for (auto first = words.begin(); first != words.end(); ++first) {
    std::string key;
    for (auto last = first; last != words.end(); ++last) {
      key += (last == first ? "" : "_") + *last;
      const auto found = by_words_.find(key);
      if (found == by_words_.end()) continue;
      // Numbers and words like "output" turn up in any name, so they give way to a run that says more.
      const bool telling = !std::all_of(first, last + 1, is_decoration);
      const bool decorated =
          std::all_of(words.begin(), first, is_decoration) && std::all_of(last + 1, words.end(), is_decoration);
      const bool plain = telling || (first == words.begin() && !is_number(*(last + 1)));
      const std::pair<bool, size_t> rank{plain, static_cast<size_t>(last - first) + 1};
      if (rank < best_rank) continue;
      best_rank = rank;
      best = {decorated && plain ? Spelling::decorated : Spelling::contained, found->second};
    }
  }
  return best;
}

NameMatch NameIndex::find(const TargetTensor& dump) const {
  std::vector<std::string> names{dump.name};
  names.insert(names.end(), dump.aliases.begin(), dump.aliases.end());
  for (const std::string& name : names) {
    const auto found = exact_.find(name);
    if (found == exact_.end()) continue;
    std::vector<size_t> slots = by_words_.at(join(words_of(name), "_"));
    std::iter_swap(slots.begin(), std::ranges::find(slots, found->second));
    return {Spelling::exact, slots};
  }
  // An alias is a name with the vendor's additions already taken off.
  std::rotate(names.begin(), names.begin() + 1, names.end());
  NameMatch best;
  for (const std::string& name : names) {
    if (NameMatch match = find_mangled(name); match.spelling < best.spelling) best = std::move(match);
  }
  return best;
}

}  // namespace layerscope::evidence
