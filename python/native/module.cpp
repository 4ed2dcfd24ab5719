// layerscope._core: converts between Python's objects and the bridge. _core.pyi describes it.

#include <nanobind/nanobind.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <filesystem>

#include "base/version.h"
#include "bridge/bridge.h"
#include "formats/onnx/onnx_file.h"
#include "native/calling_thread.h"
#include "tensor/convert.h"

namespace nb = nanobind;

namespace layerscope::bridge {
namespace {

// Names and messages come from files, and need not be valid UTF-8.
nb::object decode(std::string_view text) {
  return nb::bytes(text.data(), text.size()).attr("decode")("utf-8", "replace");
}

HostTensor unpack(nb::handle packed) {
  const auto name = nb::cast<std::string>(packed[0]);
  const auto type = nb::cast<std::string>(packed[1]);
  const auto shape = nb::cast<Shape>(packed[2]);
  if (type == "string") return {name, string_tensor(shape, nb::cast<std::vector<std::string>>(packed[3]))};
  DType dtype{};
  if (!parse_name(type, dtype)) fail("array '{}' holds {}; expected real numbers, booleans or strings", name, type);
  const auto bytes = nb::cast<nb::bytes>(packed[3]);
  return {name, Tensor::from_bytes(dtype, shape, {bytes.c_str(), bytes.size()}), nb::cast<std::string>(packed[4])};
}

nb::list pack(const TensorMap& tensors) {
  nb::list packed;
  for (const auto& [name, given] : tensors) {
    const Tensor tensor = given.is_numeric() ? convert(given, numpy_type(given.dtype())) : given;
    const nb::object data = tensor.dtype() == DType::string ? nb::cast(strings_of(tensor))
                                                            : nb::bytes(tensor.bytes().data(), tensor.bytes().size());
    packed.append(nb::make_tuple(decode(name), decode(to_string(tensor.dtype())), tensor.shape(), data, ""));
  }
  return packed;
}

class PythonHost final : public Host {
 public:
  explicit PythonHost(nb::handle host) : host_(host) {}

  std::string run(const std::string& command, const std::string& request, Session& session) {
    return caller_.serve([&] { return run_command(command, request, *this, session); });
  }

  std::optional<TensorMap> next_sample() override {
    std::optional<TensorMap> sample;
    caller_.call([&] {
      const nb::object arrays = host_.attr("next_sample")();
      if (arrays.is_none()) return;
      sample.emplace();
      for (const nb::handle packed : arrays) {
        HostTensor array = unpack(packed);
        (*sample)[array.name] = std::move(array.tensor);
      }
    });
    return sample;
  }

  std::vector<HostTensor> run_target(const std::string& location, const TensorMap& inputs) override {
    return tensors_from("run_target", location, inputs);
  }
  std::vector<HostTensor> run_deployed(const std::string& location, const TensorMap& inputs) override {
    return tensors_from("run_deployed", location, inputs);
  }
  std::string time_target(const std::string& location, const TensorMap& inputs) override {
    std::string times;
    caller_.call([&] { times = nb::cast<std::string>(host_.attr("time_target")(location, pack(inputs))); });
    return times;
  }

  double run_metric(const TensorMap& outputs, const Sample& sample, const TensorMap& reference,
                    std::optional<int64_t> label) override {
    double value = 0;
    caller_.call([&] {
      value = nb::cast<double>(host_.attr("run_metric")(pack(outputs), sample.index, decode(sample.name),
                                                        pack(sample.inputs), pack(reference),
                                                        label ? nb::cast(*label) : nb::none()));
    });
    return value;
  }

  void start(std::string_view label, size_t total) override {
    caller_.notify([this, text = std::string(label), total] { progress("start")(decode(text), total); });
  }
  void advance(size_t units) override {
    caller_.notify([this, units] { progress("advance")(units); });
  }
  void finish() override {
    caller_.notify([this] { progress("finish")(); });
  }
  void message(std::string_view text) override {
    caller_.notify([this, copy = std::string(text)] { progress("message")(decode(copy)); });
  }

 private:
  std::vector<HostTensor> tensors_from(const char* method, const std::string& location, const TensorMap& inputs) {
    std::vector<HostTensor> tensors;
    caller_.call([&] {
      const nb::object arrays = host_.attr(method)(location, pack(inputs));
      for (const nb::handle packed : arrays) tensors.push_back(unpack(packed));
    });
    return tensors;
  }
  nb::object progress(const char* method) const { return host_.attr("progress").attr(method); }

  nb::handle host_;
  CallingThread caller_;
};

void raise_as(const char* type, const std::string& message) {
  const nb::object exception = nb::module_::import_("layerscope._errors").attr(type);
  PyErr_SetObject(exception.ptr(), decode(message).ptr());
}

void translate_error(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    const char* type = "InputError";
    if (error.kind() == ErrorKind::device) type = "DeviceError";
    if (error.kind() == ErrorKind::cancelled) type = "CancelledError";
    raise_as(type, error.what());
  } catch (const std::filesystem::filesystem_error& error) {
    raise_as("InputError", error.path1().string() + ": " + error.code().message());
  }
}

}  // namespace
}  // namespace layerscope::bridge

NB_MODULE(_core, module) {
  using namespace layerscope::bridge;
  nb::register_exception_translator(translate_error);
  module.attr("version") = layerscope::version();
  nb::class_<Session>(module, "Session").def(nb::init<>());
  module.def("describe_options", describe_options);
  module.def("run_command", [](const std::string& command, const std::string& request, nb::handle host,
                               Session& session) { return PythonHost(host).run(command, request, session); });
}
