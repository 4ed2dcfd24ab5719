#include "fix/structure/channel_group.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "fix/branches.h"
#include "fix/structure/weight_rows.h"
#include "model/channels.h"
#include "tensor/convert.h"

namespace layerscope {
namespace {

// One before the rounding, and one for each of two other readers.
constexpr size_t most_added_steps = 3;

Tensor factor_values(const ChannelGroup::Factor& factor, const std::vector<double>& gains) {
  Shape shape(factor.trailing_axes + 1, 1);
  shape[0] = std::ssize(gains);
  std::vector<float> values;
  for (const double gain : gains) values.push_back(static_cast<float>(std::pow(gain, factor.power)));
  return Tensor::from(shape, values);
}

void scale_constant(const ChannelGroup::Factor& factor, const std::vector<double>& gains, Surgery& surgery) {
  Tensor values = surgery.constant(factor.input)->clone();
  const AxisSplit split = split_at(values.shape(), -1 - factor.trailing_axes);
  const std::span<float> elements = values.mutable_values<float>();
  const Tensor factors = factor_values(factor, gains);
  for (size_t i = 0; i < elements.size(); ++i) elements[i] *= factors.values<float>()[i / split.inner % split.size];
  surgery.set_constant(factor.input, values);
}

}  // namespace

// Spreads a gain from one tensor in both directions, until constants take it in and out.
class GroupFinder::Flood {
 public:
  Flood(const GroupFinder& finder, NewSteps steps) : finder_(finder), may_add_(steps == NewSteps::allowed) {}

  // With `added_before`, the encoder reads its input through a new multiplication.
  std::optional<ChannelGroup> from(const Node& encoder, int64_t axis, bool added_before) && {
    const std::string& start = encoder.outputs[0];
    group_.channels = shape(start).at(axis);
    reach(start, axis);
    if (added_before) {
      group_.added.push_back({{encoder.name, 0}, trailing(start)});
      done_.insert({&encoder, true});
      if (!take_site(encoder, axis)) return std::nullopt;
    }
    for (size_t next = 0; next < waiting_.size(); ++next) {
      if (!visit(std::string(waiting_[next]))) return std::nullopt;
    }
    // A product of two of them would get the gain twice.
    const auto squares = [&](const Node* node) {
      return axes_.contains(node->input(0)) && axes_.contains(node->input(1));
    };
    if (std::ranges::any_of(gated_, squares) || group_.added.size() > most_added_steps) return std::nullopt;
    return std::move(group_);
  }

 private:
  Shape shape(const std::string& tensor) const { return finder_.model_.shape_of(tensor); }
  int64_t trailing(const std::string& tensor) const { return std::ssize(shape(tensor)) - 1 - axes_.at(tensor); }
  const Tensor* constant(const Node& node, size_t slot) const { return finder_.surgery_.constant({node.name, slot}); }
  bool is_fixed(const std::string& tensor) const { return finder_.topology_.is_constant(tensor); }

  bool reach(const std::string& tensor, int64_t axis) {
    const Shape sizes = shape(tensor);
    if (axis < 0 || axis >= std::ssize(sizes) || sizes[axis] != group_.channels) return false;
    const auto [entry, is_new] = axes_.emplace(tensor, axis);
    if (is_new) waiting_.push_back(tensor);
    return entry->second == axis;
  }

  bool visit(const std::string& tensor) {
    const Node* maker = finder_.topology_.producer(tensor);
    if (maker == nullptr || finder_.pinned_.contains(tensor) || !cross(*maker, tensor, true)) return false;
    for (const Node* reader : finder_.topology_.consumers(tensor)) {
      if (is(reader, trait::reads_shape)) continue;
      // With steps to add, the gain is taken out as soon as it can be.
      const bool goes_on = !may_add_ || converts(reader) || is(reader, trait::rearranges | trait::product) ||
                           axes_.contains(reader->outputs[0]);
      if (goes_on && cross(*reader, tensor, false)) continue;
      if (!may_add_ || !bodies_of(*reader).empty() || converts(reader)) return false;
      for (size_t slot = 0; slot < reader->inputs.size(); ++slot) {
        if (reader->inputs[slot] == tensor) group_.added.push_back({{reader->name, slot}, trailing(tensor), -1, true});
      }
    }
    return true;
  }

