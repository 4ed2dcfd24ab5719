#include "files/audio.h"

#include <sndfile.h>
#include <soxr.h>

#include <cstring>
#include <memory>
#include <mutex>
#include <numeric>

#include "base/error.h"
#include "files/byte_cursor.h"

namespace layerscope {
namespace {

sf_count_t audio_length(void* user) { return std::ssize(ByteCursor::of(user).bytes); }
sf_count_t audio_tell(void* user) { return ByteCursor::of(user).position; }
sf_count_t audio_seek(sf_count_t offset, int whence, void* user) { return ByteCursor::of(user).seek(offset, whence); }
sf_count_t audio_read(void* into, sf_count_t count, void* user) { return ByteCursor::of(user).read(into, count); }

using SoundFile = std::unique_ptr<SNDFILE, decltype(&sf_close)>;

// libsndfile would read a truncated WAV file as a shorter one.
void check_riff_length(std::string_view bytes, const std::string& origin) {
  constexpr uint32_t unknown_length = 0x7fff0000;  // Programs that write to a pipe declare this much or more.
  constexpr size_t header_bytes = 8;               // Not counted in the length, though some programs do.
  if (!bytes.starts_with("RIFF") || bytes.size() < header_bytes) return;
  uint32_t declared = 0;
  std::memcpy(&declared, bytes.data() + 4, sizeof(declared));
  if (declared < unknown_length && declared > bytes.size()) {
    fail("{}: ends after {} of its {} bytes. Copy the file again", origin, bytes.size(), declared + header_bytes);
  }
}

SoundFile open_sound(ByteCursor& source, SF_INFO& info, const std::string& origin) {
  // libsndfile knows dozens of rarely used formats, which need not see untrusted bytes.
  const auto starts = [&](std::string_view magic) { return source.bytes.starts_with(magic); };
  if (!starts("RIFF") && !starts("RIFX") && !starts("RF64") && !starts("fLaC") && !starts("ID3")) {
    fail("{}: is not a WAV or FLAC file. Convert it to one of them", origin);
  }
  static std::mutex opening;  // The reason for a failure is kept in a global.
  const std::scoped_lock lock(opening);
  SF_VIRTUAL_IO io{audio_length, audio_seek, audio_read, nullptr, audio_tell};
  SoundFile file(sf_open_virtual(&io, SFM_READ, &info, &source), sf_close);
  if (!file) fail("{}: is not a readable WAV or FLAC file: {}", origin, sf_strerror(nullptr));
  return file;
}

}  // namespace

Audio parse_audio(std::string_view bytes, const std::string& origin) {
  check_riff_length(bytes, origin);
  ByteCursor source{bytes};
  SF_INFO info{};
  const SoundFile file = open_sound(source, info, origin);
  // Read by blocks, so that memory follows the data and not the header's claim.
  constexpr sf_count_t block_frames = 4096;
  std::vector<float> block(static_cast<size_t>(block_frames * info.channels));
  Audio audio{.rate = info.samplerate};
  for (sf_count_t got = 0; (got = sf_readf_float(file.get(), block.data(), block_frames)) > 0;) {
    for (auto frame = block.begin(); frame != block.begin() + got * info.channels; frame += info.channels) {
      audio.points.push_back(static_cast<float>(std::accumulate(frame, frame + info.channels, 0.0) / info.channels));
    }
    if (std::ssize(audio.points) > most_audio_points) fail("{}: holds over {} points", origin, most_audio_points);
  }
  if (info.frames != SF_COUNT_MAX && std::ssize(audio.points) < info.frames) {
    fail("{}: ends after {} of its {} points. Copy the file again", origin, audio.points.size(), info.frames);
  }
  if (audio.points.empty()) fail("{}: holds no sound", origin);
  return audio;
}

Audio resample(Audio audio, int64_t rate, const std::string& origin) {
  if (audio.rate == rate) return audio;
  // Real rates lie between 4 kHz and 768 kHz.
  constexpr int64_t most_ratio = 256;
  if (audio.rate > rate * most_ratio || rate > audio.rate * most_ratio ||
      std::ssize(audio.points) * rate / audio.rate > most_audio_points) {
    fail("{}: cannot be resampled from {} Hz to {} Hz", origin, audio.rate, rate);
  }
  const int64_t count = (std::ssize(audio.points) * rate + audio.rate - 1) / audio.rate;
  Audio resampled{std::vector<float>(static_cast<size_t>(count)), rate};
  static std::mutex resampling;  // soxr's shared tables are only guarded in builds with OpenMP.
  const std::scoped_lock lock(resampling);
  const soxr_error_t error = soxr_oneshot(static_cast<double>(audio.rate), static_cast<double>(rate), 1,
                                          audio.points.data(), audio.points.size(), nullptr, resampled.points.data(),
                                          resampled.points.size(), nullptr, nullptr, nullptr, nullptr);
  if (error != nullptr) fail("{}: cannot be resampled from {} Hz to {} Hz: {}", origin, audio.rate, rate, error);
  return resampled;
}

}  // namespace layerscope
