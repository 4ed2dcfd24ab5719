#include "base/notes.h"

#include <fmt/format.h>

#include <algorithm>
#include <mutex>

namespace layerscope {

void Notes::add(NoteKind kind, fmt::string_view format, fmt::format_args args) {
  add(Note{kind, fmt::vformat(format, args)});
}

void Notes::add(Note note) {
  static std::mutex adding;  // Notes are rare, so one lock serves all.
  const std::scoped_lock lock(adding);
  if (!contains(note.text)) notes_.push_back(std::move(note));
}

void Notes::add(const Notes& more, std::string_view prefix) {
  for (const Note& note : more) add(Note{note.kind, std::string(prefix) + note.text});
}

void Notes::add_in_front(Notes more) {
  more.add(*this);
  *this = std::move(more);
}

void Notes::sort_by_text() { std::ranges::sort(notes_, {}, &Note::text); }

std::vector<std::string> Notes::texts() const {
  std::vector<std::string> texts;
  for (const Note& note : notes_) texts.push_back(note.text);
  return texts;
}

bool Notes::contains(std::string_view text) const { return std::ranges::count(notes_, text, &Note::text) > 0; }

}  // namespace layerscope
