#include "samples/samples.h"

#include <fmt/format.h>

#include <fstream>

#include "base/error.h"
#include "base/progress.h"
#include "formats/onnx/onnx_file.h"
#include "samples/media.h"
#include "samples/source.h"

namespace layerscope {
namespace {

std::shared_ptr<const SampleContext> make_context(const Graph& model, const SampleOptions& options) {
  if (options.limit && *options.limit < 1) fail("--limit {}: expected 1 or more", *options.limit);
  if (options.random && *options.random < 1) fail("--random {}: expected 1 or more", *options.random);
  check_image_options(options.image);
  check_audio_options(options.audio);
  auto context = std::make_shared<SampleContext>();
  context->specs = input_specs(model, options);
  context->options = options;
  return context;
}

// Only a lone array has its dynamic batch split, as with a lone file.
FeedItem array_item(size_t index, bool is_alone, std::function<TensorMap()> read, const SampleContext& context) {
  const std::string name = is_alone ? "sample" : fmt::format("sample {}", index);
  return {name, [name, is_alone, read = std::move(read), &context] {
            return clip_of_arrays(read(), is_alone, name, context);
          }};
}

// Returns what reads the arrays back.
std::function<TensorMap()> spool_arrays(const TensorMap& arrays, size_t index,
                                        const std::shared_ptr<const TempFolder>& folder) {
  std::vector<Path> paths;
  for (const auto& [name, array] : arrays) {
    paths.push_back(folder->path() / fmt::format("{}_{}.pb", index, paths.size()));
    std::ofstream file(paths.back(), std::ios::binary);
    file << serialize_tensor_pb(name, array) << std::flush;
    if (!file) fail("{}: cannot be written. Free some space, or set TMPDIR to another folder", paths.back().string());
  }
  return [paths, folder] {
    TensorMap read;
    for (const Path& path : paths) {
      NamedTensor named = parse_tensor_pb(MappedFile(path).bytes(), path.string());
      read[named.name] = std::move(named.tensor);
    }
    return read;
  };
}

}  // namespace

std::shared_ptr<const SampleSource> open_samples(const Graph& model, const SampleOptions& options) {
  return std::make_shared<JoinedSource>(make_context(model, options), std::vector<FeedItem>{});
}

std::shared_ptr<const SampleSource> samples_from_arrays(const Graph& model, const SampleOptions& options,
                                                        std::vector<TensorMap> arrays) {
  if (arrays.empty()) fail("the list of samples is empty");
  const auto context = make_context(model, options);
  std::vector<FeedItem> items;
  items.reserve(arrays.size());
  for (TensorMap& held : arrays) {
    items.push_back(array_item(items.size(), arrays.size() == 1, [held = std::move(held)] { return held; }, *context));
  }
  return std::make_shared<JoinedSource>(context, std::move(items));
}

std::shared_ptr<const SampleSource> spool_samples(const Graph& model, const SampleOptions& options,
                                                  const std::function<std::optional<TensorMap>()>& next) {
  const auto context = make_context(model, options);
  const auto folder = std::make_shared<const TempFolder>();
  std::vector<FeedItem> items;
  for (int64_t count = 0; !options.limit || count < *options.limit;) {
    throw_if_cancelled();
    const std::optional<TensorMap> arrays = next();
    if (!arrays) break;
    const size_t index = items.size();
    count += static_cast<int64_t>(clip_of_arrays(*arrays, false, fmt::format("sample {}", index), *context).count);
    items.push_back(array_item(index, false, spool_arrays(*arrays, index, folder), *context));
  }
  if (items.empty()) fail("the stream of samples is empty. A generator can be read only once");
  return std::make_shared<JoinedSource>(context, std::move(items));
}

}  // namespace layerscope
