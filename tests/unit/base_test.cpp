#include <gtest/gtest.h>

#include <numeric>

#include "base/csv.h"
#include "base/error.h"
#include "base/io.h"
#include "base/parallel.h"
#include "base/text.h"

namespace layerscope {
namespace {

using namespace std::string_literals;

TEST(Text, DecodesWhatEditorsSave) {
  EXPECT_EQ(decode_text("\xEF\xBB\xBF"
                        "a\r\nb\rc"),
            "a\nb\nc");
  EXPECT_EQ(decode_text("\xFF\xFE\xE9\x00\x3D\xD8\x00\xDE"s), "\xC3\xA9\xF0\x9F\x98\x80");
  EXPECT_EQ(decode_text("\0a\0b"s), "ab");
}

TEST(Text, OrdersNumbersByValue) {
  EXPECT_TRUE(natural_less("Result_2", "Result_10"));
  EXPECT_FALSE(natural_less("a010", "a9"));
  EXPECT_NE(natural_less("a01", "a1"), natural_less("a1", "a01"));
}

TEST(Text, MatchesWildcards) {
  EXPECT_TRUE(glob_match("/head/*Conv?", "/head/a/Conv1"));
  EXPECT_FALSE(glob_match("conv", "conv1"));
  EXPECT_TRUE(glob_match("a\\b[*]", "a\\b[12]"));
  EXPECT_FALSE(glob_match("[ab]", "a"));
  EXPECT_EQ(printable("é\n\x1b\u009b\u2028\xb2."), "é\n????.");
  EXPECT_EQ(printable("a\tb", ""), "a?b");
  EXPECT_EQ(decode_text(std::string("\xFF\xFE\0\xD8\x31\0", 6)), "\uFFFD1");
}

TEST(Csv, RoundTripsAndDefusesFormulas) {
  const std::string line = csv_line({"a,\"b\"", "=cmd()", "-1.5"});
  EXPECT_EQ(parse_csv(line).at(0), (std::vector<std::string>{"a,\"b\"", "'=cmd()", "-1.5"}));
  EXPECT_EQ(parse_csv("a;b\n\n1,5;2\n").at(1), (std::vector<std::string>{"1,5", "2"}));
}

TEST(FileTransaction, LeavesEarlierFilesUnlessCommitted) {
  const TempFolder folder;
  write_file(folder.path() / "a", "old");
  {
    FileTransaction transaction;
    transaction.write(folder.path() / "a", "new");
  }
  EXPECT_EQ(read_file(folder.path() / "a"), "old");
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder.path()), {}), 1);
}

TEST(OrderedPipeline, ConsumesEverythingBeforeAFailureInOrder) {
  std::vector<size_t> seen;
  const auto produce = [&](size_t index) -> std::function<void()> {
    if (index == 40) fail("item {}", index);
    return [&, index] { seen.push_back(index); };
  };
  EXPECT_THROW(ordered_pipeline(100, 4, produce), Error);
  std::vector<size_t> wanted(40);
  std::iota(wanted.begin(), wanted.end(), 0);
  EXPECT_EQ(seen, wanted);
}

}  // namespace
}  // namespace layerscope
