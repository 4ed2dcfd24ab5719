#include "fix/cost.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "model/view.h"

namespace layerscope {

Precisions precisions_of(const EditableModel& model, const Edits& edits) {
  Precisions precisions;
  for (size_t site = 0; site < model.sites.size(); ++site) precisions.push_back(precision_at(model, edits, site));
  return precisions;
}

// A product begins a layer, and so does a node that reads only rounded tensors. Others join the layer before them.
class CostModel::Finder {
 public:
  explicit Finder(const EditableModel& model) : model_(model), view_(model.folded, *model.values), sites_(model) {
    for (const Product& product : model.products) products_[product.target_node] = &product;
    for (const Node& node : model.folded.nodes) {
      if (!view_.is_static(node)) add(node);
    }
  }

  std::vector<Layer> layers;
  std::vector<std::string> heads;

 private:
  Operand operand(const std::string& tensor) const {
    const auto site = rounded_.find(tensor);
    return {site != rounded_.end() ? std::optional(site->second) : std::nullopt, Precision::float32,
            static_cast<double>(view_.elements(tensor))};
  }

  void add(const Node& node) {
    const std::string& first = node.input(0);
    const std::optional<size_t> site = sites_.of(&node);
    if (site && made_by_.contains(first))
      layers[made_by_.at(first)].outputs.push_back({site, {}, operand(first).elements});
    if (site || converts(&node) || only_moves_data(node, model_.folded)) {
      for (const std::string& output : node.outputs) {
        if (site || rounded_.contains(first)) {
          rounded_[output] = site ? *site : rounded_.at(first);
        } else if (made_by_.contains(first)) {
          made_by_[output] = made_by_.at(first);
        }
      }
      return;
    }
    const std::vector<std::string> inputs = view_.data_inputs(node);
    const auto before =
        std::ranges::find_if(inputs, [&](const std::string& input) { return made_by_.contains(input); });
    const bool begins = products_.contains(node.name) || before == inputs.end();
    const size_t index = begins ? begin_layer(node) : made_by_.at(*before);
    Layer& layer = layers[index];
    layer.is_one_kernel &= begins || is(node, trait::clamps);
    for (const std::string& input : inputs) {
      if (!products_.contains(node.name) && !made_by_.contains(input)) layer.inputs.push_back(operand(input));
    }
    for (const std::string& output : node.outputs) made_by_[output] = index;
    layer.cost.output_elements = view_.elements(node.outputs[0]);
  }

  size_t begin_layer(const Node& node) {
    Layer& layer = layers.emplace_back(Layer{.op = node.op});
    heads.push_back(node.name);
    if (products_.contains(node.name)) {
      const Product& product = *products_.at(node.name);
      layer.cost = product.cost;
      layer.inputs = {{product.input, product.fixed_input, operand(node.input(0)).elements}};
      layer.weights = {product.weights, product.fixed_weights,
                       static_cast<double>(element_count(model_.shape_of(node.input(1))))};
    } else if (const std::optional<size_t> table = sites_.of(NodeInput{node.name, 0})) {
      layer.inputs = {{table, {}, operand(node.outputs[0]).elements}};
    }
    return layers.size() - 1;
  }

