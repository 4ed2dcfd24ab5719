#include <fmt/ranges.h>

#include <algorithm>

#include "model/edits.h"
#include "model/variants.h"
#include "tensor/convert.h"

namespace layerscope {
namespace {

constexpr auto border = Variant::Kind::border;
constexpr int64_t first_opset_with_pad_inputs = 11;

// Takes a window's padding out into a Pad before it.
void pad_before(Graph& graph, Node& node, const std::string& mode, double value) {
  const auto own = node.get<Shape>("pads", {});
  const auto middle = own.begin() + std::ssize(own) / 2;
  Shape pads{0, 0};
  pads.insert(pads.end(), own.begin(), middle);
  pads.insert(pads.end(), {0, 0});
  pads.insert(pads.end(), middle, own.end());
  NameMaker names(graph);
  const std::string padded = names.fresh("padded");
  Node pad{padded, "Pad", {node.input(0)}, {padded}, {{"mode", mode}}};
  set_input(graph, names, pad, 1, "pads", Tensor::from({std::ssize(pads)}, pads));
  set_input(graph, names, pad, 2, "value", Tensor::from<float>({}, {static_cast<float>(value)}));
  node.inputs[0] = padded;
  node.attributes.erase("pads");
  graph.nodes.push_back(pad);
}

void add_window_variants(const Node& node, std::vector<Variant>& variants) {
  const auto pads = node.get<Shape>("pads", {});
  if (std::ranges::count(pads, 0) == std::ssize(pads)) return;
  const auto move_pads = [&](const Shape& moved, const std::string& more, const std::function<void(Node&)>& also) {
    variants.push_back({border, fmt::format("runs the {} with pads = {}{}", node.op, moved, more),
                        fmt::format("{}", pads), [=](Graph&, Node& edited, double) {
                          edited.attributes["pads"] = moved;
                          also(edited);
                        }});
  };
  const size_t axes = pads.size() / 2;
  // Frameworks differ in which end gets the odd row, and the window's place follows.
  for (const int64_t shift : {-1, 1}) {
    Shape moved = pads;
    for (size_t axis = 0; axis < axes; ++axis) {
      const int64_t by = std::clamp(shift, -pads[axis], pads[axis + axes]);
      moved[axis] += by;
      moved[axis + axes] -= by;
    }
    if (moved != pads) move_pads(moved, "", [](Node&) {});
  }
  if (const auto dilations = node.get<Shape>("dilations", {});
      std::ranges::count(dilations, 1) < std::ssize(dilations)) {
    Shape narrow = pads;
    for (size_t i = 0; i < narrow.size(); ++i) narrow[i] /= dilations[i % axes];
    move_pads(narrow, " and no dilation", [](Node& edited) { edited.attributes.erase("dilations"); });
  }
  if (node.op == "ConvTranspose") return;
  const std::string asked = is(node, trait::convolves) ? "zeros" : "padding that does not count";
  const auto fill = [&](const std::string& mode, const std::string& with, std::vector<double> starts) {
    variants.push_back({border, fmt::format("pads the border of the {}'s input with{}", node.op, with), asked,
                        [mode](Graph& graph, Node& edited, double value) { pad_before(graph, edited, mode, value); },
                        std::move(starts), first_opset_with_pad_inputs});
  };
  if (is(node, trait::picks)) fill("constant", " zeros", {});
  fill("edge", " copies of its edge", {});
  fill("reflect", " its mirror image", {});
  fill("constant", "", {0});
}

// Passes the indices through a step with one whole number.
Variant index_variant(std::string does, Step step, int64_t operand) {
  constexpr int64_t first_opset_with_integer_max = 12;
  return {border,
          std::move(does),
          "",
          [=](Graph& graph, Node& edited, double) {
            NameMaker names(graph);
            const std::string indices = edited.input(1);
            const std::string wide = names.fresh("wide");
            const std::string constant = names.fresh("operand");
            const std::string changed = edited.inputs[1] = names.fresh("indices");
            graph.constants[constant] = Tensor::from<int64_t>({}, {operand});
            graph.nodes.push_back({wide, "Cast", {indices}, {wide}, {{"to", static_cast<int64_t>(DType::i64)}}});
            append_step(graph, step, wide, constant, changed);
          },
          {},
          first_opset_with_integer_max};
}

}  // namespace

std::vector<Variant> border_variants(const Node& node, const NodeContext& /*context*/) {
  std::vector<Variant> variants;
  if (is(node, trait::convolves | trait::pools)) add_window_variants(node, variants);
  if (node.op.starts_with("Gather")) {
    variants.push_back(index_variant(
        fmt::format("takes the {}'s negative indices as 0, and does not count them from the end", node.op),
        Step::at_least, 0));
    variants.push_back(index_variant(fmt::format("counts the {}'s indices from 1", node.op), Step::add, -1));
    for (const int64_t most : {127, 255, 32767}) {
      variants.push_back(
          index_variant(fmt::format("stops the {}'s indices at {}, as a narrow integer type does", node.op, most),
                        Step::at_most, most));
    }
  }
  return variants;
}

}  // namespace layerscope
