#include "report/terminal_text.h"

#include <set>

#include "base/text.h"

namespace layerscope {
namespace {

constexpr size_t longest_whole_name = 44;
constexpr std::string_view ellipsis = "...";

std::set<std::string> long_names_in(const Result& result) {
  std::set<std::string> names;
  const auto add = [&](const std::string& name) {
    if (name.size() > longest_whole_name) names.insert(name);
  };
  for (const auto* rows : {&result.inputs, &result.outputs, &result.tensors, &result.weights}) {
    for (const TensorRow& row : *rows) {
      add(row.name);
      add(row.node.value_or(""));
      add(row.target.value_or(""));
    }
  }
  for (const Layer& layer : result.layers) add(layer.name);
  if (result.repair) {
    for (const Change& change : result.repair->changes) add(change.tensor);
  }
  return names;
}

std::string without_middle(const std::string& name, size_t head, size_t width) {
  if (name.size() <= width) return name;
  const auto is_inside_character = [&](size_t at) { return at < name.size() && (name[at] & 0xC0) == 0x80; };
  size_t tail = name.size() - (width - head - ellipsis.size());
  while (head > 0 && is_inside_character(head)) --head;
  while (is_inside_character(tail)) ++tail;
  return name.substr(0, head).append(ellipsis).append(name, tail);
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
  const std::set<std::string> names = long_names_in(result);
  // Exporters put what tells names apart at either end, so several cuts are tried, the shortest first.
  for (const size_t width : {longest_whole_name, size_t{64}, size_t{90}}) {
    for (const size_t head : {width / 2, width / 5, width * 4 / 5}) {
      std::map<std::string, int> uses;
      for (const std::string& name : names) ++uses[without_middle(name, head, width)];
      for (const std::string& name : names) {
        if (std::string form = without_middle(name, head, width); uses[form] == 1) {
          short_forms_.try_emplace(name, std::move(form));
        }
      }
    }
  }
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