  // `tensor` is the node's result if `is_made`, or else one of its inputs.
  bool cross(const Node& node, const std::string& tensor, bool is_made) {
    if (!done_.insert({&node, is_made}).second) return true;
    if (is(node, trait::plain_product)) return take_product(node, tensor, is_made);
    if (is(node, trait::scales_channels | trait::normalizes)) return take_norm(node, tensor, is_made);
    if (is(node, trait::adds | trait::multiplies | trait::divides)) return cross_arithmetic(node, tensor, is_made);
    if (node.outputs.size() != 1 || (!is_made && node.input(0) != tensor)) return false;
    if (is(node, trait::encodes | trait::decodes) && !take_site(node, axes_.at(tensor))) return false;
    const std::string& other = is_made ? node.input(0) : node.outputs[0];
    return reach(other, axis_across(node, tensor, other, is_made));
  }

  // Negative if the node does not pass a channel's gain on.
  int64_t axis_across(const Node& node, const std::string& tensor, const std::string& other, bool is_made) const {
    const int64_t axis = axes_.at(tensor);
    if (is(node, trait::transposes)) {
      const auto order = node.get<Permutation>("perm", {});
      return order.empty() ? std::ssize(shape(tensor)) - 1 - axis : (is_made ? order : inverse(order)).at(axis);
    }
    if (is(node, trait::reshapes)) {
      const Shape sizes = shape(other);
      for (int64_t at = 0; at < std::ssize(sizes); ++at) {
        if (sizes[at] == group_.channels && split_at(sizes, at).inner == split_at(shape(tensor), axis).inner) return at;
      }
      return -1;
    }
    const bool keeps_channels = converts(&node) || is(node, trait::passes | trait::homogeneous | trait::averages) ||
                                (is(node, trait::pads) && only_moves_data(node, finder_.model_.folded));
    const bool mixes = is(node, trait::pools) && axis != 1;
    return keeps_channels && !mixes && shape(other).size() == shape(tensor).size() ? axis : -1;
  }

  bool take_site(const Node& conversion, int64_t axis) {
    const std::optional<size_t> index = finder_.sites_.of(&conversion);
    if (!index) return false;
    const Site& site = finder_.model_.sites[*index];
    const ActivationSite& activation = site.activation.value();
    const auto moves_with_gain = [](double bound) { return bound == 0 || std::isinf(bound); };
    for (const Rounding& rounding : activation.roundings) {
      const Bounds bounds = rounding.implied_bounds.value_or(Bounds());
      if (!moves_with_gain(bounds.low) || !moves_with_gain(bounds.high)) return false;
    }
    const Bounds bounds = activation.bounds.value_or(Bounds());
    if (!moves_with_gain(bounds.low) || !moves_with_gain(bounds.high) || activation.read_back) return false;
    if (site.encoding.is_affine() && !has_plain_codes(site)) return false;
    if (conversion.name == activation.roundings.front().encoder) group_.sites[*index] = axis;
    return true;
  }

  bool take_product(const Node& node, const std::string& tensor, bool is_made) {
    const Tensor* weights = constant(node, 1);
    const bool fits = is(node, trait::convolves) ? axes_.at(tensor) == 1 : trailing(tensor) == 0;
    if (!fits || weights == nullptr || !WeightRows::of(node, weights->shape()) || (!is_made && node.input(0) != tensor))
      return false;
    (is_made ? group_.makers : group_.readers).push_back(&node);
    return !is_made || node.input(2).empty() || take_constant(node, 2, {});
  }

  bool take_norm(const Node& node, const std::string& tensor, bool is_made) {
    if (is(node, trait::normalizes) ? !is_made || trailing(tensor) != 0 : axes_.at(tensor) != 1) return false;
    if (is_made) return take_constant(node, 1, {}) && (node.input(2).empty() || take_constant(node, 2, {}));
    return take_constant(node, 1, {.power = -1, .undoes = true}) && take_constant(node, 3, {});
  }

  bool has_channels(const Tensor* values, int64_t trailing_axes) const {
    const int64_t axis = values != nullptr ? std::ssize(values->shape()) - 1 - trailing_axes : -1;
    return axis >= 0 && values->shape()[axis] == group_.channels;
  }

