#include <fmt/format.h>

#include <algorithm>
#include <cctype>

#include "base/error.h"
#include "base/text.h"
#include "device/transport.h"

namespace layerscope {
namespace {

using namespace std::chrono_literals;

bool is_made_of(std::string_view text, std::string_view punctuation) {
  return std::ranges::all_of(text, [&](unsigned char c) {
    return std::isalnum(c) != 0 || punctuation.find(static_cast<char>(c)) != std::string_view::npos;
  });
}

struct SshAddress {
  std::string user;  // Empty, or with its "@".
  std::string host;
  std::optional<int64_t> port;
};

SshAddress parse_ssh_address(const std::string& destination) {
  constexpr int64_t highest_port = 65535;
  const size_t at = destination.rfind('@');
  SshAddress address;
  if (at != std::string::npos) address.user = destination.substr(0, at + 1);
  address.host = destination.substr(address.user.size());
  std::string& host = address.host;
  if (host.find("]:") != std::string::npos || std::ranges::count(host, ':') == 1) {
    address.port = parse_int(host.substr(host.rfind(':') + 1)).value_or(0);
    host.erase(host.rfind(':'));
  }
  if (host.starts_with('[') && host.ends_with(']')) host = host.substr(1, host.size() - 2);
  const bool valid_port = !address.port || (*address.port > 0 && *address.port <= highest_port);
  if (host.empty() || host.starts_with('-') || destination.starts_with('-') || at == 0 || !valid_port ||
      !is_made_of(host, "._-:%") || !is_made_of(address.user, "._-@")) {
    fail("'{}' is not an ssh destination; expected [USER@]HOST[:PORT], such as root@oak4.local", destination);
  }
  return address;
}

class SshTransport : public Transport {
 public:
  explicit SshTransport(const std::string& destination)
      : destination_(destination), address_(parse_ssh_address(destination)) {
    // Host keys and identities are left to the user's configuration. A dead link is noticed in half a minute.
    options_ = {"-oBatchMode=yes", "-oConnectTimeout=20", "-oServerAliveInterval=10", "-oServerAliveCountMax=3"};
    if (address_.port) options_.push_back(fmt::format("-oPort={}", *address_.port));
    // One connection carries every command. A socket's path has 107 bytes at most, and ssh adds 17 to it.
    constexpr size_t longest_socket = 90;
    const std::string path = socket().string();
    if (path.size() <= longest_socket && is_made_of(path, "/._-")) {
      options_.insert(options_.end(), {"-oControlMaster=auto", "-oControlPersist=120", "-oControlPath=" + path});
    }
  }
  SshTransport(const SshTransport&) = delete;
  SshTransport& operator=(const SshTransport&) = delete;
  ~SshTransport() override {
    try {
      if (!std::filesystem::exists(socket())) return;
      run_process({.argv = command("ssh", {"-Oexit", "--", login()}), .timeout = 5s, .cancellable = false});
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): an idle connection closes by itself.
    }
  }

  std::string name() const override { return "ssh:" + destination_; }
  std::vector<std::string> shell_command(const std::string& text) const override {
    return command("ssh", {"-T", "--", login(), text});
  }
  ProcessResult push(const Path& local, const std::string& remote, std::chrono::seconds timeout) override {
    return copy(local.string(), remote_file(remote), timeout);
  }
  ProcessResult pull(const std::string& remote, const Path& local, std::chrono::seconds timeout) override {
    return copy(remote_file(remote), local.string(), timeout);
  }

  void check_login() const {
    ProcessResult answer = run_process({.argv = shell_command("true"), .timeout = 60s});
    if (answer.err.find("Host key verification failed") != std::string::npos) {
      answer.err += "\nLog in once with ssh itself, to check the device's key and accept it.";
    } else if (answer.err.find("Permission denied") != std::string::npos) {
      answer.err += "\nlayerscope asks for no passwords: install your key with ssh-copy-id, or load it with ssh-add.";
    }
    require_success(answer, "connecting to " + name());
  }

 private:
  Path socket() const { return sockets_.path() / "ssh"; }
  std::string login() const { return address_.user + address_.host; }

  std::vector<std::string> command(const std::string& program, const std::vector<std::string>& arguments) const {
    std::vector<std::string> words = {program};
    words.insert(words.end(), options_.begin(), options_.end());
    words.insert(words.end(), arguments.begin(), arguments.end());
    return words;
  }

  // One of scp's two protocols passes the path through a shell and the other does not, so no quoting suits both.
  std::string remote_file(const std::string& path) const {
    if (!is_made_of(path, "/._-+")) {
      fail("scp cannot safely name '{}'; choose a device folder with only letters, digits and ._-+ in its name", path);
    }
    const bool is_ipv6 = address_.host.find(':') != std::string::npos;
    return fmt::format("{}{}:{}", address_.user, is_ipv6 ? "[" + address_.host + "]" : address_.host, path);
  }

  // Small boards often have no SFTP server. scp then just reports a closed connection, and needs its older protocol.
  ProcessResult copy(const std::string& from, const std::string& to, std::chrono::seconds timeout) {
    const auto attempt = [&](bool sftp) {
      ProcessResult result =
          run_process({.argv = command("scp", {sftp ? "-r" : "-rO", "--", from, to}), .timeout = timeout});
      if (result.ok()) has_sftp_ = sftp;
      return result;
    };
    ProcessResult result = attempt(has_sftp_.value_or(true));
    if (has_sftp_ || to_lower(result.err).find("connection closed") == std::string::npos) return result;
    return attempt(false);
  }

  std::string destination_;
  SshAddress address_;
  TempFolder sockets_;
  std::vector<std::string> options_;
  std::optional<bool> has_sftp_;  // Known after the first copy that works.
};

}  // namespace

std::shared_ptr<Transport> connect_ssh(const std::string& destination) {
  auto transport = std::make_shared<SshTransport>(destination);
  transport->check_login();
  return transport;
}

}  // namespace layerscope
