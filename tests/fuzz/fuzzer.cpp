// One libFuzzer program for every parser: LAYERSCOPE_FUZZ names the one to run. Without it, the names are listed.

#include <array>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <random>

#include "base/error.h"
#include "parsers.h"

namespace {

layerscope::fuzz::Parser chosen_parser = nullptr;

}  // namespace

extern "C" int LLVMFuzzerInitialize(int* /*count*/, char*** /*arguments*/) {
  const auto& parsers = layerscope::fuzz::parsers();
  const char* const name = std::getenv("LAYERSCOPE_FUZZ");
  if (name == nullptr || !parsers.contains(name)) {
    for (const auto& [known, parser] : parsers) std::puts(known.c_str());
    std::exit(name == nullptr ? 0 : 2);
  }
  chosen_parser = parsers.at(name);
  return 0;
}

extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t most);

// Most of these formats are text, where changing bytes seldom gives an extreme number. So every third change swaps one
// in.
extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t most, unsigned seed) {
  static constexpr std::array extremes = {"0",
                                          "-1",
                                          "64",
                                          "2147483647",
                                          "4294967296",
                                          "9223372036854775807",
                                          "-9223372036854775808",
                                          "18446744073709551615",
                                          "1e308",
                                          "1e-320",
                                          "nan",
                                          ""};
  std::mt19937 random(seed);
  if (size == 0 || random() % 3 != 0) return LLVMFuzzerMutate(data, size, most);
  std::string text(reinterpret_cast<const char*>(data), size);
  const size_t start = text.find_first_of("0123456789", random() % size);
  if (start == std::string::npos) return LLVMFuzzerMutate(data, size, most);
  text.replace(start, text.find_first_not_of("0123456789.", start) - start, extremes[random() % extremes.size()]);
  return text.copy(reinterpret_cast<char*>(data), most);
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  try {
    chosen_parser({reinterpret_cast<const char*>(data), size});
  } catch (const layerscope::Error&) {
    return 0;  // A refusal is the right answer to most inputs.
  }
  return 0;
}
