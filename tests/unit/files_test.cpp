#include <gtest/gtest.h>

#include <algorithm>
#include <random>

#include "base/yaml.h"
#include "files/tensor_file.h"
#include "tensor/convert.h"

namespace layerscope {
namespace {

std::string yaml_as_json(std::string_view text) { return dump_json(parse_yaml(text, "a.yaml")); }

std::string yaml_refusal(const std::string& text) {
  try {
    return "accepted: " + yaml_as_json(text).substr(0, 100);
  } catch (const Error& error) {
    return error.what();
  }
}

TEST(Yaml, TypesScalarsAndKeepsKeyOrder) {
  EXPECT_EQ(
      yaml_as_json("z: 1\r\na: [1.5, 1e-3, '2', 007, True, no, ~, nan, 1.2.3]\r\n3: !!python/tuple [-4]\r\non: x"),
      R"({"z":1,"a":[1.5,0.001,"2","007",true,false,null,"nan","1.2.3"],"3":[-4],"on":"x"})");
  EXPECT_EQ(yaml_as_json(std::string("\xFF\xFE"
                                     "a\0:\0 \0b\0",
                                     10)),
            R"({"a":"b"})");
  EXPECT_EQ(yaml_as_json("# nothing\n"), "null");
}

TEST(Yaml, MergedKeysNeverReplaceOthers) {
  EXPECT_EQ(yaml_as_json("- &a {x: 1, y: 1}\n- &b {y: 2, z: 2}\n- {x: 3, <<: [*a, *b], z: 3}"),
            R"([{"x":1,"y":1},{"y":2,"z":2},{"x":3,"y":1,"z":3}])");
}

TEST(Yaml, RefusalsNameTheCause) {
  for (const auto& [text, cause] : {std::pair<std::string, std::string>{"a: &x [*x]", "contains it"},
                                    {std::string(200, '[') + std::string(200, ']'), "nested deeper"},
                                    {"a: 1\n---\nb: 2", "several YAML documents"},
                                    {"a:\n\tb: [1", "not tabs"},
                                    {"a: 1\nb:\u00A0x\nc: 2", "no-break spaces"},
                                    {"```yaml\na: 1\n```", "backticks"},
                                    {"a: 1\nb: [", "a.yaml: line "}}) {
    EXPECT_NE(yaml_refusal(text).find(cause), std::string::npos) << yaml_refusal(text);
  }
}

TEST(TensorFile, RandomTensorsSurviveNpyAndText) {
  std::mt19937 random(3);
  for (const DType dtype : {DType::f16, DType::f32, DType::f64, DType::i8, DType::u16, DType::i32}) {
    for (const Shape& shape : {Shape{}, Shape{0}, Shape{300}, Shape{2, 3, 50}}) {
      Tensor tensor(dtype, shape);
      std::generate_n(static_cast<char*>(tensor.mutable_data()), tensor.bytes().size(), std::ref(random));
      const Tensor loaded = parse_npy(npy_header(dtype, shape) + std::string(tensor.bytes()), "a.npy");
      EXPECT_EQ(loaded.shape(), shape);
      EXPECT_EQ(loaded.dtype(), dtype);
      EXPECT_EQ(loaded.bytes(), tensor.bytes());

      const std::vector<double> read =
          to_doubles(convert(parse_text_tensor(format_text_tensor(tensor), "a.txt"), dtype));
      EXPECT_TRUE(std::ranges::equal(read, to_doubles(tensor),
                                     [](double a, double b) { return a == b || (std::isnan(a) && std::isnan(b)); }));
    }
  }
}

TEST(TensorFile, FortranOrderAndBigEndianComeBackNative) {
  std::string bytes = npy_header(DType::i16, {2, 3}) + std::string("\0\1\0\4\0\2\0\5\0\3\0\6", 12);
  bytes.replace(bytes.find('<'), 1, ">").replace(bytes.find("False"), 5, "True ");
  EXPECT_EQ(to_int64s(parse_npy(bytes, "a.npy")), (std::vector<int64_t>{1, 2, 3, 4, 5, 6}));
}

}  // namespace
}  // namespace layerscope
