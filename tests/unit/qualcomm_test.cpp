#include <gtest/gtest.h>

#include "backends/qualcomm/names.h"
#include "backends/qualcomm/network.h"
#include "backends/qualcomm/profile.h"
#include "base/error.h"
#include "device/device_folder.h"
#include "device/fetch.h"
#include "formats/encodings/encodings_file.h"

namespace layerscope::qualcomm {
namespace {

using Numbers = std::vector<double>;
using Codes = std::vector<int64_t>;

TEST(QualcommEncodings, RealFiles) {
  const Path data = Path(LAYERSCOPE_SHARED) / "data/qualcomm";
  if (!std::filesystem::exists(data) && std::getenv("CI") == nullptr) GTEST_SKIP() << "../shared is absent";

  const EncodingsFile activations = read_encodings(data / "encodings/activations_unversioned.json");
  EXPECT_EQ(activations.tensors.at("output0").dtype, DType::u16);
  EXPECT_EQ(activations.tensors.at("output0").scale, Numbers{0.010100038236963073});
  ASSERT_EQ(activations.notes.size(), 1);
  EXPECT_NE(activations.notes.texts()[0].find("contradict min and max for 'output0';"), std::string::npos);

  // The real converter turned these ranges into the scales of the _net.json.
  const Encoding ranges = read_encodings(data / "encodings/per_channel_minmax_only.json").tensors.at("rhs");
  const Network network = parse_net_json(read_text(data / "qnn-matmul-w8a16/w8a16_matmul_net.json"), "net");
  const Encoding converted = network.find("rhs_nchw")->encoding.value_or(Encoding{});
  ASSERT_EQ(ranges.scale.size(), 256);
  ASSERT_EQ(converted.scale.size(), 256);
  for (size_t i = 0; i < 256; ++i) {
    EXPECT_NEAR(ranges.range(i).first / converted.range(i).first, 1, 1e-6);
    EXPECT_NEAR(ranges.range(i).second / converted.range(i).second, 1, 1e-6);
  }
  EXPECT_EQ(network.find("lhs")->to_source, (Permutation{0, 3, 1, 2}));

  const Encoding blocks = read_encodings(data / "encodings/blockwise_v2.0.0.json").tensors.at("rhs");
  EXPECT_EQ(std::tuple(blocks.dtype, blocks.axis, blocks.block_size, blocks.scale.size()),
            std::tuple(DType::i4, 2, 128, 512));
}

TEST(QualcommEncodings, EveryVersionGivesTheSameRange) {
  for (const char* text : {
           R"({"activation_encodings": {"x": [{"bitwidth": 8, "scale": 0.5, "offset": -10}]}})",
           R"({"activation_encodings": {"x": [{"bitwidth": 8, "min": -5, "max": 122.5, "is_symmetric": "False"}]}})",
           R"({"activation_encodings": [{"name": "x", "bw": 8, "dtype": "INT", "scale": [0.5], "offset": [-10]}]})",
           R"({"encodings": [{"name": "x", "output_dtype": "uint8", "y_scale": 0.5, "y_zero_point": 10}]})",
           R"({"encodings": [{"name": "x", "output_dtype": "int8", "y_scale": 0.5, "y_zero_point": -118}]})",
       }) {
    EXPECT_EQ(parse_encodings(text, "file").tensors.at("x").range(), std::pair(-5.0, 122.5)) << text;
  }
}

TEST(QualcommEncodings, BlockScalesAreMultipliedOut) {
  for (const char* text : {
           R"({"param_encodings": [{"name": "w", "bw": 8, "compressed_bw": 4, "block_size": 32, "scale": [0.5, 2],
               "offset": [-128, -128], "per_block_int_scale": [1, 2, 3, 4]}]})",
           R"({"encodings": [{"name": "w", "output_dtype": "int4", "axis": 1, "block_size": 32,
               "per_block_int_scale": [[1, 2], [3, 4]], "per_channel_float_scale": [[0.5], [2]]}]})",
           R"({"encodings": [{"name": "w", "output_dtype": "int4", "axis": 1, "block_size": 32,
               "y_scale": {"x": [[1, 2], [3, 4]], "x_scale": [0.5, 2]}}]})",
       }) {
    const Encoding expected{.dtype = DType::i4, .scale = {0.5, 1, 6, 8}, .block_size = 32};
    EXPECT_EQ(parse_encodings(text, "file").tensors.at("w"), expected) << text;
  }
}

TEST(QualcommEncodings, ABadEntryIsNamedAndTheRestKept) {
  const EncodingsFile file = parse_encodings(R"({"activation_encodings": {"half": [{"bitwidth": 16, "dtype": "float"}],
      "odd": [{"bitwidth": 6, "min": 0, "max": 1}], "flat": [{"bitwidth": 8, "min": 0, "max": 0}], "none": []}})",
                                             "f");
  EXPECT_EQ(file.tensors, (std::map<std::string, Encoding>{{"half", {.dtype = DType::f16}}}));
  EXPECT_EQ(file.notes.size(), 3);
  EXPECT_THROW(parse_encodings("[]", "f"), Error);
}

