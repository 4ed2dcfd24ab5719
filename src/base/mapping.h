#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

// Another program may save a file again while it is mapped. Where that shortens it, reading would end the process with
// SIGBUS. Here it gives zeros instead, and the checks below fail before anything is made of them.
namespace layerscope {

enum class Paging : uint8_t { on_demand, at_once };

// A read-only view of part of an open file, or null with errno set.
std::shared_ptr<const void> map_file(int descriptor, uint64_t offset, size_t length, const std::string& path,
                                     Paging paging);

// If these bytes lie in a mapped file, takes them out of memory until they are read again.
void release_pages(std::string_view bytes);

// Fails if a file is known to have changed under its mapping. It is as quick as reading a flag.
void throw_if_file_changed();
// The same, after looking at every file that is mapped now.
void require_unchanged_files();

}  // namespace layerscope
