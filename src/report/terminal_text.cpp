#include "report/terminal_text.h"

#include <set>

#include <algorithm>
#include <functional>
#include <span>
#include "base/text.h"

namespace layerscope {
namespace {

constexpr size_t longest_whole_name = 44;
constexpr std::string_view ellipsis = "...";

// A part that this many of a name's rivals have in the same place does not tell it from them.
constexpr double shared_by = 0.9;

// A name is read beside those of its own kind.
std::vector<std::set<std::string>> names_by_kind(const Result& result) {
  std::vector<std::set<std::string>> kinds;
  const auto add = [&](const auto& items, const auto& name_of) {
    std::set<std::string>& names = kinds.emplace_back();
    for (const auto& item : items) names.insert(std::optional<std::string>(std::invoke(name_of, item)).value_or(""));
    names.erase("");
  };
  for (const auto* rows : {&result.tensors, &result.weights, &result.inputs, &result.outputs}) {
    add(*rows, &TensorRow::name);
    add(*rows, &TensorRow::node);
    add(*rows, &TensorRow::target);
  }
  add(result.layers, &Layer::name);
  if (result.repair) add(result.repair->changes, &Change::tensor);
  if (result.speedup) add(result.speedup->steps, &SpeedStep::node);
  return kinds;
}

struct Stretch {
  size_t begin = 0;
  size_t end = 0;
  size_t size() const { return end - begin; }
};

// Parts end in a separator. The rivals of a part are the names that are equal up to it.
std::vector<Stretch> shared_stretches(const std::string& name, std::span<const std::string> sorted_names) {
  std::vector<Stretch> stretches;
  std::span<const std::string> rivals = sorted_names;
  for (size_t begin = 0; begin < name.size();) {
    const size_t end = std::min(name.find_first_of("/._;:", begin), name.size() - 1) + 1;
    const auto part_of = [&](std::string_view other) { return other.substr(begin, end - begin); };
    const std::span<const std::string> alike = std::ranges::equal_range(rivals, part_of(name), {}, part_of);
    const bool tells = static_cast<double>(alike.size()) < shared_by * static_cast<double>(rivals.size());
    if (!tells && !stretches.empty() && stretches.back().end == begin) {
      stretches.back().end = end;
    } else if (!tells) {
      stretches.push_back({begin, end});
    }
    rivals = alike;
    begin = end;
  }
  return stretches;
}

// Cuts the middle out of the longest stretches first, until the name fits.
std::string without(std::string name, std::vector<Stretch> stretches) {
  const auto is_inside_character = [&](size_t at) { return at < name.size() && (name[at] & 0xC0) == 0x80; };
  std::ranges::stable_sort(stretches, std::greater(), &Stretch::size);
  std::vector<Stretch> cuts;
  size_t length = name.size();
  for (const Stretch& stretch : stretches) {
    if (length <= longest_whole_name || stretch.size() <= ellipsis.size()) break;
    const size_t kept = stretch.size() - std::min(stretch.size(), length - longest_whole_name + ellipsis.size());
    Stretch& cut = cuts.emplace_back(Stretch{stretch.begin + (kept + 1) / 2, stretch.end - kept / 2});
    while (cut.begin > 0 && is_inside_character(cut.begin)) --cut.begin;
    while (is_inside_character(cut.end)) ++cut.end;
    length -= cut.size() - ellipsis.size();
  }
  std::ranges::sort(cuts, std::greater(), &Stretch::begin);
  for (const Stretch& cut : cuts) name.replace(cut.begin, cut.size(), ellipsis);
  return name;
}

}  // namespace

std::string wrapped(const std::string& lead, std::string_view text, size_t hang) {
  std::string lines = lead;
  size_t column = lead.size();
  std::string_view gap;
  for (const std::string_view word : split_words(text)) {
    if (!gap.empty() && column + gap.size() + word.size() > terminal_width) {
      column = lead.size() + hang;
      lines += "\n" + std::string(column, ' ');
      gap = "";
    }
    lines.append(gap).append(word);
    column += gap.size() + word.size();
    gap = " ";
  }
  return lines + "\n";
}

ShortNames::ShortNames(const Result& result) {
  std::map<std::string, int> uses;
  for (const std::set<std::string>& kind : names_by_kind(result)) {
    const std::vector<std::string> names(kind.begin(), kind.end());
    for (const std::string& name : names) {
      if (name.size() > longest_whole_name && !short_forms_.contains(name))
        ++uses[short_forms_[name] = without(name, shared_stretches(name, names))];
    }
  }
  std::erase_if(short_forms_, [&](const auto& entry) { return uses.at(entry.second) > 1; });
}

std::string ShortNames::of(const std::string& name) const {
  const auto found = short_forms_.find(name);
  return found == short_forms_.end() ? name : found->second;
}

std::string ShortNames::within(std::string_view prose) const {
  std::string text;
  bool follows_flag = false;
  for (const std::string_view part : split(prose, '\'')) {
    const auto found = follows_flag ? short_forms_.end() : short_forms_.find(part);
    text.append(found == short_forms_.end() ? part : found->second).push_back('\'');
    const std::vector<std::string_view> words = split_words(part);
    follows_flag = !words.empty() && words.back().starts_with("`--");
  }
  text.pop_back();
  return text;
}

}  // namespace layerscope
