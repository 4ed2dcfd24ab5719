#pragma once

#include <chrono>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "device/transport.h"

namespace layerscope {

struct DeviceOptions {
  std::string parent;                              // Where to make the folder; empty for the transport's choice.
  std::map<std::string, std::string> environment;  // For the programs that `run` starts.
  std::chrono::seconds timeout{600};               // For each command and each copy.
};

// A fresh private folder on a device, in which all work happens. Destruction stops a program that still runs there,
// and removes the folder and nothing else. Names are relative to it. Failures throw Error(device).
class DeviceFolder {
 public:
  DeviceFolder(std::shared_ptr<Transport> transport, DeviceOptions options);
  DeviceFolder(const DeviceFolder&) = delete;
  DeviceFolder& operator=(const DeviceFolder&) = delete;
  ~DeviceFolder();

  std::string device() const { return transport_->name(); }
  const std::string& path() const { return path_; }

  // Returns the program's true exit status, or a time-out. Throws if the connection is lost.
  ProcessResult run(const std::vector<std::string>& argv);
  void push(const Path& local, const std::string& name);
  void pull(const std::string& name, const Path& local);
  void make_folders(const std::vector<std::string>& names);
  void remove(const std::string& name);
  // Empty if the device does not say.
  std::optional<uint64_t> free_bytes();

 private:
  void create_in(const std::vector<std::string>& parents);
  std::string path_of(const std::string& name) const;
  ProcessResult run_inside(const std::string& text);
  ProcessResult run_shell(const std::string& text, bool cancellable) const;

  std::shared_ptr<Transport> transport_;
  DeviceOptions options_;
  std::string path_;
};

// True for a relative name that cannot lead out of the folder in which it is used.
bool stays_inside(std::string_view name);

}  // namespace layerscope
