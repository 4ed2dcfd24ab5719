#include "files/number_text.h"

#include <fast_float/fast_float.h>

#include <algorithm>
#include <array>
#include <utility>

#include "base/error.h"
#include "base/text.h"

namespace layerscope {
namespace {

constexpr std::string_view spacing = " \t\r\n\v\f[](){}\"'|\x1A";
constexpr std::string_view word_ends = " \t\r\n\v\f[](){}\"'|\x1A,;#";
constexpr auto not_found = std::string_view::npos;

constexpr std::array<bool, 256> ends_word = [] {
  std::array<bool, 256> table{};
  for (const char c : word_ends) table[static_cast<uint8_t>(c)] = true;
  return table;
}();

bool is_decimal_digit(char c) { return c >= '0' && c <= '9'; }
bool starts_comment(std::string_view text) {
  return text.starts_with('#') || text.starts_with("//") || text.starts_with('%');
}

// What Python prints around numbers: array([...], dtype=float32), tensor([...]), np.float32(...).
bool is_wrapping(std::string_view word) {
  return word == "array" || word == "tensor" || word.starts_with("dtype=") || word.starts_with("np.");
}

std::optional<double> word_value(std::string_view word) {
  if (word == "True" || word == "true") return 1;
  if (word == "False" || word == "false") return 0;
  return parse_double(word);
}

// Calls `visit` for each run of characters between those of `separators`.
template <typename Visitor>
void for_each_word(std::string_view text, std::string_view separators, const Visitor& visit) {
  for (size_t at = 0; (at = text.find_first_not_of(separators, at)) != not_found;) {
    const std::string_view word = text.substr(at, text.find_first_of(separators, at) - at);
    visit(word);
    at += word.size();
  }
}

// What PyTorch prints after the last number.
bool starts_trailer(std::string_view word) {
  return word.starts_with("device=") || word.starts_with("grad_fn=") || word.starts_with("requires_grad=");
}

// What spreadsheets and old C libraries print in place of a number. It must not pass for a comment or a title.
bool is_placeholder(std::string_view text) {
  const std::string start = to_lower(text.substr(0, text.find_first_of(" \t\r\n,;")).substr(0, 8));
  constexpr std::array<std::string_view, 4> words = {"n/a", "na", "null", "none"};
  constexpr std::array<std::string_view, 9> errors = {"#div/0",  "#n/a", "#name?", "#num!", "#ref!",
                                                      "#value!", "#inf", "#ind",   "#qnan"};
  return std::ranges::count(words, start) > 0 || std::ranges::any_of(errors, [&](std::string_view error) {
           return start.starts_with(error) && start.find_first_not_of("!0", error.size()) == not_found;
         });
}

// "(1.25)" is negative in a spreadsheet, unlike in "np.float32(1.25)".
bool is_in_parentheses(std::string_view text, const char* start, const char* stop) {
  const auto at = static_cast<size_t>(start - text.data());
  return stop != text.data() + text.size() && *stop == ')' && at > 0 && text[at - 1] == '(' &&
         (at == 1 || ends_word[static_cast<uint8_t>(text[at - 2])]);
}

bool starts_like_number(std::string_view word) {
  const size_t first = word.find_first_not_of("+-.");
  return first <= 2 && is_decimal_digit(word[first]);
}

// "1,234.5" or "1.234,5".
bool has_thousands_mark(std::string_view field) {
  if (field.starts_with('-')) field.remove_prefix(1);
  std::string form(field.substr(0, 40));
  std::ranges::replace_if(form, is_decimal_digit, '9');
  const size_t first = form.find_first_not_of('9');
  if (first == 0 || first > 3 || field[0] == '0' || form.size() < first + 6) return false;
  const std::string_view marks = std::string_view(form).substr(first, 6);
  return (marks == ",999.9" || marks == ".999,9") && form.find_first_of(",.", first + 5) == not_found;
}

// What the fields between blanks and semicolons say about the commas inside them.
struct CommaEvidence {
  std::string_view pair;     // The first field like "1,5", which is one number or two.
  std::string_view grouped;  // The first field like "1,234.5".
  std::string_view quoted_grouped;
  bool lists = false;  // "1,2,3", "1,-2" or "1.5,2".
  bool points = false;
  bool singles = false;   // A field without a comma.
  bool decimals = false;  // Two integers would not be written so.
  bool quoted = false;    // A pair in quotes, as a spreadsheet protects its decimal commas.

