#include "base/mapping.h"

#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <exception>
#include <list>
#include <mutex>
#include <utility>

#include "base/error.h"

namespace layerscope {
namespace {

struct Mapping {
  char* start = nullptr;
  size_t length = 0;
  std::string path;
  struct stat opened{};
  bool has_changed = false;

  // A file that was replaced or removed lives on unchanged behind the mapping.
  bool look_for_change() {
    struct stat now{};
    if (stat(path.c_str(), &now) == 0 && now.st_ino == opened.st_ino && now.st_dev == opened.st_dev) {
      has_changed |= now.st_size != opened.st_size || now.st_mtim.tv_sec != opened.st_mtim.tv_sec ||
                     now.st_mtim.tv_nsec != opened.st_mtim.tv_nsec;
    }
    return has_changed;
  }
};

struct Mappings {
  std::mutex mutex;  // No mapped byte is read under it, so the handler of a fault may take it.
  std::list<Mapping> open;
  std::string unreported;  // A file that had changed when its mapping ended.
  struct sigaction earlier_handler{};
};

std::atomic<bool> may_have_changed{false};

// Never destroyed, as tensors may outlive static objects.
Mappings& mappings() {
  static auto* const all = new Mappings;
  return *all;
}

bool replace_by_zeros(const char* address) {
  const std::scoped_lock lock(mappings().mutex);
  for (Mapping& mapping : mappings().open) {
    if (address < mapping.start || address >= mapping.start + mapping.length) continue;
    may_have_changed = mapping.has_changed = true;
    return mmap(mapping.start, mapping.length, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) != MAP_FAILED;
  }
  return false;
}

void on_bus_error(int number, siginfo_t* info, void* /*context*/) {
  if (info->si_code == BUS_ADRERR && replace_by_zeros(static_cast<const char*>(info->si_addr))) return;
  sigaction(number, &mappings().earlier_handler, nullptr);
  raise(number);
}

void catch_bus_errors() {
  struct sigaction action{};
  action.sa_sigaction = on_bus_error;
  action.sa_flags = SA_SIGINFO;
  sigaction(SIGBUS, &action, &mappings().earlier_handler);
}

void unmap(std::list<Mapping>::iterator mapping) {
  const std::scoped_lock lock(mappings().mutex);
  // While an error is on its way, the command is ending anyway.
  if (std::uncaught_exceptions() == 0 && mapping->look_for_change()) {
    mappings().unreported = mapping->path;
    may_have_changed = true;
  }
  munmap(mapping->start, mapping->length);
  mappings().open.erase(mapping);
}

}  // namespace

std::shared_ptr<const void> map_file(int descriptor, uint64_t offset, size_t length, const std::string& path,
                                     Paging paging) {
  static std::once_flag installed;
  std::call_once(installed, catch_bus_errors);
  const size_t lead = offset % static_cast<size_t>(sysconf(_SC_PAGESIZE));
  Mapping mapping{.length = lead + length, .path = path};
  if (fstat(descriptor, &mapping.opened) != 0) return nullptr;
  const int flags = MAP_PRIVATE | (paging == Paging::at_once ? MAP_POPULATE : 0);
  mapping.start = static_cast<char*>(
      mmap(nullptr, mapping.length, PROT_READ, flags, descriptor, static_cast<off_t>(offset - lead)));
  if (mapping.start == MAP_FAILED) return nullptr;
  std::unique_lock lock(mappings().mutex);
  const auto entry = mappings().open.insert(mappings().open.end(), std::move(mapping));
  lock.unlock();
  return {entry->start + lead, [entry](const void*) { unmap(entry); }};
}

void release_pages(std::string_view bytes) {
  const std::scoped_lock lock(mappings().mutex);
  const auto holds_them = [&](const Mapping& mapping) {
    return bytes.data() >= mapping.start && bytes.data() + bytes.size() <= mapping.start + mapping.length;
  };
  if (bytes.empty() || std::ranges::none_of(mappings().open, holds_them)) return;
  const size_t lead = reinterpret_cast<uintptr_t>(bytes.data()) % static_cast<size_t>(sysconf(_SC_PAGESIZE));
  madvise(const_cast<char*>(bytes.data()) - lead, lead + bytes.size(), MADV_DONTNEED);
}

void throw_if_file_changed() {
  if (may_have_changed) require_unchanged_files();
}

void require_unchanged_files() {
  const std::scoped_lock lock(mappings().mutex);
  std::string path = std::exchange(mappings().unreported, {});
  for (Mapping& mapping : mappings().open) {
    if (mapping.look_for_change()) path = mapping.path;
  }
  may_have_changed = !path.empty();
  if (!path.empty()) fail("{}: it changed while it was being read; run the command again once it is saved", path);
}

}  // namespace layerscope
