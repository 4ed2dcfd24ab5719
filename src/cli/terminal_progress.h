#pragma once

#include <chrono>
#include <string>

#include "base/progress.h"

namespace layerscope::cli {

// Messages go to standard error. The bar is drawn only where that is a terminal.
class TerminalProgress final : public Progress {
 public:
  TerminalProgress();
  ~TerminalProgress() override { finish(); }

  void start(std::string_view label, size_t total) override;
  void advance(size_t units) override;
  void finish() override;
  void message(std::string_view text) override;

 private:
  using Clock = std::chrono::steady_clock;
  void draw();
  void erase() const;

  bool is_terminal_;
  std::string label_;  // Empty between steps.
  size_t total_ = 0;
  size_t done_ = 0;
  Clock::time_point started_;
  Clock::time_point drawn_;
};

}  // namespace layerscope::cli
