#pragma once

#include <string>

#include "base/io.h"
#include "base/progress.h"

namespace layerscope {

// True for "SCHEME://...", whether or not the scheme can be fetched.
bool is_url(const std::string& location);
// Without a URL's password and query, which may grant access: the form for messages and results.
std::string public_form(const std::string& location);
// The last part of a path or a URL.
std::string file_name_of(const std::string& location);

// A path as it is, or a URL's content under its own name in `downloads`. http and https are fetched directly; s3 goes
// through the user's `aws`, and gs and gcs through `gcloud`.
Path fetch_file(const std::string& location, const Path& downloads, Progress& progress);
// Likewise for a folder, which http cannot give.
Path fetch_folder(const std::string& location, const Path& downloads, Progress& progress);

}  // namespace layerscope
