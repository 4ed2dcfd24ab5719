#pragma once

#include <fmt/base.h>

#include <string>
#include <string_view>
#include <vector>

namespace layerscope {

// Most urgent first.
enum class NoteKind {
  gap,    // Something was left out, could not be checked or had no effect.
  guess,  // Something was inferred, and may be wrong.
  fact,   // How the run was made.
};

struct Note {
  NoteKind kind = NoteKind::gap;
  std::string text;
};

// What the user should know beside the figures, in the order in which it came up. Each text is kept once.
// Several threads may add at once. Files hold only the texts.
class Notes {
 public:
  Notes() = default;
  Notes(NoteKind kind, std::string text) : notes_{{kind, std::move(text)}} {}

  template <typename... Args>
  void gap(fmt::format_string<const Args&...> format, const Args&... args) {
    add(NoteKind::gap, format.str, fmt::make_format_args(args...));
  }
  template <typename... Args>
  void guess(fmt::format_string<const Args&...> format, const Args&... args) {
    add(NoteKind::guess, format.str, fmt::make_format_args(args...));
  }
  template <typename... Args>
  void fact(fmt::format_string<const Args&...> format, const Args&... args) {
    add(NoteKind::fact, format.str, fmt::make_format_args(args...));
  }
  void add(Note note);
  // `prefix` says whose notes they are.
  void add(const Notes& more, std::string_view prefix = {});
  void add_in_front(Notes more);

  // For notes that threads added, whose order is chance.
  void sort_by_text();

  bool contains(std::string_view text) const;
  std::vector<std::string> texts() const;
  auto begin() const { return notes_.begin(); }
  auto end() const { return notes_.end(); }
  size_t size() const { return notes_.size(); }
  bool empty() const { return notes_.empty(); }

 private:
  void add(NoteKind kind, fmt::string_view format, fmt::format_args args);

  std::vector<Note> notes_;
};

}  // namespace layerscope
