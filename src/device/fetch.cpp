#include "device/fetch.h"

#include <curl/curl.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <cstdlib>
#include <fstream>
#include <memory>

#include "base/error.h"
#include "base/text.h"
#include "device/process.h"

namespace layerscope {
namespace {

constexpr std::string_view scheme_end = "://";
constexpr std::chrono::hours bucket_copy_time{2};

std::string scheme_of(const std::string& location) {
  const size_t end = location.find(scheme_end);
  const std::string scheme = end == std::string::npos ? "" : to_lower(location.substr(0, end));
  return std::ranges::all_of(scheme, [](unsigned char c) { return std::isalnum(c) != 0; }) ? scheme : "";
}

bool is_web(const std::string& location) { return scheme_of(location) == "http" || scheme_of(location) == "https"; }

std::string without_escapes(const std::string& text) {
  int size = 0;
  const std::unique_ptr<char, decltype(&curl_free)> plain(
      curl_easy_unescape(nullptr, text.c_str(), static_cast<int>(text.size()), &size), curl_free);
  return plain ? std::string(plain.get()) : text;
}

// The library's built-in path is that of the machine which built it.
std::optional<std::string> trusted_certificates() {
  for (const char* variable : {"CURL_CA_BUNDLE", "SSL_CERT_FILE"}) {
    if (const char* path = std::getenv(variable)) return path;
  }
  for (const char* path : {"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt"}) {
    if (std::filesystem::exists(path)) return path;
  }
  return std::nullopt;
}

size_t store_download(char* data, size_t size, size_t count, void* stream) {
  auto& file = *static_cast<std::ofstream*>(stream);
  return file.write(data, static_cast<std::streamsize>(size * count)) ? size * count : 0;
}

int stop_if_cancelled(void* /*user*/, curl_off_t /*total*/, curl_off_t /*done*/, curl_off_t /*upload_total*/,
                      curl_off_t /*uploaded*/) {
  return cancel_requested() ? 1 : 0;
}

void download(const std::string& url, const Path& destination) {
  constexpr long patience_seconds = 60;
  const std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> handle(curl_easy_init(), curl_easy_cleanup);
  std::ofstream file(destination, std::ios::binary);
  std::array<char, CURL_ERROR_SIZE> detail{};
  CURL* curl = handle.get();
  curl_easy_setopt(curl, CURLOPT_URL, replace_all(url, " ", "%20").c_str());
  curl_easy_setopt(curl, CURLOPT_FOLLOWLOCATION, 1L);
  curl_easy_setopt(curl, CURLOPT_REDIR_PROTOCOLS_STR, scheme_of(url) == "https" ? "https" : "http,https");
  curl_easy_setopt(curl, CURLOPT_FAILONERROR, 1L);
  curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(curl, CURLOPT_USERAGENT, "layerscope");
  curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, patience_seconds);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, patience_seconds);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
  curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, detail.data());
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, store_download);
  curl_easy_setopt(curl, CURLOPT_WRITEDATA, &file);
  curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, stop_if_cancelled);
  curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
  if (const auto certificates = trusted_certificates()) curl_easy_setopt(curl, CURLOPT_CAINFO, certificates->c_str());
  const CURLcode code = curl_easy_perform(curl);
  throw_if_cancelled();
  if (!file.flush()) fail("cannot write {}; is the disk full?", destination.string());
  if (code != CURLE_OK) {
    fail_device("cannot download {}: {}", public_form(url), detail[0] != 0 ? detail.data() : curl_easy_strerror(code));
  }
}

void copy_from_bucket(const std::string& url, const Path& destination, bool is_folder) {
  const std::string scheme = scheme_of(url);
  const std::string object = url.substr(scheme.size());
  std::vector<std::string> argv;
  if (scheme == "s3") {
    argv = {"aws", "s3", is_folder ? "sync" : "cp", "s3" + object, destination.string()};
  } else if (scheme == "gs" || scheme == "gcs") {
    argv = {"gcloud", "storage", is_folder ? "rsync" : "cp", "gs" + object, destination.string()};
  } else {
    fail("cannot fetch {}: expected a path or a URL that starts with {}s3:// or gs://", public_form(url),
         is_folder ? "" : "http://, https://, ");
  }
  if (is_folder) make_folder(destination);
  require_success(run_process({.argv = argv, .timeout = bucket_copy_time}), argv.front() + " copying " + url);
}

Path fetch(const std::string& location, const Path& downloads, bool is_folder, Progress& progress) {
  if (!is_url(location)) return location;
  make_folder(downloads);
  const Path destination = std::filesystem::absolute(downloads) / file_name_of(location);
  progress.message("Downloading " + public_form(location));
  if (is_web(location) && !is_folder) {
    download(location, destination);
  } else {
    copy_from_bucket(location, destination, is_folder);
  }
  return destination;
}

}  // namespace

bool is_url(const std::string& location) { return !scheme_of(location).empty(); }

std::string public_form(const std::string& location) {
  if (!is_web(location)) return location;
  std::string url = location.substr(0, location.find_first_of("?#"));
  const size_t host = url.find(scheme_end) + scheme_end.size();
  const size_t at = url.rfind('@', url.find('/', host));
  if (at != std::string::npos) url.erase(host, at + 1 - host);
  return url;
}

std::string file_name_of(const std::string& location) {
  std::string path = is_web(location) ? without_escapes(public_form(location)) : location;
  while (path.ends_with('/')) path.pop_back();
  const std::string name = path.substr(path.rfind('/') + 1);
  return name.empty() || name == "." || name == ".." ? "download" : name;
}

Path fetch_file(const std::string& location, const Path& downloads, Progress& progress) {
  return fetch(location, downloads, false, progress);
}

Path fetch_folder(const std::string& location, const Path& downloads, Progress& progress) {
  return fetch(location, downloads, true, progress);
}

}  // namespace layerscope
