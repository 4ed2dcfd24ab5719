#include "diff/pairing.h"

#include <algorithm>
#include <array>
#include <map>
#include <set>

#include "base/text.h"

namespace layerscope {
namespace {

constexpr std::array<std::string_view, 15> stage_words = {
    "float", "quanti", "quant",   "quantized", "quantised", "original", "optimized", "optimised",
    "fp32",  "fp16",   "float32", "float16",   "int8",      "int16",    "calibrated"};

std::string without_stage_words(const DiffEntry& entry) {
  std::string name = to_lower(entry.stem);
  std::ranges::replace_if(name, [](char c) { return c == '-' || c == '_' || c == '.' || c == '/'; }, ' ');
  std::string key;
  for (const std::string_view word : split_words(name)) {
    if (std::ranges::find(stage_words, word) == stage_words.end()) key.append(word).push_back(' ');
  }
  return key;
}

std::string without_calibrated(const DiffEntry& entry) { return replace_all(entry.name, "_calibrated.", "."); }

using NameKey = std::string (*)(const DiffEntry&);
constexpr std::array<NameKey, 4> name_keys = {[](const DiffEntry& entry) { return entry.name; }, without_calibrated,
                                              [](const DiffEntry& entry) { return entry.stem; }, without_stage_words};

// Beside a tensor's calibrated dump, the one from before the rounding gives way, unless the other side has both too.
std::set<const DiffEntry*> superseded_entries(const DiffListing& own, const DiffListing& other) {
  std::set<std::string> rounded;
  for (const DiffEntry& entry : own.entries) {
    if (without_calibrated(entry) != entry.name) rounded.insert(without_calibrated(entry));
  }
  for (const DiffEntry& entry : other.entries) {
    if (without_calibrated(entry) != entry.name) rounded.erase(without_calibrated(entry));
  }
  std::set<const DiffEntry*> superseded;
  for (const DiffEntry& entry : own.entries) {
    if (rounded.contains(entry.name)) superseded.insert(&entry);
  }
  return superseded;
}

// The left and the right entries that share a key.
using Namesakes = std::array<std::vector<const DiffEntry*>, 2>;

std::string why_unpaired(const Namesakes& group, size_t side) {
  if (group[1 - side].empty()) return side == 0 ? "no such name on the right" : "no such name on the left";
  std::array<std::vector<std::string>, 2> names;
  for (const size_t i : {0, 1}) {
    for (const DiffEntry* entry : group[i]) names[i].push_back(entry->name);
  }
  return "ambiguous: " + list_some(names[0], 3) + " against " + list_some(names[1], 3);
}

}  // namespace

EntryPairing pair_entries(const DiffListing& left, const DiffListing& right) {
  if (left.is_one_tensor && right.is_one_tensor) return {.pairs = {{left.entries.data(), right.entries.data()}}};
  const std::array sides = {&left, &right};
  EntryPairing pairing;
  std::set<const DiffEntry*> superseded = superseded_entries(left, right);
  superseded.merge(superseded_entries(right, left));
  std::set<const DiffEntry*> paired;
  std::map<std::string, Namesakes> groups;
  for (const NameKey key : name_keys) {
    groups.clear();
    for (const size_t side : {0, 1}) {
      for (const DiffEntry& entry : sides[side]->entries) {
        if (!paired.contains(&entry) && !superseded.contains(&entry)) groups[key(entry)][side].push_back(&entry);
      }
    }
    for (const auto& [name, group] : groups) {
      if (group[0].size() != 1 || group[1].size() != 1) continue;
      pairing.pairs.push_back({group[0][0], group[1][0]});
      paired.insert({group[0][0], group[1][0]});
    }
  }
  std::ranges::sort(pairing.pairs, {}, &EntryPair::left);
  for (const size_t side : {0, 1}) {
    for (const DiffEntry& entry : sides[side]->entries) {
      if (paired.contains(&entry)) continue;
      pairing.unpaired.push_back({side == 0 ? "left" : "right", entry.name,
                                  superseded.contains(&entry) ? "its calibrated form stands for it"
                                                              : why_unpaired(groups[name_keys.back()(entry)], side)});
    }
  }
  return pairing;
}

}  // namespace layerscope
