#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace layerscope {

// The interactive report, as one file that works offline. Each text is a `result.json`. With several, the page also
// compares them, under `labels` where those are given and otherwise under their targets' names.
std::string render_html(const std::vector<std::string>& result_json_texts, const std::vector<std::string>& labels = {});

// Whether any version of `render_html` wrote this page.
bool is_own_page(std::string_view html);

}  // namespace layerscope
