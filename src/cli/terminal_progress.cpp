#include "cli/terminal_progress.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>

#include "base/text.h"

namespace layerscope::cli {

TerminalProgress::TerminalProgress() : is_terminal_(isatty(STDERR_FILENO) != 0) {}

void TerminalProgress::start(std::string_view label, size_t total) {
  label_ = printable(label.substr(0, 32));
  total_ = total;
  done_ = 0;
  started_ = Clock::now();
  draw();
}

void TerminalProgress::advance(size_t units) {
  done_ += units;
  if (done_ == total_ || Clock::now() - drawn_ > std::chrono::milliseconds(80)) draw();
}

void TerminalProgress::finish() {
  erase();
  label_.clear();
}

void TerminalProgress::message(std::string_view text) {
  erase();
  std::fputs((printable(text) + "\n").c_str(), stderr);
  draw();
}

void TerminalProgress::draw() {
  if (!is_terminal_ || label_.empty()) return;
  drawn_ = Clock::now();
  std::string line = label_ + "...";
  if (total_ > 0) {
    constexpr size_t width = 20;
    const size_t done = std::min(done_, total_);
    line = fmt::format("{} [{:<{}}] {}/{}", label_, std::string(width * done / total_, '#'), width, done, total_);
    const double seconds = std::chrono::duration<double>(drawn_ - started_).count();
    if (done > 0 && seconds > 1) {
      line += fmt::format(", {:.0f} s left", seconds * static_cast<double>(total_ - done) / static_cast<double>(done));
    }
  }
  std::fputs(("\r" + line + "\x1b[K").c_str(), stderr);
}

void TerminalProgress::erase() const {
  if (is_terminal_ && !label_.empty()) std::fputs("\r\x1b[K", stderr);
}

}  // namespace layerscope::cli
