#pragma once

#include <gtest/gtest.h>

#include <random>
#include <string>
#include <vector>

namespace layerscope {

// The choices of one trial of a property.
class Draw {
 public:
  explicit Draw(uint32_t seed) : engine_(seed) {}
  std::mt19937& engine() { return engine_; }

  int64_t between(int64_t low, int64_t high) { return low + static_cast<int64_t>(engine_() % (high - low + 1)); }
  template <typename T>
  T one_of(const std::vector<T>& choices) {
    return choices[engine_() % choices.size()];
  }
  std::string text_of(const std::vector<std::string>& pieces, int64_t most) {
    std::string text;
    for (int64_t left = between(1, most); left > 0; --left) text += one_of(pieces);
    return text;
  }

 private:
  std::mt19937 engine_;
};

// Stops at the first seed that fails, and names it.
template <typename Property>
void for_seeds(uint32_t count, const Property& property) {
  for (uint32_t seed = 0; seed < count && !testing::Test::HasFailure(); ++seed) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    Draw draw(seed);
    property(draw);
  }
}

}  // namespace layerscope