  const EditableModel& model_;
  ModelView view_;
  SiteIndex sites_;
  std::unordered_map<std::string, const Product*> products_;
  std::unordered_map<std::string, size_t> rounded_;  // The site of each tensor that is,
  std::unordered_map<std::string, size_t> made_by_;  // and the layer of each that is not.
};

CostModel::CostModel(const EditableModel& model, DeviceProfile profile, const std::map<std::string, double>& known_us)
    : profile_(std::move(profile)), layers_of_site_(model.sites.size()) {
  Finder finder(model);
  layers_ = std::move(finder.layers);
  const Precisions now = precisions_of(model, {});
  const std::map<size_t, Precision> unchanged;
  for (size_t index = 0; index < layers_.size(); ++index) {
    Layer& layer = layers_[index];
    std::vector<Operand> operands = layer.inputs;
    operands.insert(operands.end(), layer.outputs.begin(), layer.outputs.end());
    operands.push_back(layer.weights.value_or(Operand()));
    for (const Operand& operand : operands) {
      if (operand.site) layers_of_site_[*operand.site].push_back(index);
    }
    macs_ += static_cast<double>(layer.cost.macs);
    const auto known = known_us.find(model.in_reference(finder.heads[index]));
    const double estimate = time_us(layer, lookup(now, unchanged));
    if (known != known_us.end() && estimate > 0) layer.correction = known->second / estimate;
  }
  start_us_ = total_us(model, {});
}

CostModel::PrecisionOf CostModel::lookup(const Precisions& now, const std::map<size_t, Precision>& changes) {
  return [&now, &changes](const Operand& operand) {
    if (!operand.site) return operand.fixed;
    return changes.contains(*operand.site) ? changes.at(*operand.site) : now[*operand.site];
  };
}

Precision CostModel::kernel_precision(const Layer& layer, const PrecisionOf& precision) const {
  Precision widest = layer.weights ? std::max(precision(*layer.weights), Precision::int8) : Precision::int8;
  for (const Operand& input : layer.inputs) widest = std::max(widest, precision(input));
  if (profile_.accelerator) {
    const auto limits = profile_.operators.find(layer.op);
    const bool fits = limits == profile_.operators.end() || bit_width(widest) <= limits->second.max_bits.value_or(32);
    return fits && profile_.allows(widest) ? widest : Precision::float32;
  }
  // A runtime's integer kernels are for 8 bits throughout. Only those of matrices can give a float result.
  const bool gives_codes =
      layer.is_one_kernel && !layer.outputs.empty() &&
      std::ranges::all_of(layer.outputs, [&](const Operand& output) { return precision(output) <= Precision::int8; });
  const bool has_kernel = profile_.cpu.macs_per_cycle.int8 && (gives_codes || is(layer.op, trait::multiplies_matrices));
  return widest == Precision::int8 && has_kernel ? widest : Precision::float32;
}

// Between float and `held`, on the CPU.
double CostModel::pass_us(double elements, Precision held) const {
  const Work work{.input_bytes = elements * bit_width(held) / 8,
                  .output_bytes = elements * sizeof(float),
                  .precision = Precision::float32,
                  .on_cpu = true};
  return roofline(profile_, work).time_us.value_or(0);
}

double CostModel::time_us(const Layer& layer, const PrecisionOf& precision) const {
  const Precision kernel = kernel_precision(layer, precision);
  const bool in_float = kernel == Precision::float32;
  Work work{.macs = static_cast<double>(layer.cost.macs),
            .precision = kernel,
            .on_cpu = in_float && !(profile_.accelerator && profile_.accelerator->macs_per_cycle.fp32),
            .geometry = layer.cost.geometry};
  double conversions = 0;
  const auto bytes_of = [&](const Operand& operand) {
    const Precision held = precision(operand);
    if ((held == Precision::float32) == in_float) return operand.elements * bit_width(held) / 8;
    conversions += pass_us(operand.elements, std::min(held, kernel));
    return operand.elements * bit_width(kernel) / 8;
  };
  for (const Operand& input : layer.inputs) work.input_bytes += bytes_of(input);
  for (const Operand& output : layer.outputs) work.output_bytes += bytes_of(output);
  if (layer.outputs.empty())
    work.output_bytes = static_cast<double>(layer.cost.output_elements) * bit_width(kernel) / 8;
  if (layer.weights) work.weight_bytes = bytes_of(*layer.weights);
  double time = roofline(profile_, work).time_us.value_or(0);
  // Each operand's width counts as a factor, so a mixed product lies halfway between the two pure ones.
  const bool is_mixed =
      layer.weights && !in_float && std::min(precision(*layer.weights), precision(layer.inputs[0])) <= Precision::int8;
  if (is_mixed && kernel != Precision::int8 && !knows_wide_layers()) {
    work.precision = Precision::int8;
    time = std::sqrt(time * roofline(profile_, work).time_us.value_or(0));
  }
  return layer.correction * (time + conversions);
}

double CostModel::total_us(const EditableModel& model, const Edits& edits) const {
  const Precisions now = precisions_of(model, edits);
  const std::map<size_t, Precision> unchanged;
  double total = 0;
  for (const Layer& layer : layers_) total += time_us(layer, lookup(now, unchanged));
  for (const int64_t elements : model.added_steps) {
    const auto bytes = static_cast<double>(elements * (profile_.accelerator ? 1 : sizeof(float)));
    total += roofline(profile_, {.input_bytes = bytes, .output_bytes = bytes}).time_us.value_or(0);
  }
  return total;
}

double CostModel::cost(const EditableModel& model, const Edits& edits) const {
  return start_us_ > 0 ? 100 * (total_us(model, edits) / start_us_) : 100;
}

std::vector<size_t> CostModel::layers_at(const std::map<size_t, Precision>& changes) const {
  std::set<size_t> layers;
  for (const auto& [site, precision] : changes)
    layers.insert(layers_of_site_[site].begin(), layers_of_site_[site].end());
  return {layers.begin(), layers.end()};
}

double CostModel::added_cost(const Precisions& now, const std::map<size_t, Precision>& changes) const {
  const std::map<size_t, Precision> unchanged;
  double added = 0;
  for (const size_t index : layers_at(changes))
    added += time_us(layers_[index], lookup(now, changes)) - time_us(layers_[index], lookup(now, unchanged));
  return start_us_ > 0 ? 100 * added / start_us_ : 0;
}

bool CostModel::has_narrow_macs(const Layer& layer, const PrecisionOf& precision) {
  return layer.weights && std::max(precision(*layer.weights), precision(layer.inputs[0])) <= Precision::int8;
}

Figure CostModel::int8_mac_share(const Precisions& now) const {
  const std::map<size_t, Precision> unchanged;
  double narrow = 0;
  for (const Layer& layer : layers_)
    narrow += has_narrow_macs(layer, lookup(now, unchanged)) ? static_cast<double>(layer.cost.macs) : 0;
  return macs_ > 0 ? Figure(narrow / macs_) : std::nullopt;
}

double CostModel::lost_mac_share(const Precisions& now, const std::map<size_t, Precision>& changes) const {
  const std::map<size_t, Precision> unchanged;
  double lost = 0;
  for (const size_t index : layers_at(changes)) {
    const Layer& layer = layers_[index];
    const int before = has_narrow_macs(layer, lookup(now, unchanged)) ? 1 : 0;
    lost += static_cast<double>(layer.cost.macs) * (before - (has_narrow_macs(layer, lookup(now, changes)) ? 1 : 0));
  }
  return macs_ > 0 ? lost / macs_ : 0;
}

}  // namespace layerscope
