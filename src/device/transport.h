#pragma once

#include <chrono>
#include <memory>
#include <string>
#include <vector>

#include "device/process.h"

namespace layerscope {

// The way to one device. Only DeviceFolder calls it, so that quoting and exit statuses are handled in one place.
class Transport {
 public:
  virtual ~Transport() = default;
  // In the form that `connect_device` takes.
  virtual std::string name() const = 0;
  // The local command that makes the device's shell run `text`. Its exit status need not be the text's.
  virtual std::vector<std::string> shell_command(const std::string& text) const = 0;
  // Both copy a file or a folder to a destination that does not exist yet.
  virtual ProcessResult push(const Path& local, const std::string& remote, std::chrono::seconds timeout) = 0;
  virtual ProcessResult pull(const std::string& remote, const Path& local, std::chrono::seconds timeout) = 0;
  // Folders in which to work, best first.
  virtual std::vector<std::string> scratch_folders() const { return {"/data/local/tmp", "/data", "/tmp"}; }
};

// From "local", "adb[:SERIAL]" or "ssh:[USER@]HOST[:PORT]". Fails unless exactly that device answers.
std::shared_ptr<Transport> connect_device(const std::string& address);

// `destination` is "[USER@]HOST[:PORT]", with an IPv6 address in brackets if a port follows.
std::shared_ptr<Transport> connect_ssh(const std::string& destination);

// Takes the one attached device that has any of `serials`, or the only one if none is given. With `as_root`, asks
// its adb daemon to restart as root.
std::shared_ptr<Transport> connect_adb(const std::vector<std::string>& serials, bool as_root = false);

}  // namespace layerscope
