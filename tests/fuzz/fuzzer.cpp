// One libFuzzer program for every parser: LAYERSCOPE_FUZZ names the one to run. Without it, the names are listed.

#include <cstdint>
#include <cstdio>
#include <cstdlib>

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

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  try {
    chosen_parser({reinterpret_cast<const char*>(data), size});
  } catch (const layerscope::Error&) {
    return 0;  // A refusal is the right answer to most inputs.
  }
  return 0;
}
