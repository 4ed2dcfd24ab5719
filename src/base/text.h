#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace layerscope {

// UTF-8 with "\n" line ends, from UTF-8 or UTF-16 (with or without a BOM) with any line ends.
std::string decode_text(std::string_view bytes);
// The same, with line ends left as they are.
std::string to_utf8(std::string_view bytes);

// These return views into their argument.
std::string_view trim(std::string_view text);
std::vector<std::string_view> split(std::string_view text, char separator);
std::vector<std::string_view> split_lines(std::string_view text);
std::vector<std::string_view> split_words(std::string_view text);

std::string to_lower(std::string_view text);
std::string replace_all(std::string_view text, std::string_view from, std::string_view to);
std::string join(const std::vector<std::string>& parts, std::string_view separator);
// "'a', 'b', 'c' and 4 more", for messages.
std::string list_some(const std::vector<std::string>& names, size_t most = 5);
// "1 sample", "2 samples".
std::string count_of(size_t count, std::string_view noun);
// Control characters replaced, so that a name from a file cannot drive the terminal.
std::string printable(std::string_view text);

// The whole text, less surrounding blanks, must be the number. Independent of the locale.
std::optional<double> parse_double(std::string_view text);
std::optional<int64_t> parse_int(std::string_view text);

// "2" sorts before "10".
bool natural_less(std::string_view a, std::string_view b);
// `*` matches any run of characters and `?` any one.
bool glob_match(std::string_view pattern, std::string_view text);

}  // namespace layerscope
