#include "runtime/body_passes.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <optional>

#include "base/error.h"
#include "model/edits.h"
#include "model/topology.h"
#include "runtime/evaluate.h"
#include "runtime/exact.h"
#include "runtime/stream.h"
#include "tensor/convert.h"

namespace layerscope {
namespace {

constexpr size_t most_passes = 256;
constexpr size_t most_pass_bytes = size_t{256} << 20;
constexpr int64_t most_iterations_followed = 4096;  // In one sample.
constexpr int64_t first_opset_with_plain_scan = 9;

Tensor entry_along(const Tensor& tensor, int64_t axis, int64_t index) {
  const auto [outer, size, inner] = split_at(tensor.shape(), axis);
  Shape shape = tensor.shape();
  shape.erase(shape.begin() + (axis < 0 ? axis + std::ssize(shape) : axis));
  const size_t run = inner * element_size(tensor.dtype());
  std::string bytes;
  for (int64_t part = 0; part < outer; ++part) bytes += tensor.bytes().substr((part * size + index) * run, run);
  return Tensor::from_bytes(tensor.dtype(), shape, bytes);
}

int64_t single_number(const Tensor& tensor) { return to_int64s(tensor).at(0); }

// Does what the node would, one pass at a time.
class BodyFollower {
 public:
  BodyFollower(const Graph& model, const BodyPlace& place)
      : node_(node_named(model, place.node)), body_(body_at(model, place)), attribute_(place.attribute) {
    if (node_.op == "Scan" && model.opset() < first_opset_with_plain_scan) fail("it is a Scan of opset 8");
    result_.model = body_as_model(model, place);
  }

  std::vector<std::string> taps() const {
    std::vector<std::string> names = node_.inputs;
    for (const ValueInfo& input : result_.model.inputs) {
      if (body_.find_input(input.name) == nullptr) names.push_back(input.name);
    }
    return names;
  }

  void follow(size_t sample, const TensorMap& outside) {
    BodyPass pass{.sample = sample, .inputs = outside};
    if (node_.op == "Loop") return follow_loop(pass, outside);
    if (node_.op == "Scan") return follow_scan(pass, outside);
    if ((single_number(outside.at(node_.input(0))) != 0) == (attribute_ == "then_branch")) keep(pass);
  }

  BodyPasses finish() && {
    for (auto& [turn, pass] : kept_) result_.passes.push_back(std::move(pass));
    std::ranges::sort(result_.passes, {}, [](const BodyPass& pass) { return std::pair(pass.sample, pass.iteration); });
    return std::move(result_);
  }

 private:
  // The body's inputs are the iteration, the condition and the carried values; its outputs begin with the last two.
  void follow_loop(BodyPass& pass, const TensorMap& outside) {
    const auto given = [&](size_t slot, int64_t otherwise) {
      return node_.input(slot).empty() ? otherwise : single_number(outside.at(node_.input(slot)));
    };
    const auto set_number = [&](size_t slot, int64_t number, DType dtype) {
      const ValueInfo& input = body_.inputs.at(slot);
      const Shape shape(input.shape ? input.shape->size() : 0, 1);
      pass.inputs[input.name] = convert(Tensor::from<int64_t>(shape, {number}), dtype);
    };
    for (size_t slot = 2; slot < node_.inputs.size(); ++slot)
      pass.inputs[body_.inputs.at(slot).name] = outside.at(node_.input(slot));
    set_number(1, 1, DType::boolean);
    const int64_t trips = std::min(given(0, most_iterations_followed), most_iterations_followed);
    for (bool goes_on = given(1, 1) != 0; goes_on && std::cmp_less(pass.iteration, trips); ++pass.iteration) {
      set_number(0, static_cast<int64_t>(pass.iteration), DType::i64);
      const std::vector<Tensor> results = run(pass);
      goes_on = single_number(results.at(0)) != 0;
      for (size_t slot = 2; slot < body_.inputs.size(); ++slot)
        pass.inputs[body_.inputs[slot].name] = results.at(slot - 1);
    }
  }

  // The body's inputs are the states and then one entry of each scanned tensor; its outputs begin with the states.
  void follow_scan(BodyPass& pass, const TensorMap& outside) {
    const auto scanned = static_cast<size_t>(node_.get<int64_t>("num_scan_inputs", 0));
    const size_t states = node_.inputs.size() - scanned;
    const auto axes = node_.get("scan_input_axes", std::vector<int64_t>(scanned));
    const auto directions = node_.get("scan_input_directions", std::vector<int64_t>(scanned));
    const int64_t length = split_at(outside.at(node_.input(states)).shape(), axes.at(0)).size;
    for (size_t slot = 0; slot < states; ++slot)
      pass.inputs[body_.inputs.at(slot).name] = outside.at(node_.input(slot));
    for (int64_t step = 0; step < std::min(length, most_iterations_followed); ++step, ++pass.iteration) {
      for (size_t i = 0; i < scanned; ++i) {
        pass.inputs[body_.inputs.at(states + i).name] = entry_along(outside.at(node_.input(states + i)), axes.at(i),
                                                                    directions.at(i) == 0 ? step : length - 1 - step);
      }
      const std::vector<Tensor> results = run(pass);
      for (size_t slot = 0; slot < states; ++slot) pass.inputs[body_.inputs[slot].name] = results.at(slot);
    }
  }

  std::vector<Tensor> run(const BodyPass& pass) {
    keep(pass);
    if (!session_) session_.emplace(fold_small_constants(exact_form(result_.model)));
    const TensorMap values = session_->run(pass.inputs);
    std::vector<Tensor> results;
    for (const ValueInfo& output : result_.model.outputs) results.push_back(values.at(output.name));
    return results;
  }

  void keep(const BodyPass& pass) {
    BodyPass needed{pass.sample, pass.iteration};
    size_t bytes = 1;
    for (ValueInfo& input : result_.model.inputs) {
      const Tensor& value = needed.inputs[input.name] = pass.inputs.at(input.name);
      if (!value.is_numeric()) fail("it reads '{}', which is {}", input.name, value.opaque_kind());
      input = {input.name, value.dtype()};
      bytes += value.bytes().size();
    }
    // Multiples of the golden ratio spread evenly, and never fall into step with a loop's length.
    kept_[result_.seen++ * 0x9E3779B97F4A7C15ULL] = std::move(needed);
    while (kept_.size() > std::clamp<size_t>(most_pass_bytes / bytes, 1, most_passes))
      kept_.erase(std::prev(kept_.end()));
  }

  const Node& node_;
  const Graph& body_;
  std::string attribute_;
  BodyPasses result_;
  std::map<uint64_t, BodyPass> kept_;
  std::optional<Session> session_;
};

}  // namespace

Sample BodyPasses::load(size_t index) const {
  const BodyPass& pass = passes.at(index);
  return {index, fmt::format("pass {} of sample {}", pass.iteration, pass.sample), pass.inputs};
}

BodyPasses follow_into_body(const Graph& model, const BodyPlace& place, const SampleSource& samples, size_t count,
                            const std::vector<StateLink>& state) {
  BodyFollower follower(model, place);
  const SampleStream stream = first_samples(samples, count, state);
  run_stream(Session(exact_form(model), with_state_outputs(follower.taps(), stream)), stream,
             [&](size_t sample, const TensorMap& outside) { follower.follow(sample, outside); });
  return std::move(follower).finish();
}

}  // namespace layerscope
