#include "backends/qualcomm/settings.h"

#include "base/error.h"
#include "base/text.h"

namespace layerscope::qualcomm {
namespace {

std::optional<int64_t> positive_setting(const Settings& settings, const std::string& name) {
  constexpr int64_t largest = 10'000'000;
  const std::optional<std::string> text = setting(settings, name);
  if (!text) return std::nullopt;
  const std::optional<int64_t> number = parse_int(*text);
  if (!number || *number < 1 || *number > largest) {
    fail("--{} is '{}'; expected a whole number from 1 to {}", name, *text, largest);
  }
  return number;
}

}  // namespace

std::vector<OptionSpec> runner_option_specs() {
  return {
      {"device-folder", "PATH", "Where on the device to make the private working folder", false, true},
      {"device-env", "NAME=VALUE", "An environment variable for snpe-net-run, such as PATH or ADSP_LIBRARY_PATH"},
      {"device-timeout", "SECONDS", "The longest that one command or copy may take (default 600)", false, true},
      {"device-batch", "N", "Samples in each run on the device (default: what fits 256 MB, up to 16)"},
      {"snpe-runtime", "NAME", "dsp (the default; also the HTP), gpu or cpu"},
      {"snpe-args", "WORDS", "More arguments for snpe-net-run, as in --snpe-args='--perf_profile burst'"},
      {"metadata", "FILE",
       "Qualcomm's description of the model or the run: dlc-info output, _net.json, encodings, a profile"},
  };
}

RunnerOptions runner_options(const Settings& settings) {
  RunnerOptions options{.device = {.parent = setting(settings, "device-folder").value_or("")}};
  for (const std::string& entry : setting_list(settings, "device-env")) {
    const size_t equals = entry.find('=');
    if (equals == std::string::npos) fail("--device-env is '{}'; expected NAME=VALUE", entry);
    options.device.environment[entry.substr(0, equals)] = entry.substr(equals + 1);
  }
  if (const auto seconds = positive_setting(settings, "device-timeout")) {
    options.device.timeout = std::chrono::seconds(*seconds);
  }
  options.batch_size = positive_setting(settings, "device-batch");
  options.runtime = setting(settings, "snpe-runtime").value_or(options.runtime);
  if (options.runtime != "dsp" && options.runtime != "gpu" && options.runtime != "cpu") {
    fail("--snpe-runtime is '{}'; expected dsp, gpu or cpu", options.runtime);
  }
  for (const std::string& words : setting_list(settings, "snpe-args")) {
    for (const std::string_view word : split_words(words)) options.arguments.emplace_back(word);
  }
  return options;
}

std::vector<MetadataFile> metadata_option(const Settings& settings) {
  return named_metadata(setting_list(settings, "metadata"));
}

}  // namespace layerscope::qualcomm