TEST(QualcommDlcInfo, SavedFormWithLinesInsideCells) {
  const Network network = parse_dlc_info(R"csv(DLC info of: /m.dlc
Converter command: qairt-converter; out_names=[a, b]
Id,Name,Type,Inputs,Outputs,Out Dims,Runtimes,Parameters
0,split,Split,"x (data type: uFxp_8; tensor dimension: [1, 4]; tensor type: APP_WRITE) [NW Input]","a (data type: uFxp_16; tensor dimension: [1,1]; tensor type: APP_READ)
b (data type: Float_16; tensor dimension: [1,3]; tensor type: NATIVE)",1x1,A D G C,"a encoding : bitwidth 16, min -0.000166133000, max 0.000166127930, scale 0.000000005070, offset -32768.000000000000"
,,,,,1x3,,axis: 1
Note: The supported runtimes column, and so on
Current name,Current type,Source name,Source type
b,TENSOR,/Split_output_1,TENSOR
,,/Split,OP
)csv",
                                         "info.csv");
  ASSERT_EQ(network.ops.size(), 1);
  EXPECT_EQ(network.converter, "qairt-converter");
  EXPECT_EQ(network.ops[0].outputs, (std::vector<std::string>{"a", "b"}));
  EXPECT_EQ(network.find("x")->role, Role::input);
  EXPECT_EQ(network.find("b")->shape, (Shape{1, 3}));
  EXPECT_EQ(network.find("b")->source_names, std::vector<std::string>{"/Split_output_1"});
  const Encoding encoding = network.find("a")->encoding.value_or(Encoding{});
  EXPECT_EQ(encoding.zero_point, Codes{32768});
  EXPECT_NEAR(encoding.range().first, -0.000166133, 1e-12);
}

TEST(QualcommProfile, ViewerText) {
  const Profile profile = parse_profile(R"(Execute Stats (Average):
    NetRun: 9 us
Execute Stat 1
    NetRun: 30 us
    Backend (Accelerator (execute) time (cycles)): 50  cycles
        a::b:OpId_20 (cycles) : 50  cycles
Execute Stat 2
    NetRun: 10 us
        a::b:OpId_20 (cycles) : 20  cycles
De-Init Stats:
    NetRun: 7 us
)",
                                        "text");
  ASSERT_EQ(profile.layers.size(), 1);
  EXPECT_EQ(profile.layers[0].op_name(), "a::b");
  EXPECT_EQ(profile.layers[0].times, (Numbers{50, 20}));
  EXPECT_EQ(profile.total_us, (Numbers{30, 10}));
}

TEST(QualcommProfile, TablesThatWereSavedAgain) {
  const std::string head = "Msg Timestamp;Message;Layer Id;Time;Runtime\n1;FORWARD_PROPAGATE_LAYER;";
  const Profile profile = parse_profile(head + "8.0;1186.0;CPU\n", "a.csv");
  ASSERT_EQ(profile.layers.size(), 1);
  EXPECT_EQ(profile.layers[0].id, 8);
  EXPECT_EQ(profile.layers[0].times, Numbers{1186});
  for (const char* row : {"8;1.186;CPU\n", "8;1,186;CPU\n", "8;1 186;CPU\n"}) {
    EXPECT_THROW(parse_profile(head + row, "a.csv"), Error) << row;
  }
}

TEST(QualcommNetJson, ARefusalNamesTheFile) {
  try {
    parse_net_json(R"({"graph": {"tensors": {"t": {"type": 0.5}}, "nodes": {}}})", "a_net.json");
    ADD_FAILURE() << "accepted";
  } catch (const Error& error) {
    EXPECT_TRUE(std::string_view(error.what()).starts_with("a_net.json: ")) << error.what();
  }
}

TEST(QualcommNames, AnAmbiguousSpellingFindsNothing) {
  NameIndex index;
  for (const char* name : {"/a/b", "/a.b", "/c/d:0"}) index.add(name);
  EXPECT_EQ(index.find("a.b"), "/a.b");
  EXPECT_EQ(index.find("_c_d_0"), "/c/d:0");
  EXPECT_EQ(index.find("_a_b"), std::nullopt);
}

TEST(DeviceFolder, WordsArriveAsGivenAndTheStatusIsTrue) {
  std::string path;
  {
    DeviceFolder folder(connect_device("local"), {});
    path = folder.path();
    for (const char* word : {"a b;$(x)", "it's", "\"`x`\\", "*", "two\nlines", "", "@layerscope-status:7"}) {
      const ProcessResult result = folder.run({"printf", "%s", word});
      EXPECT_EQ(result.out, word);
      EXPECT_TRUE(result.ok());
    }
    EXPECT_EQ(folder.run({"sh", "-c", "exit 255"}).status, 255);
    EXPECT_THROW(folder.remove("a/../.."), Error);
    EXPECT_TRUE(std::filesystem::exists(path));
  }
  EXPECT_FALSE(std::filesystem::exists(path));
}

TEST(Fetch, NamesAndSecrets) {
  EXPECT_EQ(public_form("https://user:pw@example.com/a@b/m.dlc?sig=1"), "https://example.com/a@b/m.dlc");
  EXPECT_EQ(file_name_of("https://example.com/..%2F..%2Fa%20b.dlc?x=/y"), "a b.dlc");
  EXPECT_FALSE(is_url("folder/s3://x"));
}

}  // namespace
}  // namespace layerscope::qualcomm
