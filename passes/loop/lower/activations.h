// A product's first operand, converted once to the words that a dot product takes. Fusion moves the
// conversion into the nest that produces the operand wherever no scale has to be found first.
#pragma once

#include "passes/loop/lower/lowering.h"
#include "passes/loop/weights/calibration.h"

namespace ingot::loop {

/// The values of a node, and the dimension that products sum over.
struct Activations {
  const Node* node = nullptr;
  size_t depthDim = 0;
  /// This many leading dimensions count rows or images, none of which may affect another.
  size_t rowDims = 0;
};

/// In bf16 pairs, with the depth innermost.
Staged stageFloats(Lowering& lowering, const Activations& input);

/// As levels of `format`, with the depth innermost. The weights' format says which sums are needed.
Staged stageLevels(Lowering& lowering, const Activations& input, const Format& format, const Format& weights,
                   const InputPlan& plan, std::optional<BufferId> smoothing);

/// Without samples, the gains of the RMS norm that gives `node` tell its outlier channels. Empty if there is
/// none.
std::vector<float> smoothingFromGains(const Lowering& lowering, const Node& node);

/// The nodes for `Lowering::shortcuts`.
std::set<const Node*> findShortcuts(const Graph& graph);

/// If the operand is a shortcut, its sums read it from `staged` too, so that it is never stored in f32.
void shareWithShortcut(Lowering& lowering, const Activations& input, const Staged& staged,
                       std::optional<BufferId> smoothing = std::nullopt);

/// An f32's magnitude as an integer. Those keep their order, and NaN is the largest.
Expr orderedMagnitude(const Expr& value);
/// The step with which the largest such magnitude is `levels`.
Expr stepFor(const Expr& largest, double levels);
Expr levelOf(const Expr& value, const Expr& step, DType dtype);

/// The word of 16-bit values from `first` on along a depth of `extent`, with zeros past its end.
Expr pairWord(const std::function<Expr(const Sym& position)>& element, const Sym& first, const Sym& extent);
/// The same of values that it rounds to bf16.
Expr bf16Word(const std::function<Expr(const Sym& position)>& element, const Sym& first, const Sym& extent);

/// The fixed scale of a value that the graph itself dequantizes from 8 bits.
std::optional<InputPlan> planInGraph(const Node& node);

}  // namespace ingot::loop
