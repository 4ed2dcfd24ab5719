#include "diagnose/words/words.h"

#include <cmath>

#include "base/text.h"
#include "runtime/exact.h"

namespace layerscope::diagnosis {

std::string number(double value) {
  if (value == 0) return "0";
  const bool whole = std::abs(value) >= 999.5 && std::abs(value) < 1e7;
  return whole ? fmt::format("{:.0f}", value) : fmt::format("{:.3g}", value);
}

std::string decibels(double error_share) {
  return error_share > 0 ? fixed(-10 * std::log10(error_share), 1) + " dB" : "no error";
}

std::string range_text(double low, double high) { return fmt::format("[{}, {}]", number(low), number(high)); }

std::string ops_text(const Span& span) {
  constexpr size_t most_named = 5;
  std::vector<std::string> ops;
  for (const Node* node : span.nodes) {
    if (!is_synthetic(node->name)) ops.push_back(node->op);
  }
  if (ops.empty()) return "the input";
  if (ops.size() == 1) return "the " + ops[0];
  if (ops.size() > most_named)
    return fmt::format("the {} operators from {} to {}", ops.size(), ops.front(), ops.back());
  return fmt::format("the {} operators {}", ops.size(), join(ops, ", "));
}

std::string vendor_advice(const std::string& tensor) {
  return fmt::format("More bits will not help. `--reproduce {}` writes a small test case for the tool's vendor.",
                     shell_quote(tensor));
}

std::string proof_text(const Proof& proof) {
  const std::string before = fixed(proof.before_db.value_or(0), 1);
  if (!proof.after_db) return fmt::format("With that one change it matches exactly (it was at {} dB).", before);
  return fmt::format("With that one change it matches to {} dB, which is its rounding (it was at {} dB).",
                     fixed(*proof.after_db, 1), before);
}

}  // namespace layerscope::diagnosis
