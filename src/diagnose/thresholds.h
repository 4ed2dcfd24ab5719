#pragma once

// Every figure at which the diagnosis decides one way or the other. Errors are energies, or shares of a signal's
// energy, so a factor of 2 is 3 dB and a factor of 4 is one bit.

#include <cstddef>

namespace layerscope::diagnosis::threshold {

// Shares of the signal.
inline constexpr double float_noise = 1e-10;      // What summing in another order can do.
inline constexpr double worth_explaining = 1e-8;  // At the outputs.
inline constexpr double approximation = 1e-5;     // Approximate kernels and float16 sums stay under this.
inline constexpr double negligible = 1e-4;        // 1% of the amplitude. Honest errors under it are not listed.
inline constexpr double gross = 1e-2;             // Usable quantization stays under it, in a layer and at the outputs.
inline constexpr double task_harm = 1e-3;         // Of a task's stand-in: boxes or scores that move by 3%.
inline constexpr double total_loss = 1;           // What NaN counts as, and the most that clipping lets an error be.
inline constexpr double unrelated = 0.75;         // No usable rounding leaves a layer a squared correlation under this.

// One error against another.
inline constexpr double clearly = 2;       // Other samples or other kernels change an error by less.
inline constexpr double dominant = 3;      // So one part makes a quarter of the whole.
inline constexpr double one_bit = 4;       // Also the most that rounding up or down freely adds to the nearest code's.
inline constexpr double two_bits = 16;     // More than differences between honest quantizers.
inline constexpr double four_bits = 256;   // More than any weights that a quantizer would offer.
inline constexpr double explains = 10;     // An account of an error must shrink it this much.
inline constexpr double minor_part = 20;   // A smaller part of the outputs' error is not worth a finding.
inline constexpr double stray_part = 50;   // A few codes that went astray make less of a layer's error.
inline constexpr double fit_floor = 1000;  // Fits are no finer than this part of what they fit.
inline constexpr double dead_slice = 30;   // How much worse than its whole tensor a slice must be.
inline constexpr double simpler_wins = 0.8;  // A later, less simple account must leave less than this of the earlier's.
inline constexpr double right_rounding =
    0.6;                              // Only the right way to round weights leaves less than this of the error.
inline constexpr double most = 0.75;  // Of the channels, or of an error, for one pattern to stand for all.

// Gains of a change that was tried, in decibels.
inline constexpr double worthwhile_db = 0.5;  // Other samples change the figure by as much.
inline constexpr double main_cause_db = 1.5;  // Nearly a third of the error.
inline constexpr double whole_error_db = 30;  // What is left then is only the limit of float arithmetic.

// Weights.
inline constexpr double nearest_code =
    1.03;  // Ties and float32 take their error this far above that of the nearest codes.
inline constexpr double still_related = 0.25;  // Training moves them by less than this share.
inline constexpr double many_layers = 0.25;    // A change in this share of the layers is a method, not an accident.

// Ranges, as shares of a width.
inline constexpr double tails_seen = 0.8;      // Samples that span less do not show where to clip.
inline constexpr double outliers = 0.9;        // A best range under this much of the whole one clips outliers.
inline constexpr double wide_range = 0.4;      // Of the encoding's, as a sign bit wastes only half.
inline constexpr double input_small = 0.125;   // Three bits lost: other samples of the same kind would not do that...
inline constexpr double input_clipped = 0.55;  // ...nor lose nearly half of their range.
inline constexpr double cut_off = 0.05;        // Values that reach this far beyond a range are clipped, not just noisy.
inline constexpr double wrap_slack = 1.0 / 64;  // For the error of weights that are not known.
inline constexpr double many_starved = 0.25;    // Of the channels.

// In logits.
inline constexpr float mask_depth = 10;  // Softmax gives an entry this far below another 1/22,000 of its weight.

// In steps of an encoding.
inline constexpr double grid_tolerance = 0.03;  // 16-bit codes in float32 are good to 0.01.
inline constexpr double just_over = 1.01;       // One, with room for float32's rounding.
inline constexpr double coarser_grid = 1.9;     // A wrong scale is at least twice the right one.
inline constexpr double starved_channel = 2;
inline constexpr double few_levels = 4;      // Fewer prove no grid.
inline constexpr double telling_steps = 10;  // Beyond this, steps say less than the SQNR does.

// How many values it takes to believe something.
inline constexpr size_t values_for_a_line = 3;     // A line passes through any two points...
inline constexpr size_t values_for_a_fit = 32;     // ...and close to any few.
inline constexpr size_t values_for_a_guess = 128;  // One of a dozen guesses fits fewer by chance.
inline constexpr size_t values_for_a_channel = 16;
inline constexpr size_t levels_for_a_grid = 7;  // Any few numbers lie on some grid.

// How much is examined and listed.
inline constexpr size_t always_explained = 5;
inline constexpr size_t most_explained = 8;
inline constexpr size_t most_honest_findings = 5;
inline constexpr size_t most_impact_rounds = 4;
inline constexpr size_t most_bisection_runs = 32;
inline constexpr size_t most_replayed_nodes = 600;  // In the search for one site's cause.

}  // namespace layerscope::diagnosis::threshold
