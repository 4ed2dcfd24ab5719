#include <gtest/gtest.h>

#include "base/error.h"
#include "base/io.h"
#include "parsers.h"

namespace layerscope {
namespace {

// Each file under tests/fuzz/findings/<parser>/ once crashed or hung that parser, or tripped a sanitizer.
TEST(FuzzFindings, AreReadOrRefused) {
  const std::vector<Path> files = list_tree(LAYERSCOPE_FUZZ_FINDINGS);
  ASSERT_FALSE(files.empty());
  for (const Path& file : files) {
    SCOPED_TRACE(file.string());
    const fuzz::Parser parse = fuzz::parsers().at(file.parent_path().filename().string());
    const std::string bytes = read_file(file);
    try {
      parse(bytes);
    } catch (const Error& error) {
      EXPECT_EQ(error.kind(), ErrorKind::input);
    }
  }
}

}  // namespace
}  // namespace layerscope
