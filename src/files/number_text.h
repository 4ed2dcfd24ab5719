#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/text.h"

namespace layerscope {

// Reads numbers from text that arrives in pieces, in bounded memory. docs/diff.md lists the forms that it takes.
class NumberTextReader {
 public:
  // Large enough that the first piece shows what the commas mean, and small enough to stay in the cache.
  static constexpr size_t piece_bytes = size_t{1} << 18;

  explicit NumberTextReader(std::string origin) : origin_(std::move(origin)) {}
  // Appends the numbers that `bytes` completes. All pieces but the last have `piece_bytes` bytes.
  void read(std::string_view bytes, bool is_last, std::vector<double>& values);

 private:
  enum class Commas : uint8_t { unknown, separate, decimal, decimal_in_quotes };

  void decode(std::string_view bytes);
  size_t complete_length() const;
  void parse(std::string_view text, std::vector<double>& values);
  void parse_numbers(std::string_view text, std::vector<double>& values);
  size_t skip_titles(std::string_view text);
  void settle_commas(std::string_view text);
  void note_mark(std::string_view text, size_t at);
  size_t read_word(std::string_view text, std::vector<double>& values);
  [[noreturn]] void refuse(size_t line, std::string_view word, std::string_view why) const;

  std::string origin_;
  std::string pending_;  // Decoded, and not yet parsed.
  std::optional<Charset> charset_;
  Commas commas_ = Commas::unknown;
  size_t line_ = 1;
  bool in_titles_ = true;
  bool in_comment_ = false;
  int marks_since_number_ = -1;  // Commas and semicolons; negative before a line's first number.
};

}  // namespace layerscope
