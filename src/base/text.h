#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace layerscope {

// UTF-8 with "\n" line ends, from UTF-8 or UTF-16 (with or without a BOM) with any line ends.
std::string decode_text(std::string_view bytes);
// The two steps of that, for text that comes in pieces. The first removes the BOM, and line ends stay as they are.
enum class Charset : uint8_t { utf8, utf16_little, utf16_big };
Charset take_charset(std::string_view& bytes);
std::string to_utf8(std::string_view bytes, Charset charset);
bool is_utf8(std::string_view text);
// For comparing names that look alike: Unicode's NFC form, where bytes that are not UTF-8 count as Latin-1.
std::string composed(std::string_view name);

// These return views into their argument.
std::string_view trim(std::string_view text);
std::vector<std::string_view> split(std::string_view text, char separator);
std::vector<std::string_view> split_lines(std::string_view text);
std::vector<std::string_view> split_words(std::string_view text);

// `words` are separated by blanks.
bool is_among(std::string_view word, std::string_view words);
std::string to_lower(std::string_view text);
std::string replace_all(std::string_view text, std::string_view from, std::string_view to);
std::string join(const std::vector<std::string>& parts, std::string_view separator);
// "'a', 'b', 'c' and 4 more", for messages.
std::string list_some(const std::vector<std::string>& names, size_t most = 5);
// "1 sample", "2 samples".
std::string count_of(size_t count, std::string_view noun);
// Valid UTF-8 with no control character but those in `kept`, so that a name from a file cannot drive the terminal.
std::string printable(std::string_view text, std::string_view kept = "\n\t");
// One word for a POSIX shell, whatever it holds.
std::string shell_quote(std::string_view word);

// The whole text, less surrounding blanks, must be the number. Independent of the locale.
std::optional<double> parse_double(std::string_view text);
std::optional<int64_t> parse_int(std::string_view text);

// "2" sorts before "10".
bool natural_less(std::string_view a, std::string_view b);
// `*` matches any run of characters and `?` any one.
bool glob_match(std::string_view pattern, std::string_view text);

}  // namespace layerscope
