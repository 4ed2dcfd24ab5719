#include <algorithm>
#include <numeric>

#include "base/csv.h"
#include "base/text.h"
#include "commands/dump/dump_names.h"
#include "formats/onnx/onnx_file.h"
#include "seeded.h"
#include "tensor/convert.h"
#include "tensor/encoding.h"

namespace layerscope {
namespace {

Tensor drawn_tensor(Draw& draw, DType dtype) {
  Shape shape(draw.between(1, 5));
  for (int64_t& size : shape) size = draw.between(1, 5);
  Tensor tensor(dtype, shape);
  std::generate_n(static_cast<char*>(tensor.mutable_data()), tensor.bytes().size(), std::ref(draw.engine()));
  return tensor;
}

TEST(RoundTrip, AnyTensorSurvivesAProtoAndATranspositionUndone) {
  for_seeds(200, [](Draw& draw) {
    const auto dtype = draw.one_of<DType>({DType::u8, DType::f16, DType::bf16, DType::f32, DType::i64, DType::f64});
    const Tensor tensor = drawn_tensor(draw, dtype);
    Permutation order(tensor.shape().size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::shuffle(order, draw.engine());
    const Tensor loaded = parse_tensor_pb(serialize_tensor_pb("t", transpose(tensor, order)), "t.pb").tensor;
    const Tensor back = transpose(loaded, inverse(order));
    EXPECT_EQ(back.dtype(), dtype);
    EXPECT_EQ(back.shape(), tensor.shape());
    EXPECT_EQ(back.bytes(), tensor.bytes());
  });
}

TEST(RoundTrip, AnyCodesSurviveTheirEncoding) {
  for_seeds(200, [](Draw& draw) {
    const Tensor codes = drawn_tensor(draw, draw.one_of<DType>({DType::u8, DType::i8, DType::u16, DType::i16}));
    Encoding encoding{.dtype = codes.dtype(), .axis = draw.between(0, std::ssize(codes.shape()) - 1)};
    for (int64_t left = draw.one_of<int64_t>({1, codes.shape()[encoding.axis]}); left > 0; --left) {
      encoding.scale.push_back(static_cast<float>(draw.between(1, 100000)) / 7000);
      encoding.zero_point.push_back(draw.between(0, 127));
    }
    EXPECT_EQ(quantize(dequantize(codes, encoding), encoding).bytes(), codes.bytes());
  });
}

TEST(RoundTrip, AnyNameSurvivesACsvFileAndStartsNoFormula) {
  for_seeds(500, [](Draw& draw) {
    std::vector<std::string> names(draw.between(1, 4));
    for (std::string& name : names) name = draw.text_of({"=", "+", "-", "@", ",", ";", "\"", "a\nb", "a b", "é"}, 5);
    const std::vector<std::string> cells = parse_csv(csv_line(names), ',').at(0);
    ASSERT_EQ(cells.size(), names.size());
    for (size_t i = 0; i < names.size(); ++i) {
      EXPECT_EQ(cells[i], (names[i].find_first_of("=+-@") == 0 ? "'" : "") + names[i]);
    }
  });
}

TEST(DumpNamer, AnyNamesBecomePlainFilesThatDifferInMoreThanCase) {
  for_seeds(20, [](Draw& draw) {
    DumpNamer namer;
    std::set<std::string> names;
    std::set<std::string> files;
    while (names.size() < 300) {
      const std::string name = draw.text_of(
          {"a", "A", "/", "\\", "..", "_", "-", ":", "é", "É", "nul", std::string(1, '\0'), std::string(130, 'x')}, 4);
      if (!names.insert(name).second) continue;
      const std::string file = to_lower(namer.stem_for(name) + ".npy");
      EXPECT_TRUE(files.insert(file).second) << name;
      EXPECT_EQ(file.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789._-"), std::string::npos) << name;
      EXPECT_FALSE(file.starts_with('.') || file.starts_with('-') || file.starts_with("nul.")) << name;
      EXPECT_LE(file.size(), 255U) << name;
    }
  });
}

}  // namespace
}  // namespace layerscope
