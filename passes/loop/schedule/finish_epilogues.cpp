#include <algorithm>
#include <map>

#include "passes/loop/passes.h"

namespace ingot::loop {
namespace {

/// Merges the scales and shifts that follow one another, such as a weight's scale, a bias and a batch norm,
/// into one multiply-add. Its factors are the same for every row, so a tile computes them once.
class AffineFolder {
 public:
  explicit AffineFolder(const Nest& nest) : rows_(ProductAxes(nest).rows) {}

  Expr operator()(const Expr& node) const {
    // The lowering's own multiply-add rounds to a level, which regrouping its huge shift would spoil.
    const auto outer = node->op == ScalarOp::Fma ? std::nullopt : asAffine(node);
    auto inner = outer ? asAffine(outer->value) : std::nullopt;
    if (!inner) return node;
    const auto combine = [](ScalarOp op, const std::optional<Expr>& a, const std::optional<Expr>& b) {
      return a && b ? Expr::apply(op, {*a, *b}) : a ? a : b;
    };
    if (inner->shift) inner->shift = combine(ScalarOp::Mul, inner->shift, outer->factor);
    const auto factor = combine(ScalarOp::Mul, inner->factor, outer->factor);
    const auto shift = combine(ScalarOp::Add, inner->shift, outer->shift);
    if (factor && shift) return Expr::apply(ScalarOp::Fma, {inner->value, *factor, *shift});
    return Expr::apply(factor ? ScalarOp::Mul : ScalarOp::Add, {inner->value, factor ? *factor : *shift});
  }

 private:
  struct Affine {
    Expr value;
    std::optional<Expr> factor;
    std::optional<Expr> shift;
  };

  bool isFixed(const Expr& expr) const { return !variesWithRows(expr, rows_); }

  std::optional<Affine> asAffine(const Expr& node) const {
    // The zero point's share of an integer sum.
    if (node.is(ScalarOp::Cast) && node->dtype == DType::F32 && node->operands[0].is(ScalarOp::Sub)) {
      const std::vector<Expr>& terms = node->operands[0]->operands;
      if (terms[0] == Expr::reduced(DType::I32) && isFixed(terms[1]))
        return Affine{Expr::cast(terms[0], DType::F32),
                      {},
                      Expr::apply(ScalarOp::Neg, {Expr::cast(terms[1], DType::F32)})};
    }
    if (node->kind != Expr::Kind::Apply || node->dtype != DType::F32 || node->operands.size() < 2 ||
        isFixed(node))
      return std::nullopt;
    const std::vector<Expr>& x = node->operands;
    if (node->op == ScalarOp::Fma && isFixed(x[1]) && isFixed(x[2])) return Affine{x[0], x[1], x[2]};
    if (node->op == ScalarOp::Sub && isFixed(x[1]))
      return Affine{x[0], {}, Expr::apply(ScalarOp::Neg, {x[1]})};
    const size_t fixed = isFixed(x[0]) ? 0 : 1;
    if (!isFixed(x[fixed])) return std::nullopt;
    if (node->op == ScalarOp::Mul) return Affine{x[1 - fixed], x[fixed], {}};
    if (node->op == ScalarOp::Add) return Affine{x[1 - fixed], {}, x[fixed]};
    return std::nullopt;
  }

  Shape rows_;
};

/// Nests that zero the buffers of marks, each for those of one shape.
std::vector<Nest> clearMarks(const Program& program) {
  constexpr size_t kMostInNest = 64;
  std::map<BufferId, const Nest*> marked;
  for (const Nest& nest : program.nests) {
    for (const Store& store : nest.stores) {
      if (store.marksNonFinite) marked.emplace(store.target->buffer, &nest);
    }
  }
  std::vector<Nest> nests;
  for (const auto& [id, writer] : marked) {
    const Shape axes = makeAxes("i", program.buffers[id].sizes);
    auto shared = std::ranges::find_if(nests, [&](const Nest& nest) {
      return extentsOf(nest.axes) == extentsOf(axes) && nest.stores.size() < kMostInNest;
    });
    if (shared == nests.end()) shared = nests.insert(shared, {.axes = axes, .from = writer->from});
    shared->stores.push_back({program.load(id, axes), Expr::constant(0, DType::F32)});
  }
  return nests;
}

}  // namespace

void finishEpilogues(Program& program) {
  for (Nest& nest : program.nests) {
    if (nest.is<Contraction>() && nest.as<Contraction>().isApproximate) nest.transform(AffineFolder(nest));
  }
  const std::vector<Nest> clearing = clearMarks(program);
  program.nests.insert(program.nests.begin(), clearing.begin(), clearing.end());
}

}  // namespace ingot::loop
