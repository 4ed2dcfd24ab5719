#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "runtime/session.h"
#include "tensor/sample.h"

namespace layerscope {

// Some of a source's samples, in the order in which they run.
struct SampleStream {
  std::shared_ptr<const SampleSource> source;
  std::vector<size_t> indices;
  std::vector<StateLink> state;
};

// The first `count` samples, or all if there are fewer.
SampleStream first_samples(std::shared_ptr<const SampleSource> source, size_t count, std::vector<StateLink> state);
// The same of a source that outlives the stream.
SampleStream first_samples(const SampleSource& source, size_t count, std::vector<StateLink> state);

// Runs a stream's samples one after the other, and feeds recurrent state back. The session must tap the linked outputs.
class StreamRunner {
 public:
  StreamRunner(const Session& session, const SampleStream& stream) : session_(session), stream_(stream) {}
  TensorMap next();

 private:
  const Session& session_;
  const SampleStream& stream_;
  size_t position_ = 0;
  TensorMap carried_;
};

// Runs the stream and calls `visit` with each sample's position and tensors, one call at a time and in order.
// Without recurrent state, the samples run in parallel.
void run_stream(const Session& session, const SampleStream& stream,
                const std::function<void(size_t, const TensorMap&)>& visit);

// `taps`, and the outputs that the stream feeds back.
std::vector<std::string> with_state_outputs(std::vector<std::string> taps, const SampleStream& stream);

}  // namespace layerscope
