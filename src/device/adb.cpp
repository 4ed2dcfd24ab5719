#include <fmt/format.h>

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "device/transport.h"

namespace layerscope {
namespace {

constexpr std::chrono::seconds adb_answer_time{60};

struct AdbDevice {
  std::string serial;
  std::string state;  // "device" when it is ready.
};

std::vector<AdbDevice> attached_devices() {
  const ProcessResult listing = run_process({.argv = {"adb", "devices"}, .timeout = adb_answer_time});
  require_success(listing, "adb devices");
  std::vector<AdbDevice> devices;
  for (const std::string_view line : split_lines(listing.out)) {
    const size_t tab = line.find('\t');
    if (tab == std::string_view::npos) continue;
    devices.push_back({std::string(line.substr(0, tab)), std::string(trim(line.substr(tab + 1)))});
  }
  return devices;
}

std::string choose_serial(const std::vector<std::string>& wanted) {
  std::vector<std::string> attached;
  std::vector<AdbDevice> matches;
  for (const AdbDevice& device : attached_devices()) {
    attached.push_back(device.serial);
    if (wanted.empty() || std::ranges::find(wanted, device.serial) != wanted.end()) matches.push_back(device);
  }
  if (attached.empty()) fail_device("adb finds no device; check the cable, and that `adb devices` lists it");
  if (matches.empty()) fail_device("adb has no device {}; it has {}", list_some(wanted), list_some(attached));
  if (matches.size() > 1 && wanted.empty()) fail("adb has several devices: {}; name one", list_some(attached));
  if (matches.size() > 1) fail("more than one adb device answers to {}; unplug the others", list_some(wanted));
  const AdbDevice& device = matches.front();
  if (device.state != "device") {
    fail_device("adb device '{}' is not ready ({}); reconnect it, and allow debugging from this computer",
                device.serial, device.state);
  }
  return device.serial;
}

class AdbTransport : public Transport {
 public:
  explicit AdbTransport(std::string serial) : serial_(std::move(serial)) {}

  std::string name() const override { return "adb:" + serial_; }
  std::vector<std::string> shell_command(const std::string& text) const override {
    return {"adb", "-s", serial_, "shell", text};
  }
  ProcessResult push(const Path& local, const std::string& remote, std::chrono::seconds timeout) override {
    return run_process({.argv = {"adb", "-s", serial_, "push", local.string(), remote}, .timeout = timeout});
  }
  ProcessResult pull(const std::string& remote, const Path& local, std::chrono::seconds timeout) override {
    return run_process({.argv = {"adb", "-s", serial_, "pull", remote, local.string()}, .timeout = timeout});
  }

  // A production build refuses, and the shell user's rights may well be enough.
  void ask_for_root() const {
    const ProcessResult answer = run_process({.argv = {"adb", "-s", serial_, "root"}, .timeout = adb_answer_time});
    if (answer.out.find("restarting") == std::string::npos) return;
    require_success(run_process({.argv = {"adb", "-s", serial_, "wait-for-device"}, .timeout = adb_answer_time}),
                    fmt::format("waiting for {} after `adb root`", name()));
  }

 private:
  std::string serial_;
};

}  // namespace

std::shared_ptr<Transport> connect_adb(const std::vector<std::string>& serials, bool as_root) {
  auto transport = std::make_shared<AdbTransport>(choose_serial(serials));
  if (as_root) transport->ask_for_root();
  return transport;
}

}  // namespace layerscope
