#include "device/transport.h"

#include "base/error.h"

namespace layerscope {
namespace {

class LocalTransport : public Transport {
 public:
  std::string name() const override { return "local"; }
  std::vector<std::string> shell_command(const std::string& text) const override { return {"/bin/sh", "-c", text}; }
  ProcessResult push(const Path& local, const std::string& remote, std::chrono::seconds /*timeout*/) override {
    return copy(local, remote);
  }
  ProcessResult pull(const std::string& remote, const Path& local, std::chrono::seconds /*timeout*/) override {
    return copy(remote, local);
  }
  std::vector<std::string> scratch_folders() const override {
    return {std::filesystem::absolute(std::filesystem::temp_directory_path()).string()};
  }

 private:
  static ProcessResult copy(const Path& from, const Path& to) {
    std::error_code error;
    std::filesystem::copy(from, to, std::filesystem::copy_options::recursive, error);
    return error ? ProcessResult{.status = 1, .err = error.message()} : ProcessResult{};
  }
};

}  // namespace

std::shared_ptr<Transport> connect_device(const std::string& address) {
  const size_t colon = address.find(':');
  const std::string kind = address.substr(0, colon);
  const std::string rest = colon == std::string::npos ? "" : address.substr(colon + 1);
  if (address == "local") return std::make_shared<LocalTransport>();
  if (address == "adb") return connect_adb({});
  if (kind == "adb" && !rest.empty()) return connect_adb({rest});
  if (kind == "ssh" && !rest.empty()) return connect_ssh(rest);
  fail("'{}' is not a device; expected adb, adb:SERIAL, ssh:[USER@]HOST[:PORT] or local", address);
}

}  // namespace layerscope