  void add_line(std::string_view line) {
    int fields = 0;
    bool has_pair = false;
    for_each_word(line.substr(0, line.find('#')), " \t\v\f[](){}\"'|;", [&](std::string_view field) {
      while (field.ends_with(',')) field.remove_suffix(1);
      while (field.starts_with(',')) field.remove_prefix(1);
      if (field.empty() || is_wrapping(field)) return;
      ++fields;
      const bool is_pair = add_field(field);
      has_pair |= is_pair;
      const auto start = static_cast<size_t>(field.data() - line.data());
      if (start == 0 || line[start - 1] != '"' || !line.substr(start + field.size()).starts_with('"')) return;
      quoted |= is_pair;
      if (quoted_grouped.empty() && has_thousands_mark(field)) quoted_grouped = field;
    });
    decimals |= has_pair && fields > 1 && line.find_first_of("[({") == not_found;
  }

  // Whether it is a pair.
  bool add_field(std::string_view field) {
    const size_t comma = field.find(',');
    const bool has_point = field.find('.') != not_found;
    points |= has_point;
    singles |= comma == not_found;
    if (comma == not_found) return false;
    const std::string_view after = field.substr(comma + 1);
    if (has_thousands_mark(field)) {
      if (grouped.empty()) grouped = field;
      return false;
    }
    if (has_point || after.find(',') != not_found || !is_decimal_digit(field[comma - 1]) ||
        !is_decimal_digit(after[0])) {
      lists = true;
      return false;
    }
    if (pair.empty()) pair = field;
    decimals |=
        (after.size() > 1 && after[0] == '0') || field.starts_with("-0,") || after.find_first_of("eE") != not_found;
    return true;
  }
};

// A line's words, for telling a title from data.
struct LineWords {
  std::string_view first;
  int numbers = 0;
  int fractions = 0;
  int others = 0;

  explicit LineWords(std::string_view line) {
    bool ended = false;
    for_each_word(line.substr(0, line.find('#')), word_ends, [&](std::string_view word) {
      ended |= starts_trailer(word) || word.starts_with("//");
      if (ended || is_wrapping(word)) return;
      if (first.empty()) first = word;
      const bool is_number = word_value(word).has_value();
      ++(is_number ? numbers : others);
      fractions += is_number && word.find('.') != not_found ? 1 : 0;
    });
  }

