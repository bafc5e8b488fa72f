#include <algorithm>
#include <cmath>

#include "ir/primitives/primitive_rules.h"
#include "ir/primitives/shape_rules.h"
#include "ir/replay/replay.h"
#include "passes/analysis/matcher.h"
#include "passes/optimize/passes.h"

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

  /// Gives the node that stands for `node` from now on, if that is another.
  Node* simplified(Node& node) const {
    if (!effects_.purePrimitive(node)) return nullptr;
    if (effects_.purePrimitive(node) == Primitive::Map && effects_.ignoresLayout()) {
      dropExpands(node);
      selectOperand(node);
    }
    mergeWithSource(node);
    const Arg* same = unchangedArgument(node);
    if (same == nullptr || !same->is<Node*>()) return nullptr;
    const TensorMeta& source = same->toNode()->meta();
    const bool sameLayout = hasStrides(node.meta(), source.strides) && node.meta().offset == source.offset;
    return source.sizes == node.meta().sizes && (sameLayout || effects_.ignoresLayout()) ? same->toNode()
                                                                                         : nullptr;
  }

 private:
  /// The operand that a map gives back unchanged, apart from broadcasting.
  const Arg* passedOperand(const Node& node) const {
    const ScalarOp op = toScalarOp(argument(node, "function"));
    const Args& operands = argument(node, "operands").toList();
    const DType dtype = argument(node, "dtype").toDType();
    if (op == ScalarOp::Cast)
      return operands[0].is<Node*>() && metaOf(operands[0])->dtype == dtype ? operands.data() : nullptr;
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
    if (std::ranges::none_of(argument(node, "operands").toList(), setsSizes)) return;
    setArgument(node, "operands", argument(node, "operands").mapLeaves([&](const Arg& operand) {
      return isExpand(operand) ? argument(*operand.toNode(), "self") : operand;
    }));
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
    const Node& source = input(node, "self");
    if (effects_.purePrimitive(source) != view) return;
    if (view == Primitive::Reshape && !effects_.ignoresLayout() &&
        !input(source, "self").meta().isContiguous())
      return;
    if (view == Primitive::Permute) {
      const Dims first = argument(source, "dims").toDims();
      Dims both = argument(node, "dims").toDims();
      for (int64_t& dim : both) dim = first[dim];
      setArgument(node, "dims", both);
    }
    setArgument(node, "self", argument(source, "self"));
  }

  /// The argument that the call gives back as it is, provided that it has the result's sizes.
  const Arg* unchangedArgument(const Node& node) const {
    using enum Primitive;
    const Primitive primitive = *effects_.purePrimitive(node);
    const Arg* self = findArgument(node, "self");
    const Shape& sizes = node.meta().sizes;
    switch (primitive) {
      case Map: return passedOperand(node);
      case Copy:
      case Reshape:
      case Expand: return self;
      case Pad: return allZero(argument(node, "before")) && allZero(argument(node, "after")) ? self : nullptr;
      case Permute:
      case Slice:
      case Affine: {
        const Shape& source = metaOf(*self)->sizes;
        return isIdentity(affineMapOf(primitive, source, node.args), source) ? self : nullptr;
      }
      case Overwrite: {
        const AffineMap region{.sizes = input(node, "source").meta().sizes,
                               .offsets = argument(node, "offsets").toShape(),
                               .steps = argument(node, "steps").toShape()};
        return isIdentity(region, sizes) ? &argument(node, "source") : nullptr;
      }
      case Concat: {
        const Args& parts = argument(node, "tensors").toList();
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
  Graph result = rewrite(graph, nullptr);
  const Simplifier simplifier(result);
  redirectUses(result, [&](Node& node) { return simplifier.simplified(node); });
  // Without a copy, what follows has other strides than its annotation says, until it is traced again.
  return rewrite(removeDeadCode(result), nullptr);
}

}  // namespace ingot
