// Shared by the files that lower to register-tiled nests.
#pragma once

#include "passes/loop/lower/activations.h"

namespace ingot::loop {

inline bool computesInF32(DType dtype) { return mathType(dtype) == DType::F32; }
inline Expr multiplied(const Expr& a, const Expr& b) {
  return Expr::apply(ScalarOp::Mul, {toMathType(a), toMathType(b)});
}

/// The half type whose values the node holds, even if it is widened, or else F32.
DType narrowestType(const Node& node);

void layOutChannelsLast(Buffer& image);

/// An operand that a tiled kernel reads from memory on every target.
Lowered loaded(Lowering& lowering, const Lowered& value);
/// An operand that a tiled kernel either packs, whatever its expression, or stages from memory.
Lowered packedOrLoaded(Lowering& lowering, const Lowered& value);

/// The operands in the half type that they all have, if the target multiplies that as it is, or else in
/// `otherwise`.
std::pair<std::vector<Expr>, Format> inCommonFormat(const Lowering& lowering, std::vector<Expr> operands,
                                                    DType otherwise = DType::F32);

/// Adds a tiled nest whose result, at its axes, is the element `indices` of the node's value, or goes to
/// the target of the store that the nest has.
Lowered addTiled(Lowering& lowering, Nest nest, const Shape& indices,
                 const Expr& result = Expr::reduced(DType::F32));

/// A matmul or convolution over floats, before its micro-kernel is chosen.
struct Product {
  /// A contraction whose last serial axis runs along the input's depth.
  Nest nest;
  Activations input;
  /// The indices of the input and of the result, at the nest's axes.
  Shape inputAt;
  Shape resultAt;
  /// The second operand's node and its indices, unless each row chooses its own weight.
  const Node* other = nullptr;
  Shape otherAt;

  /// The half type in which the graph gives both operands, or else F32.
  DType operandType() const;
};

/// Nothing where the product stays one of plain floats.
std::optional<Lowered> lowerEncoded(Lowering& lowering, Product product);
/// The same for a target that stages tiles, where weights are decoded as they are read.
std::optional<Lowered> lowerStaged(Lowering& lowering, Product product);

/// Whether operands are multiplied as bf16 pairs, given whether the graph has them in bf16.
bool multipliesBf16(const Lowering& lowering, bool isBf16);

}  // namespace ingot::loop
