#include "runtime/provider.h"

#include <core/session/onnxruntime_cxx_api.h>

#include <algorithm>
#include <mutex>

#include <set>
#include "base/error.h"

namespace layerscope {
namespace {

using Devices = std::vector<const OrtEpDevice*>;

Devices list_devices(OrtEnv* environment) {
  const OrtEpDevice* const* devices = nullptr;
  size_t count = 0;
  Ort::ThrowOnError(Ort::GetApi().GetEpDevices(environment, &devices, &count));
  return {devices, devices + count};
}

// The devices that appear when the library is registered.
Devices devices_of(OrtEnv* environment, const Path& library) {
  static std::mutex mutex;
  static std::map<Path, Devices> registered;
  const std::scoped_lock lock(mutex);
  if (registered.contains(library)) return registered.at(library);
  const Devices before = list_devices(environment);
  Ort::ThrowOnError(
      Ort::GetApi().RegisterExecutionProviderLibrary(environment, library.stem().c_str(), library.c_str()));
  Devices added = list_devices(environment);
  std::erase_if(added, [&](const OrtEpDevice* device) { return std::ranges::count(before, device) > 0; });
  return registered[library] = added;
}

std::mutex custom_libraries_mutex;
std::set<Path> custom_libraries;

}  // namespace

void load_custom_operators(const Path& library) {
  const Path path = std::filesystem::absolute(library);
  try {
    Ort::SessionOptions().RegisterCustomOpsLibrary(path.c_str());
  } catch (const Ort::Exception& error) {
    fail("--custom-ops {}: it cannot be loaded as a library of ONNX Runtime's custom operators: {}", library.string(),
         error.what());
  }
  const std::scoped_lock lock(custom_libraries_mutex);
  custom_libraries.insert(path);
}

void append_custom_operators(OrtSessionOptions* options) {
  const std::scoped_lock lock(custom_libraries_mutex);
  for (const Path& library : custom_libraries)
    Ort::ThrowOnError(Ort::GetApi().RegisterCustomOpsLibrary_V2(options, library.c_str()));
}

void append_provider(OrtEnv* environment, OrtSessionOptions* options, const Provider& provider) {
  const Path library = std::filesystem::absolute(provider.library);
  if (!std::filesystem::is_regular_file(library)) fail("{}: no such provider library", provider.library.string());
  try {
    const Devices devices = devices_of(environment, library);
    if (devices.empty()) fail_device("{}: the provider found no device to run on", library.string());
    std::vector<const char*> keys;
    std::vector<const char*> values;
    for (const auto& [key, value] : provider.options) {
      keys.push_back(key.c_str());
      values.push_back(value.c_str());
    }
    Ort::ThrowOnError(Ort::GetApi().SessionOptionsAppendExecutionProvider_V2(options, environment, devices.data(), 1,
                                                                             keys.data(), values.data(), keys.size()));
  } catch (const Ort::Exception& error) {
    fail_device("{}: ONNX Runtime cannot use this provider: {}", library.string(), error.what());
  }
}

}  // namespace layerscope
