#include "ir/loop/expr.h"

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <limits>
#include <unordered_map>
#include <unordered_set>

#include "ir/support/error.h"
#include "ir/support/interruption.h"

namespace ingot::loop {
namespace {

using Kind = Expr::Kind;

int64_t wrapTo(int64_t value, DType dtype) {
  switch (dtype) {
    case DType::U8: return static_cast<uint8_t>(value);
    case DType::I8: return static_cast<int8_t>(value);  // NOLINT(bugprone-signed-char-misuse)
    case DType::I16: return static_cast<int16_t>(value);
    case DType::I32: return static_cast<int32_t>(value);
    default: return value;
  }
}

/// Whether `expr` is index arithmetic that is far from overflowing, which a Sym may not do.
bool isSmallIndex(const Expr& expr) {
  constexpr int64_t kLimit = int64_t{1} << 30;
  const auto small = [](int64_t value) { return value > -kLimit && value < kLimit; };
  return expr->kind == Kind::Integer && expr->dtype == DType::I64 && small(expr->integer.constantTerm()) &&
         std::ranges::all_of(expr->integer.terms(), [&](const Term& term) {
           return small(term.coefficient) && term.factors.size() < 3;
         });
}

std::optional<Expr> simplifyApply(const ExprNode& node) {
  const std::vector<Expr>& operands = node.operands;
  if (node.op == ScalarOp::Cast && operands[0]->dtype == node.dtype) return operands[0];
  if (node.op == ScalarOp::Where && operands[0]->kind == Kind::Integer && operands[0]->integer.isConstant()) {
    return operands[operands[0]->integer == 0 ? 2 : 1];
  }
  if (operands.size() != 2 || !isSmallIndex(operands[0]) || !isSmallIndex(operands[1])) return std::nullopt;
  const Sym& a = operands[0]->integer;
  const Sym& b = operands[1]->integer;
  if (node.op == ScalarOp::Add) return Expr::index(a + b);
  if (node.op == ScalarOp::Sub) return Expr::index(a - b);
  if (node.op == ScalarOp::Mul && (a.isConstant() || b.isConstant())) return Expr::index(a * b);
  if (node.op == ScalarOp::Le && provenLessEqual(a, b)) return Expr::constant(true, DType::Bool);
  return std::nullopt;
}

/// Moves indirect indices that turned out to be index arithmetic into `indices`, and drops unused ones.
void simplifyIndirect(ExprNode& load) {
  std::vector<Expr> kept;
  std::vector<std::optional<Sym>> images(load.operands.size());
  const auto replace = [&](const Atom& leaf) -> std::optional<Sym> {
    const auto position = indirectOperand(leaf);
    if (!position) return std::nullopt;
    const Expr& operand = load.operands[*position];
    if (operand->kind == Kind::Integer) return operand->integer;
    if (!images[*position]) {
      images[*position] = indirectIndex(kept.size(), leaf.a);
      kept.push_back(operand);
    }
    return images[*position];
  };
  for (Sym& index : load.indices) index = ingot::substitute(index, replace);
  // A check stays even where its value is not needed, as for a dimension of size 1.
  for (size_t i = 0; i < images.size(); ++i) {
    if (!images[i] && load.operands[i]->kind != Kind::Integer) kept.push_back(load.operands[i]);
  }
  load.operands = std::move(kept);
}

int64_t nodeCost(const Expr& expr) {
  if (expr->kind == Kind::Real || expr->kind == Kind::Reduced) return 0;
  if (expr->kind != Kind::Apply) return 1;
  if (expr->op == ScalarOp::Sqrt || expr->op == ScalarOp::Div || expr->op == ScalarOp::Rem) return 6;
  const bool transcendental = (expr->op >= ScalarOp::Exp && expr->op <= ScalarOp::Lgamma) ||
                              expr->op == ScalarOp::Pow || expr->op == ScalarOp::Atan2;
  return transcendental ? 16 : 1;
}

using Pairs = std::unordered_map<const ExprNode*, const ExprNode*>;

/// `proven` keeps the comparison of shared subexpressions linear.
bool sameStructure(const ExprNode& a, const ExprNode& b, Pairs& proven) {
  if (&a == &b) return true;
  if (a.hash != b.hash || a.kind != b.kind || a.dtype != b.dtype || a.op != b.op || a.wrap != b.wrap ||
      a.mayFlush != b.mayFlush || a.buffer != b.buffer || a.fault != b.fault ||
      std::bit_cast<uint64_t>(a.real) != std::bit_cast<uint64_t>(b.real) || a.integer != b.integer ||
      a.indices != b.indices || a.operands.size() != b.operands.size()) {
    return false;
  }
  if (a.operands.empty() || proven[&a] == &b) return true;
  for (size_t i = 0; i < a.operands.size(); ++i) {
    if (!sameStructure(*a.operands[i], *b.operands[i], proven)) return false;
  }
  proven[&a] = &b;
  return true;
}

}  // namespace

bool Expr::is(ScalarOp op) const { return node_->kind == Kind::Apply && node_->op == op; }

Expr Expr::exactly(ExprNode node) {
  uint64_t hash = combineHash(static_cast<uint64_t>(node.kind), static_cast<uint64_t>(node.dtype));
  hash = combineHash(combineHash(hash, static_cast<uint64_t>(node.op)), node.buffer);
  hash = combineHash(combineHash(hash, std::bit_cast<uint64_t>(node.real)), node.integer.hash());
  for (const Sym& index : node.indices) hash = combineHash(hash, index.hash());
  for (const Expr& operand : node.operands) hash = combineHash(hash, operand->hash);
  node.hash = hash;
  Expr expr;
  expr.node_ = std::make_shared<const ExprNode>(std::move(node));
  return expr;
}

Expr Expr::from(ExprNode node) {
  if (node.kind == Kind::Apply) {
    if (auto simpler = simplifyApply(node)) return *simpler;
  } else if (node.kind == Kind::Load && !node.operands.empty()) {
    simplifyIndirect(node);
  } else if (node.kind == Kind::Checked && node.operands[0]->kind == Kind::Integer) {
    const Sym& index = node.operands[0]->integer;
    if (provenLessEqual(0, index) && provenLess(index, node.integer)) return node.operands[0];
  }
  return exactly(std::move(node));
}

Expr Expr::constant(const Scalar& value, DType dtype) {
  if (value.isSymbolic())
    return cast(exactly({.kind = Kind::Integer, .dtype = DType::I64, .integer = value.toSym()}), dtype);
  if (isHalf(dtype)) return cast(constant(value, DType::F32), dtype);
  if (isFloat(dtype)) {
    const double real = dtype == DType::F32 ? static_cast<float>(value.toDouble()) : value.toDouble();
    return exactly({.kind = Kind::Real, .dtype = dtype, .real = real});
  }
  const int64_t integer =
      dtype == DType::Bool ? static_cast<int64_t>(!value.is(0)) : wrapTo(value.toSym().value(), dtype);
  return exactly({.kind = Kind::Integer, .dtype = dtype, .integer = integer});
}

Expr Expr::load(BufferId buffer, DType dtype, Shape indices, std::vector<Expr> indirect) {
  return from({.kind = Kind::Load,
               .dtype = dtype,
               .buffer = buffer,
               .indices = std::move(indices),
               .operands = std::move(indirect)});
}

Expr Expr::apply(ScalarOp op, std::vector<Expr> operands, int fault) {
  INGOT_ASSERT(op != ScalarOp::Cast && op != ScalarOp::Bitcast && std::ssize(operands) == arity(op));
  const DType dtype = isComparison(op) ? DType::Bool : operands.back()->dtype;
  return from(
      {.kind = Kind::Apply, .dtype = dtype, .op = op, .fault = fault, .operands = std::move(operands)});
}

Expr Expr::cast(const Expr& value, DType dtype) {
  if (value->dtype == dtype) return value;
  // Half types convert only to and from f32.
  const bool viaF32 =
      (isHalf(dtype) || isHalf(value->dtype)) && dtype != DType::F32 && value->dtype != DType::F32;
  return from({.kind = Kind::Apply, .dtype = dtype, .operands = {viaF32 ? cast(value, DType::F32) : value}});
}

Expr Expr::roundForProduct(const Expr& value) {
  if (withoutWidening(value)->dtype == DType::BF16) return withoutWidening(value);
  return exactly(
      {.kind = Kind::Apply, .dtype = DType::BF16, .mayFlush = true, .operands = {cast(value, DType::F32)}});
}

Expr Expr::bitcast(const Expr& value, DType dtype) {
  if (value->dtype == dtype) return value;
  return exactly({.kind = Kind::Apply, .dtype = dtype, .op = ScalarOp::Bitcast, .operands = {value}});
}

Expr Expr::checked(const Expr& index, const Sym& limit, bool wrap, int fault) {
  return from({.kind = Kind::Checked,
               .dtype = DType::I64,
               .wrap = wrap,
               .fault = fault,
               .integer = limit,
               .operands = {index}});
}

Expr Expr::reduced(DType dtype) { return exactly({.kind = Kind::Reduced, .dtype = dtype}); }

bool Expr::isLoad() const { return node_->kind == Kind::Load; }
bool Expr::isDirectLoad() const { return isLoad() && node_->operands.empty(); }

bool Expr::operator==(const Expr& other) const {
  Pairs proven;
  return sameStructure(*node_, *other.node_, proven);
}

Sym indirectIndex(size_t operand, const Sym& extent) {
  return Sym::index(fmt::format("${}", operand), extent);
}

std::optional<size_t> indirectOperand(const Atom& leaf) {
  if (leaf.kind != Atom::Kind::Index || !leaf.name.starts_with('$')) return std::nullopt;
  return std::stoul(leaf.name.substr(1));
}

void forEachNode(std::span<const Expr> roots, const std::function<void(const Expr&)>& visit) {
  // Every loop pass comes here often.
  pollInterruption();
  std::unordered_set<Expr, ExprHash> seen;
  const auto walk = [&](const auto& self, const Expr& expr) -> void {
    if (!seen.insert(expr).second) return;
    for (const Expr& operand : expr->operands) self(self, operand);
    visit(expr);
  };
  for (const Expr& root : roots) walk(walk, root);
}

std::vector<Expr> transform(std::span<const Expr> roots, const std::function<Expr(const Expr&)>& change) {
  std::unordered_map<Expr, Expr, ExprHash> done;
  const auto rebuild = [&](const auto& self, const Expr& expr) -> Expr {
    if (const auto found = done.find(expr); found != done.end()) return found->second;
    std::vector<Expr> operands;
    bool changed = false;
    for (const Expr& operand : expr->operands) {
      operands.push_back(self(self, operand));
      changed = changed || operands.back().get() != operand.get();
    }
    Expr rebuilt = expr;
    if (changed) {
      ExprNode node = *expr;
      node.operands = std::move(operands);
      rebuilt = Expr::exactly(std::move(node));
    }
    Expr result = change(rebuilt);
    // Simplifying comes last, because it may move an operand's indices into the node, where `change` would
    // meet them a second time.
    if (changed && result.get() == rebuilt.get()) result = Expr::from(*result);
    return done.emplace(expr, std::move(result)).first->second;
  };
  std::vector<Expr> results;
  results.reserve(roots.size());
  for (const Expr& root : roots) results.push_back(rebuild(rebuild, root));
  return results;
}

Sym substitute(const Sym& value, std::span<const Sym> axes, std::span<const Sym> values) {
  return ingot::substitute(value, [&](const Atom& leaf) -> std::optional<Sym> {
    for (size_t i = 0; i < axes.size(); ++i) {
      const Atom* axis = axes[i].asAtom();
      if (axis != nullptr && axis->kind == leaf.kind && axis->name == leaf.name) return values[i];
    }
    return std::nullopt;
  });
}

Expr substituteInNode(const Expr& expr, std::span<const Sym> axes, std::span<const Sym> values) {
  if (expr->indices.empty() && expr->integer.isConstant()) return expr;
  ExprNode node = *expr;
  node.integer = substitute(node.integer, axes, values);
  for (Sym& index : node.indices) index = substitute(index, axes, values);
  return Expr::from(std::move(node));
}

Expr substitute(const Expr& expr, std::span<const Sym> axes, std::span<const Sym> values) {
  return transform({&expr, 1}, [&](const Expr& node) { return substituteInNode(node, axes, values); })
      .front();
}

bool dependsOn(const Expr& expr, const Sym& axis) {
  bool found = false;
  forEachNode({&expr, 1}, [&](const Expr& node) {
    found = found || dependsOn(node->integer, axis) ||
            std::ranges::any_of(node->indices, [&](const Sym& index) { return dependsOn(index, axis); });
  });
  return found;
}

Expr withoutWidening(const Expr& expr) {
  const bool widens =
      expr->kind == Kind::Apply && expr->op == ScalarOp::Cast && isHalf(expr->operands[0]->dtype);
  return widens ? expr->operands[0] : expr;
}

std::vector<Expr> loadsOf(std::span<const Expr> roots) {
  std::vector<Expr> loads;
  forEachNode(roots, [&](const Expr& node) {
    if (node.isLoad()) loads.push_back(node);
  });
  return loads;
}

std::optional<Expr> besideConstant(const Expr& expr, ScalarOp op, float constant) {
  if (!expr.is(op) || expr->dtype != DType::F32) return std::nullopt;
  for (size_t i = 0; i < 2; ++i) {
    if (expr->operands[i]->kind == Kind::Real && expr->operands[i]->real == constant)
      return expr->operands[1 - i];
  }
  return std::nullopt;
}

int64_t costOf(std::span<const Expr> roots) {
  int64_t total = 0;
  forEachNode(roots, [&](const Expr& node) { total += nodeCost(node); });
  return total;
}

ScalarOp combiningOp(Combiner combiner) {
  switch (combiner) {
    case Combiner::Sum: return ScalarOp::Add;
    case Combiner::Prod: return ScalarOp::Mul;
    case Combiner::Max:
    case Combiner::ArgMax: return ScalarOp::Max;
    default: return ScalarOp::Min;
  }
}

Expr identityOf(Combiner combiner, DType dtype) {
  const ScalarOp op = combiningOp(combiner);
  if (op == ScalarOp::Add || op == ScalarOp::Mul) return Expr::constant(op == ScalarOp::Mul, dtype);
  const bool lowest = op == ScalarOp::Max;
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  if (isFloat(dtype)) return Expr::constant(lowest ? -kInfinity : kInfinity, dtype);
  if (isUnsigned(dtype)) return Expr::constant(lowest ? 0 : 255, dtype);
  const int64_t highest = kUnbounded >> (64 - 8 * byteSize(dtype));
  return Expr::constant(lowest ? -highest - 1 : highest, dtype);
}

}  // namespace ingot::loop