  bool is_data() const { return (word_value(first) || starts_like_number(first)) && others <= std::max(numbers, 1); }
};

// From the first bracket that the line does not close, as in "out [1 2 3" from a printed array.
std::string_view from_open_bracket(std::string_view line) {
  std::string_view rest;
  size_t depth = 0;
  for (size_t at = 0; at < line.size(); ++at) {
    if (std::string_view("([{").find(line[at]) != not_found && depth++ == 0) rest = line.substr(at);
    if (std::string_view(")]}").find(line[at]) != not_found && depth > 0) --depth;
  }
  return depth > 0 ? rest : std::string_view();
}

// A title may give a scale, a range or a shape, but a line with more than that is data under a label.
bool is_labelled_data(std::string_view line, const LineWords& words) {
  constexpr int most_sizes = 8;
  return words.fractions > std::min(words.others, 3) || words.numbers > words.others + most_sizes ||
         LineWords(from_open_bracket(line.substr(0, line.find('#')))).numbers > 0;
}

}  // namespace

void NumberTextReader::read(std::string_view bytes, bool is_last, std::vector<double>& values) {
  decode(bytes);
  // Only the first word can have begun in an earlier piece.
  if (std::min(pending_.find_first_of(word_ends), pending_.size()) > piece_bytes && !in_comment_)
    refuse(line_, pending_, "expected a number");
  const size_t length = is_last ? pending_.size() : complete_length();
  parse(std::string_view(pending_).substr(0, length), values);
  pending_.erase(0, length);
  if (pending_.size() > piece_bytes) refuse(line_, pending_, "expected a number");
  if (is_last && in_titles_ && line_ > 1) fail("{}: found no numbers in it", origin_);
}

void NumberTextReader::decode(std::string_view bytes) {
  if (!charset_) charset_ = take_charset(bytes);
  pending_ += to_utf8(bytes, *charset_);
  if (pending_.find('\0') != not_found) fail("{}: found binary data, expected numbers as text", origin_);
  // Word processors and web pages bring these: the minus sign and the no-break space.
  if (pending_.find('\xE2') != not_found || pending_.find('\xC2') != not_found) {
    pending_ = replace_all(replace_all(pending_, "\u2212", "-"), "\u00A0", " ");
  }
}

// Whole lines if there are any, else whole words. The last character stays, as it may be the CR of a CRLF.
size_t NumberTextReader::complete_length() const {
  const std::string_view text = std::string_view(pending_).substr(0, std::max<size_t>(pending_.size(), 1) - 1);
  for (const std::string_view ends : {"\n", "\r", " \t;", ","}) {
    const size_t last = text.find_last_of(ends);
    if (last != not_found) return last + (pending_.compare(last, 2, "\r\n") == 0 ? 2 : 1);
  }
  return in_comment_ ? text.size() : 0;
}

void NumberTextReader::parse(std::string_view text, std::vector<double>& values) {
  if (in_titles_) text.remove_prefix(skip_titles(text));
  if (commas_ == Commas::unknown && text.find(',') != not_found) settle_commas(text);
  parse_numbers(text, values);
}

// Lines above the first number that start with a word, or hold mostly words.
size_t NumberTextReader::skip_titles(std::string_view text) {
  size_t at = 0;
  while (at < text.size()) {
    const size_t end = std::min(text.find_first_of("\r\n", at), text.size());
    const std::string_view line = text.substr(at, end - at);
    const LineWords words(line);
    if (!in_comment_ && is_placeholder(trim(line))) break;
    if (!in_comment_ && !starts_comment(trim(line))) {
      if (words.is_data()) break;
      if (is_labelled_data(line, words))
        refuse(line_, words.first, "expected a number; put a title on a line of its own");
    }
    in_comment_ = end == text.size() && (in_comment_ || words.others > 0 || starts_comment(trim(line)));
    at = std::min(text.size(), end + (text.substr(end).starts_with("\r\n") ? 2 : 1));
    ++line_;
  }
  in_titles_ = at == text.size();
  return at;
}

void NumberTextReader::settle_commas(std::string_view text) {
  CommaEvidence seen;
  for_each_word(text, "\r\n", [&](std::string_view line) {
    if (!starts_comment(trim(line))) seen.add_line(line);
  });
  const auto refuse_field = [&](std::string_view field, std::string_view why) {
    refuse(line_ + std::ranges::count(text.substr(0, field.data() - text.data()), '\n'), field, why);
  };
  if (!seen.quoted_grouped.empty()) refuse_field(seen.quoted_grouped, "which has a thousands mark; save it without");
  if (!seen.grouped.empty() && !seen.lists) {
    refuse_field(seen.grouped,
                 "which may be one number with a thousands mark or two numbers; save it without such marks");
  }
  if (seen.quoted && !seen.points) {
    commas_ = Commas::decimal_in_quotes;
  } else if (seen.lists || (seen.points && (!seen.singles || seen.pair.empty()))) {
    commas_ = Commas::separate;
  } else if (!seen.pair.empty()) {
    if (seen.points) refuse_field(seen.pair, "but other numbers have decimal points; use one kind of decimal mark");
    if (!seen.decimals && !seen.singles && text.find_first_of("[({") == not_found) {
      refuse_field(seen.pair,
                   "which may be one number with a decimal comma or two integers; save it with decimal points, or "
                   "with spaces between the numbers");
    }
    commas_ = seen.decimals || seen.singles ? Commas::decimal : Commas::separate;
  }
}

void NumberTextReader::parse_numbers(std::string_view text, std::vector<double>& values) {
  const char* const end = text.data() + text.size();
  constexpr auto format = fast_float::chars_format::general | fast_float::chars_format::allow_leading_plus;
  for (const char* at = text.data(); at != end;) {
    const char c = *at;
    if (c == '\n' || c == '\r') {
      line_ += c == '\n' || at + 1 == end || at[1] != '\n' ? 1 : 0;
      in_comment_ = false;
      marks_since_number_ = -1;
      ++at;
    } else if (in_comment_) {
      ++at;
    } else if (ends_word[static_cast<uint8_t>(c)]) {
      note_mark(text, at - text.data());
      ++at;
    } else {
      double value = 0;
      const bool has_comma =
          commas_ == Commas::decimal || (commas_ == Commas::decimal_in_quotes && at != text.data() && at[-1] == '"');
      const auto [stop, error] =
          fast_float::from_chars_advanced(at, end, value, fast_float::parse_options(format, has_comma ? ',' : '.'));
      if (error == std::errc::invalid_argument || (stop != end && !ends_word[static_cast<uint8_t>(*stop)])) {
        at += read_word({at, end}, values);
        continue;
      }
      if (marks_since_number_ > 0) {
        if (marks_since_number_ > 1) refuse(line_, {at, stop}, "after an empty cell; write nan for a missing value");
        if (c == '0' && stop - at > 1 && is_decimal_digit(at[1]) && at != text.data() && at[-1] == ',') {
          refuse(line_, {at, stop}, "after a comma, so commas seem both to part numbers and to stand inside them");
        }
      }
      if (is_in_parentheses(text, at, stop))
        refuse(line_, {at - 1, stop + 1}, "which may be negative; write it with a sign or without the brackets");
      values.push_back(value);
      marks_since_number_ = 0;
      at = stop;
    }
  }
}

void NumberTextReader::note_mark(std::string_view text, size_t at) {
  if (text[at] == '#') {
    const std::string_view rest = text.substr(at, 16);
    if (is_placeholder(rest))
      refuse(line_, rest.substr(0, rest.find_first_of(" \t\r\n,;")), "expected a number; write nan or inf");
    in_comment_ = true;
  } else if (text[at] == ',' || text[at] == ';') {
    const bool starts_line = marks_since_number_ < 0 && (at == 0 || text[at - 1] == '\n');
    if (starts_line) marks_since_number_ = 1;  // The first cell is empty.
    if (marks_since_number_ >= 0) ++marks_since_number_;
  }
}

// Deals with a word that is no plain number, and returns its length.
size_t NumberTextReader::read_word(std::string_view text, std::vector<double>& values) {
  const std::string_view word = text.substr(0, text.find_first_of(word_ends));
  const bool starts_line = std::exchange(marks_since_number_, -1) < 0;
  if (starts_trailer(word) || word.starts_with("//") || (starts_line && word[0] == '%')) {
    in_comment_ = true;
  } else if (word == "...") {
    refuse(line_, word, "where NumPy left values out of a printed array; save it with numpy.savetxt or numpy.save");
  } else if (commas_ == Commas::decimal && word.find('.') != not_found) {
    refuse(line_, word, "but other numbers have decimal commas; use one kind of decimal mark");
  } else if (const std::optional<double> value = word_value(word)) {
    values.push_back(*value);
  } else if (!is_wrapping(word)) {
    refuse(line_, text.substr(0, std::min(text.find_first_of(spacing), text.find(';'))), "expected a number");
  }
  return word.size();
}

void NumberTextReader::refuse(size_t line, std::string_view word, std::string_view why) const {
  fail("{}: line {}: found '{}', {}", origin_, line, printable(word.substr(0, 40)), why);
}

}  // namespace layerscope
