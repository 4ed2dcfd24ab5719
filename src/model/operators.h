#pragma once

// What operators mean. Other layers ask here, and keep no lists of their own.

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "model/graph.h"

namespace layerscope {

// A set of the traits below. An operator "is" a set if it has any of them.
using Traits = uint64_t;

namespace trait {
// Each element of the result is one of the first input's.
inline constexpr Traits passes = 1ULL << 0;    // All of them, as they are.
inline constexpr Traits reshapes = 1ULL << 1;  // All of them, in the same order.
inline constexpr Traits transposes = 1ULL << 2;
inline constexpr Traits picks = 1ULL << 3;
inline constexpr Traits reads_part = 1ULL << 4;  // It leaves the rest of its input untouched.
inline constexpr Traits looks_up = 1ULL << 5;    // Rows of a table, by index.
// These can bring in other values too.
inline constexpr Traits joins = 1ULL << 6;
inline constexpr Traits pads = 1ULL << 7;
inline constexpr Traits resamples = 1ULL << 8;  // Its constants are sizes, not weights.
inline constexpr Traits pools = 1ULL << 9;
inline constexpr Traits averages = 1ULL << 10;  // Along whole axes.

inline constexpr Traits pointwise = 1ULL << 11;  // Each result depends only on the inputs at its own position.
inline constexpr Traits activation = 1ULL << 12;
inline constexpr Traits clamps = 1ULL << 13;
inline constexpr Traits cheap_activation = 1ULL << 14;  // Accelerators apply it as they write a layer's result.
inline constexpr Traits adds = 1ULL << 15;
inline constexpr Traits multiplies = 1ULL << 16;
inline constexpr Traits arithmetic = 1ULL << 17;  // A sum, difference or product, with both operands stored as data.
inline constexpr Traits scales_channels = 1ULL << 18;  // By stored statistics.

inline constexpr Traits convolves = 1ULL << 19;
inline constexpr Traits multiplies_matrices = 1ULL << 20;
inline constexpr Traits plain_product = 1ULL << 21;  // One of ONNX's own, in float, with weights in its second input.
inline constexpr Traits takes_bias = 1ULL << 22;     // As its third input.
inline constexpr Traits takes_residual = 1ULL << 23;
inline constexpr Traits recurrent = 1ULL << 24;
inline constexpr Traits channels_first = 1ULL << 25;
inline constexpr Traits channels_last = 1ULL << 26;

inline constexpr Traits encodes = 1ULL << 27;
inline constexpr Traits decodes = 1ULL << 28;
inline constexpr Traits casts = 1ULL << 29;
inline constexpr Traits encodes_dynamically = 1ULL << 30;  // With a scale that it finds for each sample.
inline constexpr Traits sums_integers = 1ULL << 31;        // Its sums become real only at a later Cast and Mul.
inline constexpr Traits holds_codes = 1ULL << 32;          // It computes from quantized operands.
inline constexpr Traits rounds_to_whole = 1ULL << 33;

inline constexpr Traits reads_shape = 1ULL << 34;
inline constexpr Traits random = 1ULL << 35;
inline constexpr Traits selects = 1ULL << 36;  // The size of its result depends on the values.
inline constexpr Traits ranks = 1ULL << 37;    // It gives the indices of extreme values.

inline constexpr Traits homogeneous = 1ULL << 38;  // A positive gain on a channel comes out as the same gain.
inline constexpr Traits normalizes = 1ULL << 39;   // By the data's own statistics, and then by a gain and an offset.
inline constexpr Traits softmax = 1ULL << 40;
inline constexpr Traits chooses = 1ULL << 41;  // Between two operands, by a condition.
inline constexpr Traits spreads = 1ULL << 42;  // A transposed convolution.
inline constexpr Traits divides = 1ULL << 43;

inline constexpr Traits view = passes | reshapes;  // It costs nothing.
inline constexpr Traits rearranges = view | transposes;
inline constexpr Traits product = convolves | multiplies_matrices;
}  // namespace trait

bool is(std::string_view op, Traits any);
inline bool is(const Node& node, Traits any) { return is(node.op, any); }
inline bool is(const Node* node, Traits any) { return node != nullptr && is(node->op, any); }

// Finds a tensor's value if it is fixed, or gives null.
using Constants = std::function<const Tensor*(const std::string&)>;
// The graph's initializers. It must outlive the result.
Constants constants_of(const Graph& graph);

// The operator under the name that it shares with its equivalents: Gemm is "MatMul", and Div by a constant is "Mul".
std::string kind_of(const Node& node, bool second_input_is_constant);
// True if every output element is an element of the first input, or zero. Such a node keeps its input's encoding.
bool only_moves_data(const Node& node, const Graph& graph);
// True for a node that runs on codes as it would on real values, given one encoding for all its operands.
bool moves_codes(const Node& node);
// True for a node that gives other values on every run, or that has one in its bodies.
bool is_random(const Node& node, const Graph& graph);
bool casts_to(const Node& node, DType dtype);
bool squares(const Node& node);
// The axis of the values that a node with trait::ranks chooses among.
int64_t ranked_axis(const Node& node);
// The inputs that an accelerator stores as data. Others, such as Clip's bounds, become parameters of its kernel.
std::vector<size_t> stored_operands(const Node& node);

struct Bounds {
  double low = 0;
  double high = 0;
};
// What a Relu or Clip lets through; empty for any other node, or none. An end that is not fixed is infinite.
std::optional<Bounds> clamp_bounds(const Node* node, const Constants& constants);
// The same, and for a function such as Sigmoid or Softmax, all that it can give.
std::optional<Bounds> result_bounds(const Node* node, const Constants& constants);
// Like `clamp_bounds`, and for a function that levels off, such as Sigmoid, the inputs beyond which its result hardly
// changes.
std::optional<Bounds> telling_bounds(const Node* node, const Constants& constants);

}  // namespace layerscope
