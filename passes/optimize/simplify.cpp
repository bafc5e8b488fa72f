#include "passes/optimize/simplify.h"

#include <algorithm>
#include <cmath>
#include <unordered_map>

#include "ir/primitives/primitive_rules.h"
#include "ir/primitives/shape_rules.h"
#include "ir/replay/replay.h"
#include "passes/analysis/constants.h"
#include "passes/optimize/dce.h"

namespace ingot {
namespace {

/// Whether `op` with `constant` on the given side gives back its other operand, whatever that is.
bool isNeutral(ScalarOp op, const Scalar& constant, bool onRight, DType dtype) {
  using enum ScalarOp;
  // 0.0 + -0.0 is 0.0, so of the two zeros only -0.0 can be added, and only 0.0 subtracted.
  const bool negative = std::signbit(constant.toDouble());
  switch (op) {
    case Add: return constant.is(0) && (negative || !isFloat(dtype));
    case Sub: return onRight && constant.is(0) && !negative;
    case Mul: return constant.is(1);
    case Div: return onRight && constant.is(1);
    case And: return constant.is(dtype == DType::Bool ? 1 : -1);
    case Or:
    case Xor: return constant.is(0);
    default: return false;
  }
}

bool allZero(const Arg& values) {
  return std::ranges::all_of(values.toShape(), [](const Sym& value) { return value == 0; });
}

/// Changes calls in place. Their inputs are simplified already, so one step of looking back is enough.
class Simplifier {
 public:
  explicit Simplifier(const Graph& graph) : effects_(graph) {}

  /// Gives the node that stands for `node` from now on.
  Node* simplified(Node& node) const {
    if (!effects_.purePrimitive(node)) return &node;
    if (effects_.purePrimitive(node) == Primitive::Map && effects_.ignoresLayout()) {
      dropExpands(node);
      selectOperand(node);
    }
    mergeWithSource(node);
    const Arg* same = unchangedArgument(node);
    if (same == nullptr || !same->is<Node*>()) return &node;
    const TensorMeta& source = same->toNode()->meta();
    const bool sameLayout = hasStrides(node.meta(), source.strides) && node.meta().offset == source.offset;
    return source.sizes == node.meta().sizes && (sameLayout || effects_.ignoresLayout()) ? same->toNode()
                                                                                         : &node;
  }

 private:
  /// The operand that a map gives back unchanged, apart from broadcasting.
  const Arg* passedOperand(const Node& node) const {
    const ScalarOp op = toScalarOp(node.args[0]);
    const Args& operands = node.args[1].toList();
    const DType dtype = node.args[2].toDType();
    if (op == ScalarOp::Cast) {
      return operands[0].is<Node*>() && operands[0].toNode()->meta().dtype == dtype ? operands.data()
                                                                                    : nullptr;
    }
    if (op == ScalarOp::Where) {
      const auto condition = fillValue(operands[0], DType::Bool, effects_);
      return condition ? &operands[condition->is(0) ? 2 : 1] : nullptr;
    }
    for (size_t side = 0; arity(op) == 2 && side < 2; ++side) {
      const auto constant = fillValue(operands[side], dtype, effects_);
      if (constant && isNeutral(op, *constant, side == 1, dtype)) return &operands[1 - side];
    }
    return nullptr;
  }

  /// A map broadcasts by itself, as long as some other operand has the result's sizes.
  void dropExpands(Node& node) const {
    const auto isExpand = [&](const Arg& operand) {
      return operand.is<Node*>() && effects_.purePrimitive(*operand.toNode()) == Primitive::Expand;
    };
    const auto setsSizes = [&](const Arg& operand) {
      return operand.is<Node*>() && !isExpand(operand) && operand.toNode()->meta().sizes == node.meta().sizes;
    };
    if (std::ranges::none_of(node.args[1].toList(), setsSizes)) return;
    node.args[1] = node.args[1].mapLeaves(
        [&](const Arg& operand) { return isExpand(operand) ? operand.toNode()->args[0] : operand; });
  }

  /// A map that only broadcasts one operand becomes an expand or a fill.
  void selectOperand(Node& node) const {
    const Arg* operand = passedOperand(node);
    if (operand == nullptr) return;
    const TensorMeta& meta = node.meta();
    const bool isTensor = operand->is<Node*>();
    node.args = isTensor ? Args{*operand, meta.sizes} : Args{meta.sizes, *operand, meta.dtype, meta.device};
    node.target = targetOf(isTensor ? Primitive::Expand : Primitive::Full);
  }

  /// Two reshapes, permutations or expansions in a row are one.
  void mergeWithSource(Node& node) const {
    const Primitive view = *effects_.purePrimitive(node);
    if (view != Primitive::Reshape && view != Primitive::Permute && view != Primitive::Expand) return;
    const Node& source = *node.args[0].toNode();
    if (effects_.purePrimitive(source) != view) return;
    if (view == Primitive::Reshape && !effects_.ignoresLayout() &&
        !source.args[0].toNode()->meta().isContiguous())
      return;
    if (view == Primitive::Permute) {
      const Dims first = source.args[1].toDims();
      Dims both = node.args[1].toDims();
      for (int64_t& dim : both) dim = first[dim];
      node.args[1] = both;
    }
    node.args[0] = source.args[0];
  }

  /// The argument that the call gives back as it is, provided that it has the result's sizes.
  const Arg* unchangedArgument(const Node& node) const {
    using enum Primitive;
    const Primitive primitive = *effects_.purePrimitive(node);
    const Args& args = node.args;
    const Shape& sizes = node.meta().sizes;
    switch (primitive) {
      case Map: return passedOperand(node);
      case Copy:
      case Reshape:
      case Expand: return args.data();
      case Pad: return allZero(args[1]) && allZero(args[2]) ? args.data() : nullptr;
      case Permute:
      case Slice:
      case Affine: {
        const Shape& source = args[0].toNode()->meta().sizes;
        return isIdentity(affineMapOf(primitive, source, args), source) ? args.data() : nullptr;
      }
      case Overwrite: {
        const AffineMap region{.sizes = args[1].toNode()->meta().sizes,
                               .offsets = args[2].toShape(),
                               .steps = args[3].toShape()};
        return isIdentity(region, sizes) ? &args[1] : nullptr;
      }
      case Concat: {
        const Args& parts = args[0].toList();
        const auto whole = std::ranges::find_if(
            parts, [&](const Arg& part) { return part.toNode()->meta().sizes == sizes; });
        return whole == parts.end() ? nullptr : &*whole;
      }
      default: return nullptr;
    }
  }

  Effects effects_;
};

}  // namespace

Graph simplify(const Graph& graph) {
  const Graph result = rewrite(graph, nullptr);
  const Simplifier simplifier(result);
  std::unordered_map<const Node*, Node*> replacements;
  for (const auto& node : result.nodes()) {
    node->replaceInputs([&](const Node* input) { return replacements.at(input); });
    replacements.emplace(node.get(), simplifier.simplified(*node));
  }
  // Without a copy, what follows has other strides than its annotation says, until it is traced again.
  return rewrite(removeDeadCode(result), nullptr);
}

}  // namespace ingot
