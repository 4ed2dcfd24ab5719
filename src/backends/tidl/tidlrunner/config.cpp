#include "backends/tidl/tidlrunner/config.h"

#include <algorithm>
#include <array>

#include "backends/tidl/tidlrunner/config_values.h"
#include "base/error.h"
#include "base/hash.h"
#include "base/text.h"

namespace layerscope::tidl {
namespace {

constexpr auto known_runner_flags = std::to_array<RunnerFlag>({
    {"config_path", "config_path", "FILE", "TI's model config"},
    {"model_path", "session.model_path", "FILE", "The ONNX model"},
    {"target_device", "session.target_device", "NAME",
     "AM62A (default), AM62D, AM67A, AM68A, AM69A, TDA4VM or AM62, or an alias"},
    {"tensor_bits", "session.runtime_options.tensor_bits", "N", "8 (default), 16, or 32 for float"},
    {"tidl_offload", "session.tidl_offload", "BOOL", "false leaves the whole model on the Arm"},
    {"runtime_name", "session.session_name", "NAME", "onnxrt (default), tflitert or tvmrt"},
    {"data_name", "dataloader.name", "NAME", "TI's data loader"},
    {"data_path", "dataloader.path", "PATH", "Its images or WAV files"},
    {"num_frames", "num_frames", "N", "How many frames to compare (default 1)"},
    {"calibration_frames", "session.runtime_options.advanced_options:calibration_frames", "N", "Default 12"},
    {"accuracy_level", "session.runtime_options.accuracy_level", "N",
     "0 for min-max ranges; 1 (default) or 2 for histograms"},
    {"quantization_scale_type", "session.runtime_options.advanced_options:quantization_scale_type", "N",
     "0 symmetric, 1 power of two, 4 asymmetric and per channel"},
    {"deny_list_layer_type", "session.runtime_options.deny_list:layer_type", "TYPES", "Operators to keep on the Arm",
     true},
    {"deny_list_layer_name", "session.runtime_options.deny_list:layer_name", "NAMES", "Nodes to keep on the Arm", true},
    {"deny_list_layer_name_search", "session.deny_list_layer_name_search", "START:END", "Ranges of them", true},
    {"output_feature_16bit_names_list", "session.runtime_options.advanced_options:output_feature_16bit_names_list",
     "NAMES", "Tensors to keep in 16 bits"},
    {"output_feature_16bit_names_search", "session.output_feature_16bit_names_search", "START:END", "Ranges of them",
     true},
    {"params_16bit_names_list", "session.runtime_options.advanced_options:params_16bit_names_list", "NAMES",
     "Layers whose weights alone get 16 bits"},
    {"preprocess_name", "preprocess.name", "NAME", "TI's preprocessing; by default that of the task, or of images"},
    {"input_mean", "session.input_mean", "X", "Images become (pixel - mean) * scale", true},
    {"input_scale", "session.input_scale", "X", "Both default to ImageNet's", true},
    {"resize", "preprocess.resize", "N", "The shorter side, or the height and width", true},
    {"crop", "preprocess.crop", "N", "From the centre, or the left, top, width and height", true},
    {"resize_with_pad", "preprocess.resize_with_pad", "BOOL", "Keep the aspect ratio"},
    {"reverse_channels", "preprocess.reverse_channels", "BOOL", "BGR"},
    {"data_layout", "preprocess.data_layout", "LAYOUT", "NCHW or NHWC"},
    {"audio_model_type", "preprocess.audio_model_type", "NAME", "gcrn, gtcrn, vggish11 or yamnet"},
    {"sample_rate", "preprocess.sample_rate", "HZ", "Default 16000"},
    {"audio_duration", "preprocess.audio_duration", "SECONDS", "Default 4"},
    {"task_type", "task_type", "NAME", "Names the folder of a model without an id"},
    {"model_id", "session.model_id", "ID", "Begins the name of the model's folder"},
    {"run_label", "run_label", "NAME", "A folder between work_dirs and compile"},
    {"work_path", "work_path", "DIR", "In place of work_dirs/compile/<device>/<N>bits"},
    {"run_dir", "run_dir", "DIR", "In place of the model's folder in it"},
});

std::string runtime_option(const char* name) { return std::string("session.runtime_options.") + name; }

// TI's tools take a bare model name from beside the config and all else from the current folder. A path that is only
// in the other place is taken from there.
Path locate_from_config(const Path& path, const Path& config_folder, bool bare_is_beside_config) {
  const Path beside = config_folder / path;
  const bool prefer_beside = bare_is_beside_config && !path.lexically_normal().has_parent_path();
  const Path& first = prefer_beside ? beside : path;
  const Path& second = prefer_beside ? path : beside;
  std::error_code ignored;
  return std::filesystem::exists(first, ignored) || !std::filesystem::exists(second, ignored) ? first : second;
}

std::string default_model_id(const std::string& task, const Path& model) {
  static const std::map<std::string, std::string> codes = {{"classification", "cl"},
                                                           {"detection", "od"},
                                                           {"segmentation", "ss"},
                                                           {"keypoint_detection", "kd"},
                                                           {"depth_estimation", "de"},
                                                           {"detection_3d", "3dod"},
                                                           {"visual_localization", "visloc"},
                                                           {"object_6d_pose_estimation", "6dpose"},
                                                           {"disparity_estimation", "sd"},
                                                           {"audio_classification", "ac"},
                                                           {"audio_speechenhancement", "ase"}};
  return (codes.contains(task) ? codes.at(task) : "compile") + "-" + sha256({model.filename().string()}).substr(0, 8);
}

// A config's value that becomes part of a folder's name must not lead out of that folder.
std::string one_folder_name(const std::string& name) { return name == ".." ? "__" : replace_all(name, "/", "_"); }

Path find_run_dir(ConfigValues& settings, const Config& config) {
  // Only the user chooses the place: a saved config holds the paths of the machine that wrote it.
  const auto chosen = [&](const char* key, const char* usual) {
    return settings.is_from_flag(key) ? settings.text(key).value_or(usual) : usual;
  };

  const std::string id = settings.text("session.model_id").value_or(default_model_id(config.task, config.model));
  const Path model = std::filesystem::absolute(config.model).lexically_normal();
  std::vector<std::string> model_path = {model.parent_path().parent_path().filename().string(),
                                         model.parent_path().filename().string(), model.stem().string()};
  const std::string extension = model.extension().string();

  std::string path =
      replace_all(chosen("run_dir", "{work_path}/{model_id}_{runtime_name}_{model_path}_{model_ext}"), "{work_path}",
                  chosen("work_path", "work_dirs/{run_label}/{pipeline_type}/{target_device}/{tensor_bits}bits"));
  for (const auto& [placeholder, value] : {std::pair<const char*, std::string>{"{run_label}", chosen("run_label", "")},
                                           {"{pipeline_type}", "compile"},
                                           {"{target_device}", config.device},
                                           {"{tensor_bits}", std::to_string(config.bits)},
                                           {"{model_id}", id},
                                           {"{runtime_name}", config.runtime},
                                           {"{model_name}", model.stem().string()},
                                           {"{model_path}", join(model_path, "_")},
                                           {"{model_ext}", extension.empty() ? "" : extension.substr(1)}}) {
    path = replace_all(path, placeholder, one_folder_name(value));
  }
  return Path(path).lexically_normal();
}

std::string known_dataset_folder(const std::string& name, const Path& config_folder) {
  const Path root = "data/datasets";
  const auto is_there = [&](const Path& folder) {
    return std::filesystem::exists(locate_from_config(root / folder, config_folder, false));
  };
  // For quick runs, TI takes a small relative of ImageNet in its place.
  if (name == "imagenet")
    return root / (is_there("imagenetv2c/val") || !is_there("imagenet/val") ? "imagenetv2c/val" : "imagenet/val");
  if (name.starts_with("imagenet")) return root / (name == "imagenet_folders" ? "imagenet" : name) / "val";
  if (name.starts_with("ade20k") && !is_there(name)) return root / "ADEChallengeData2016";
  return root / (name.starts_with("coco") && !is_there(name) ? "coco" : name);
}

Dataset read_dataset(ConfigValues& settings, const Path& config_folder) {
  // Older configs name a known data set, or describe theirs under this key.
  const std::string section = settings.members("input_dataset").empty() || settings.mentions("dataloader.path")
                                  ? "dataloader"
                                  : "input_dataset";
  Dataset dataset{.loader = settings.text(section + ".name").value_or(""),
                  .path = settings.text(section + ".path").value_or(""),
                  .label_path = settings.text(section + ".label_path").value_or(""),
                  .split = settings.text(section + ".split").value_or(""),
                  .folds = settings.integers(section + ".fold", 0)};
  if (const std::optional<std::string> shuffle = settings.text(section + ".shuffle")) {
    dataset.shuffle_seed =
        parse_truth(*shuffle) ? int64_t{*parse_truth(*shuffle)} : settings.integer(section + ".shuffle", 0);
  }
  const Path base = settings.is_from_flag("dataloader.path") ? Path() : config_folder;
  if (dataset.path.empty()) {
    const std::optional<std::string> known =
        settings.text(settings.mentions("input_dataset") ? "input_dataset" : "dataloader.input_dataset");
    if (known) dataset.path = known_dataset_folder(*known, base);
    if (known && dataset.loader.empty() && known->starts_with("imagenet"))
      dataset.loader = "image_classification_dataloader";
  }
  if (dataset.loader == "random_dataloader") dataset.path.clear();
  if (!dataset.path.empty()) dataset.path = locate_from_config(dataset.path, base, false).string();
  return dataset;
}

// Pillow's and OpenCV's numbers for their filters differ.
std::string read_interpolation(ConfigValues& settings, bool is_opencv) {
  const std::optional<std::string> given = settings.text("preprocess.interpolation");
  if (!given) return "bilinear";
  const auto names = is_opencv ? std::array{"nearest", "bilinear", "bicubic", "area", "lanczos"}
                               : std::array{"nearest", "lanczos", "bilinear", "bicubic", "area"};
  const std::optional<int64_t> number = parse_int(*given);
  return number && *number >= 0 && *number < std::ssize(names) ? names[*number] : to_lower(*given);
}

ImageOptions read_image_options(ConfigValues& settings) {
  const bool is_opencv = settings.text("preprocess.backend") == "cv2";
  const auto numbers_or = [&](const char* key, const std::vector<double>& usual) {
    return settings.mentions(key) ? settings.numbers(key) : usual;
  };
  ImageOptions image{.resize = settings.integers("preprocess.resize", 1),
                     .crop = settings.integers("preprocess.crop", 0),
                     .crop_rounding = "up",
                     .interpolation = read_interpolation(settings, is_opencv),
                     .antialias = !is_opencv,
                     .mean = numbers_or("session.input_mean", {123.675, 116.28, 103.53}),
                     .scale = numbers_or("session.input_scale", {0.017125, 0.017507, 0.017429}),
                     .channel_order = settings.truth("preprocess.reverse_channels").value_or(false) ? "bgr" : "rgb"};
  // TI's order is left, top, width and height.
  if (image.crop.size() == 4) image.crop = {image.crop[1], image.crop[0], image.crop[3], image.crop[2]};
  const std::optional<std::string> session_layout = settings.text("session.input_data_layout");
  image.layout = to_lower(settings.text("preprocess.data_layout").value_or(session_layout.value_or("")));
  // true, or [true, corner].
  const std::vector<std::string> padding = settings.list("preprocess.resize_with_pad");
  const std::vector<double> pad_color = settings.numbers("preprocess.pad_color");
  if (padding.size() > 1 ? parse_truth(padding[0]) == true : settings.truth("preprocess.resize_with_pad") == true) {
    image.letterbox = padding.back() == "corner" ? "corner" : "center";
    image.pad_color = pad_color;
  }
  return image;
}

AudioOptions read_audio_options(ConfigValues& settings) {
  return {.front_end = to_lower(settings.text("preprocess.audio_model_type").value_or("")),
          .sample_rate = settings.integer("preprocess.sample_rate", 1),
          .duration = settings.number("preprocess.audio_duration")};
}

// Ranges come as a list, or as a map from each start to its ends.
std::vector<std::string> read_ranges(ConfigValues& settings, const std::string& list_key, const std::string& map_key) {
  std::vector<std::string> ranges = settings.names(list_key);
  for (const std::string& start : settings.members(map_key)) {
    std::vector<std::string> ends = settings.list(map_key + "." + start);
    if (ends.empty()) ends = {"None"};
    for (const std::string& end : ends) ranges.push_back(start + ":" + end);
  }
  return ranges;
}

void read_quantization(ConfigValues& settings, Config& config) {
  const std::string bits_key = runtime_option("tensor_bits");
  config.bits = settings.integer(bits_key, 0).value_or(config.bits);
  if (config.bits != 8 && config.bits != 16 && config.bits != 32) {
    fail("{}: found {}, expected 8, 16 or 32", settings.origin(bits_key), config.bits);
  }
  config.calibration_frames =
      settings.integer(runtime_option("advanced_options:calibration_frames"), 1).value_or(config.calibration_frames);
  config.accuracy_level = settings.integer(runtime_option("accuracy_level"), 0).value_or(config.accuracy_level);
  config.scale_type = settings.integer(runtime_option("advanced_options:quantization_scale_type"), 0);
  config.denied = {
      .names = settings.names(runtime_option("deny_list:layer_name")),
      .types = settings.names(runtime_option("deny_list:layer_type")),
      .ranges = read_ranges(settings, "session.deny_list_layer_name_search", "session.deny_list_from_start_end_node")};
  config.in_16_bits = {.names = settings.names(runtime_option("advanced_options:output_feature_16bit_names_list")),
                       .ranges = read_ranges(settings, "session.output_feature_16bit_names_search",
                                             "session.output_feature_16bit_names_list_from_start_end")};
  config.weights_in_16_bits.names = settings.names(runtime_option("advanced_options:params_16bit_names_list"));
}

}  // namespace

std::span<const RunnerFlag> runner_flags() { return known_runner_flags; }

Config load_config(const Settings& flags) {
  ConfigValues settings(flags);
  const Path file = settings.text("config_path").value_or("");
  const std::optional<std::string> model = settings.text("session.model_path");
  if (!model && file.empty()) fail("no model was given: use --config_path model.yaml or --model_path model.onnx");
  if (!model && !settings.members("configs").empty()) {
    fail("{}: found a list of configs, expected that of one model; give one of the files that it names", file.string());
  }
  if (!model) fail("{}: found no session.model_path; add it, or give --model_path", file.string());

  Config config;
  config.model = locate_from_config(*model, file.parent_path(), !settings.is_from_flag("session.model_path"));
  config.task = settings.text("task_type").value_or("");
  config.names_preprocessing = settings.text("preprocess.name").has_value() || !config.task.empty();
  config.device = settings.text("session.target_device").value_or(config.device);
  const std::optional<std::string> session_name = settings.text("session.name");
  config.runtime = settings.text("session.session_name").value_or(session_name.value_or(config.runtime));
  config.offload = settings.truth("session.tidl_offload").value_or(config.offload);
  config.frames = settings.integer("num_frames", 1).value_or(config.frames);
  read_quantization(settings, config);
  config.dataset = read_dataset(settings, file.parent_path());
  config.image = read_image_options(settings);
  config.audio = read_audio_options(settings);
  config.run_dir = find_run_dir(settings, config);
  config.unread = settings.unread();
  return config;
}

}  // namespace layerscope::tidl
