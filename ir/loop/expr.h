// Scalar expressions of loop indices.
#pragma once

#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "ir/tensor/scalar.h"
#include "ir/tensor/scalar_op.h"

namespace ingot::loop {

using BufferId = int;
struct ExprNode;

/// Immutable and shared. Only Cast, Bitcast and Where take half types: their arithmetic is spelled in f32.
class Expr {
 public:
  enum class Kind : uint8_t {
    Real,
    /// A Sym, as any integer type or Bool.
    Integer,
    /// The element of `buffer` at `indices`, in which `indirectIndex(k, ...)` stands for operand `k`. With a
    /// dtype wider than the buffer's, the word that starts there.
    Load,
    Apply,
    /// Its operand if that is a valid index below `integer`; otherwise it reports `fault` and gives 0.
    Checked,
    /// The result of the enclosing nest's reduction.
    Reduced,
  };

  Expr() = default;
  static Expr constant(const Scalar& value, DType dtype);
  static Expr index(const Sym& value) { return constant(value, DType::I64); }
  static Expr load(BufferId buffer, DType dtype, Shape indices, std::vector<Expr> indirect = {});
  /// Not for Cast or Bitcast. Integer division reports `fault` when the divisor is zero.
  static Expr apply(ScalarOp op, std::vector<Expr> operands, int fault = -1);
  static Expr cast(const Expr& value, DType dtype);
  /// To bf16 for a dot product, which may take a denormal for zero anyway.
  static Expr roundForProduct(const Expr& value);
  static Expr bitcast(const Expr& value, DType dtype);
  static Expr checked(const Expr& index, const Sym& limit, bool wrap, int fault);
  static Expr reduced(DType dtype);
  /// Simplifies as the functions above do.
  static Expr from(ExprNode node);
  static Expr exactly(ExprNode node);

  const ExprNode& operator*() const { return *node_; }
  const ExprNode* operator->() const { return node_.get(); }
  const ExprNode* get() const { return node_.get(); }
  bool is(ScalarOp op) const;
  bool isLoad() const;
  bool isDirectLoad() const;
  /// Compares structure.
  bool operator==(const Expr& other) const;

 private:
  std::shared_ptr<const ExprNode> node_;
};

struct ExprNode {
  Expr::Kind kind = Expr::Kind::Real;
  DType dtype = DType::F32;
  ScalarOp op = ScalarOp::Cast;
  /// For Checked: negative indices count from the end.
  bool wrap = false;
  /// For a Cast: a denormal may become zero.
  bool mayFlush = false;
  BufferId buffer = -1;
  /// A position in Program::faults.
  int fault = -1;
  double real = 0;
  Sym integer;
  Shape indices;
  std::vector<Expr> operands;
  uint64_t hash = 0;
};

struct ExprHash {
  size_t operator()(const Expr& expr) const { return expr->hash; }
};

Sym indirectIndex(size_t operand, const Sym& extent);
/// The operand that `leaf` stands for, if it is an indirect index.
std::optional<size_t> indirectOperand(const Atom& leaf);

/// Visits each distinct subexpression once, operands first.
void forEachNode(std::span<const Expr> roots, const std::function<void(const Expr&)>& visit);
/// Rebuilds from the leaves up. `change` sees each node with its operands already rebuilt.
std::vector<Expr> transform(std::span<const Expr> roots, const std::function<Expr(const Expr&)>& change);

/// Replaces all of `axes` at once.
Sym substitute(const Sym& value, std::span<const Sym> axes, std::span<const Sym> values);
Expr substitute(const Expr& expr, std::span<const Sym> axes, std::span<const Sym> values);
/// Does so in one node, leaving its operands alone.
Expr substituteInNode(const Expr& expr, std::span<const Sym> axes, std::span<const Sym> values);
bool dependsOn(const Expr& expr, const Sym& axis);

/// The half value that `expr` converts to f32, or else `expr` itself.
Expr withoutWidening(const Expr& expr);

/// The distinct loads, in evaluation order.
std::vector<Expr> loadsOf(std::span<const Expr> roots);
/// Roughly the instructions needed to evaluate `roots` once.
int64_t costOf(std::span<const Expr> roots);

/// `accumulator` combined with `value`, for Sum, Prod, Max and Min.
ScalarOp combiningOp(Combiner combiner);
/// The value that a reduction starts from.
Expr identityOf(Combiner combiner, DType dtype);

/// The other operand, if `expr` is the commutative `op` of that and the f32 `constant`.
std::optional<Expr> besideConstant(const Expr& expr, ScalarOp op, float constant);

}  // namespace ingot::loop
