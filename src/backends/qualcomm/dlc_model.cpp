#include "backends/qualcomm/dlc_model.h"

#include <algorithm>

#include "backends/qualcomm/sdk_tools.h"
#include "base/hash.h"
#include "device/fetch.h"

namespace layerscope::qualcomm {

DlcModel::DlcModel(const std::string& location, const std::vector<MetadataFile>& metadata, Progress& progress)
    : file_(fetch_file(location, downloads_.path(), progress)) {
  info_ = {.name = file_name_of(location),
           .kind = "qualcomm",
           .path = public_form(location),
           .sha256 = sha256({MappedFile(file_).bytes()})};
  const bool is_described =
      std::ranges::any_of(metadata, [](const MetadataFile& each) { return each.kind <= FileKind::dlc_info; });
  network_ = load_network(metadata, is_described ? Network{} : describe_dlc(file_));
}

bool is_dlc(const std::string& location) {
  if (is_url(location)) return extension_of(file_name_of(location)) == ".dlc";
  std::error_code ignored;
  if (!std::filesystem::is_regular_file(location, ignored)) return false;
  if (extension_of(location) == ".dlc") return true;
  // A ZIP archive whose metadata member is named in the directory at its end.
  constexpr size_t searched_bytes = 4096;
  const MappedFile file(location);
  const std::string_view bytes = file.bytes();
  const std::string_view tail = bytes.substr(bytes.size() - std::min(bytes.size(), searched_bytes));
  return bytes.starts_with("PK") && tail.find("dlc.metadata") != std::string_view::npos;
}

}  // namespace layerscope::qualcomm
