#pragma once

#include <functional>
#include <vector>

#include "model/view.h"

namespace layerscope {

// The nodes that an accelerator runs as one layer with `head`, in graph order, `head` among them. Nothing is rounded
// between them. It takes only nodes that `is_free` accepts, and knows these patterns:
// - a product with weights, then BatchNorm and per-channel Mul or Add;
// - a function of one tensor that is spelled out in several nodes, such as SiLU, GELU or LayerNorm;
// - any computing layer, then Relu or Clip.
std::vector<const Node*> fuse_from(const Node& head, const ModelView& model,
                                   const std::function<bool(const Node&)>& is_free);

// True if `node` scales or shifts each channel of `tensor`, the result of `head`, by constants.
bool is_channel_affine(const Node& node, const std::string& tensor, const Node& head, const ModelView& model);

}  // namespace layerscope
