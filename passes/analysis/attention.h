// Recognizing attention that is written as two products and a softmax, in ATen calls or in primitives.
#pragma once

#include "passes/analysis/matcher.h"

namespace ingot {

struct WrittenAttention {
  /// What happens to the scores between the first product and the softmax.
  struct Step {
    /// Mul or Div by a number, Add, Sub, or Where, which takes `operand` in place of some scores.
    ScalarOp op = ScalarOp::Mul;
    const Node* node = nullptr;
    Arg operand;
    /// Where's condition, under the name that says what it means. The other is None.
    Arg kept;
    Arg hidden;
  };

  const Node* result = nullptr;
  const Node* products = nullptr;
  Arg query;
  Arg transposedKey;
  Arg value;
  /// The sizes of the softmax.
  Shape sizes;
  /// In execution order.
  std::vector<Step> steps;
  /// Whether a row whose scores are all -inf gives zeros, and not NaN.
  bool safe = false;
};

/// The second product.
const Graph& attentionPattern();
/// Takes a match of that pattern. Nothing if something else uses the scores or the weights.
std::optional<WrittenAttention> findAttention(Matcher& matcher, const Match& product);

}  // namespace ingot