  bool take_constant(const Node& node, size_t slot, ChannelGroup::Factor factor) {
    if (!has_channels(constant(node, slot), factor.trailing_axes)) return false;
    factor.input = {node.name, slot};
    group_.constants.push_back(factor);
    return true;
  }

  bool cross_arithmetic(const Node& node, const std::string& tensor, bool is_made) {
    const bool divides = is(node, trait::divides);
    if (node.inputs.size() != 2 || (divides && !is_fixed(node.input(1)))) return false;
    const int64_t behind = trailing(tensor);
    const auto join = [&](const std::string& other) { return reach(other, std::ssize(shape(other)) - 1 - behind); };
    const size_t fixed_slot = is_fixed(node.input(0)) ? 0 : 1;
    const bool has_constant = is_fixed(node.input(fixed_slot));
    if (has_constant && !is(node, trait::adds) && has_channels(constant(node, fixed_slot), behind))
      return take_constant(node, fixed_slot, {{}, behind, is_made != divides ? 1 : -1, !is_made});
    done_.insert({&node, !is_made});
    if (has_constant) {
      return (!is(node, trait::adds) || take_constant(node, fixed_slot, {.trailing_axes = behind})) &&
             join(node.input(1 - fixed_slot)) && join(node.outputs[0]);
    }
    if (may_add_) return false;
    if (is(node, trait::adds)) return join(node.input(0)) && join(node.input(1)) && join(node.outputs[0]);
    gated_.push_back(&node);
    const bool second_is_larger = element_count(shape(node.input(1))) > element_count(shape(node.input(0)));
    return join(is_made ? node.input(second_is_larger ? 1 : 0) : node.outputs[0]);
  }

  const GroupFinder& finder_;
  bool may_add_;
  ChannelGroup group_;
  std::unordered_map<std::string, int64_t> axes_;
  std::vector<std::string> waiting_;
  std::set<std::pair<const Node*, bool>> done_;
  std::vector<const Node*> gated_;
};

GroupFinder::GroupFinder(const EditableModel& model, const Surgery& surgery)
    : model_(model),
      surgery_(surgery),
      topology_(model.folded),
      sites_(model),
      axes_(channel_axes(model.folded, *model.values)),
      pinned_(read_by_other_branches(model.graph)) {
  for (const ValueInfo& output : model.folded.outputs) pinned_.insert(output.name);
}

std::optional<ChannelGroup> GroupFinder::find(size_t index, NewSteps steps) const {
  const Site& site = model_.sites[index];
  const std::string& codes = site.activation.value().roundings.front().codes;
  if (!axes_.contains(codes)) return std::nullopt;
  // What a matrix product reads has its channels last, whatever came before.
  const bool feeds_matrices = std::ranges::any_of(site.products, [&](size_t product) {
    const std::optional<size_t> weights = model_.products[product].weights;
    return weights && model_.sites[*weights].weight &&
           is(model_.sites[*weights].weight->reader, trait::multiplies_matrices);
  });
  const bool is_moved =
      site.activation->roundings.size() > 1 || site.activation->readers.size() > site.products.size() + 1;
  const int64_t axis = feeds_matrices && !is_moved ? std::ssize(model_.shape_of(codes)) - 1 : axes_.at(codes);
  const Node& encoder = *topology_.producer(codes);
  if (model_.shape_of(codes).at(axis) < 2) return std::nullopt;
  std::optional<ChannelGroup> group = Flood(*this, steps).from(encoder, axis, false);
  return group || steps == NewSteps::none ? group : Flood(*this, steps).from(encoder, axis, true);
}

void apply_gains(const ChannelGroup& group, const std::vector<double>& gains, Surgery& surgery) {
  std::vector<double> inverses;
  for (const double gain : gains) inverses.push_back(1 / gain);
  for (const Node* node : group.makers)
    surgery.set_constant({node->name, 1}, scale_output_channels(*node, *surgery.constant({node->name, 1}), gains));
  for (const Node* node : group.readers)
    surgery.set_constant({node->name, 1}, scale_input_channels(*node, *surgery.constant({node->name, 1}), inverses));
  for (const ChannelGroup::Factor& factor : group.constants) scale_constant(factor, gains, surgery);
  for (const ChannelGroup::Factor& factor : group.added)
    surgery.add_multiplication(factor.input, factor_values(factor, gains));
}

}  // namespace layerscope
