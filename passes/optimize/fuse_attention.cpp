#include "passes/optimize/fuse_attention.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <unordered_map>
#include <unordered_set>

#include "ir/primitives/primitive_rules.h"
#include "ir/replay/replay.h"
#include "passes/analysis/constants.h"
#include "passes/optimize/simplify.h"

namespace ingot {
namespace {

constexpr double kLowest = -std::numeric_limits<double>::infinity();

/// A map between the first product and the softmax.
struct Step {
  const Node* node = nullptr;
  /// Which of its operands holds the scores.
  size_t side = 0;

  ScalarOp op() const { return toScalarOp(node->args[0]); }
  const Arg& operand(size_t position) const { return node->args[1].toList()[position]; }
  /// The factor, the addend, or what Where takes in place of a score.
  const Arg& other() const { return operand((op() == ScalarOp::Where ? 3 : 1) - side); }
};

struct Match {
  const Node* products = nullptr;
  /// In execution order.
  std::vector<Step> steps;
  bool safe = false;
};

using Users = std::unordered_map<const Node*, std::vector<const Node*>>;

/// Walks back from the second product. Every function accepts None, and gives None or nothing on a mismatch.
class Matcher {
 public:
  Matcher(const Effects& effects, const Users& users) : effects_(&effects), users_(&users) {}

  std::optional<Match> match(Node& result) {
    const Args product = argumentsOf(&result, Primitive::Matmul);
    if (product.empty() || !keepsBatch(product[0], result)) return std::nullopt;
    Arg weights = beforeReshape(product[0]);
    const Args guard = operandsOf(weights, ScalarOp::Where);
    match_.safe = !guard.empty();
    if (match_.safe) weights = guard[2];
    const Arg scores = softmaxInput(weights);
    if (match_.safe && !(isFill(guard[1], 0) && findsMaskedRows(guard[0], scores))) return std::nullopt;
    if (!followScores(scores, 0) || !isSelfContained(result)) return std::nullopt;
    // Products with weights are faster as they are, because weights are packed ahead of time.
    const auto isWeight = [](const Arg& arg) { return arg.toNode()->kind == Node::Kind::GetAttr; };
    if (isWeight(product[1]) || isWeight(match_.products->args[1])) return std::nullopt;
    return match_;
  }

 private:
  static bool keepsBatch(const Arg& weights, const Node& result) {
    const Shape& sizes = weights.toNode()->meta().sizes;
    return std::equal(sizes.begin(), sizes.end() - 1, result.meta().sizes.begin(),
                      result.meta().sizes.end() - 1);
  }

  bool is(const Arg& arg, Primitive primitive) const {
    return arg.is<Node*>() && effects_->purePrimitive(*arg.toNode()) == primitive;
  }

  bool isFill(const Arg& arg, double value) const {
    const auto fill = fillValue(arg, DType::F64, *effects_);
    return fill && fill->is(value);
  }

  Args argumentsOf(const Arg& arg, Primitive primitive) {
    if (!is(arg, primitive)) return {};
    matched_.insert(arg.toNode());
    return arg.toNode()->args;
  }

  Args operandsOf(const Arg& arg, ScalarOp op) {
    if (!is(arg, Primitive::Map) || toScalarOp(arg.toNode()->args[0]) != op) return {};
    return argumentsOf(arg, Primitive::Map)[1].toList();
  }

  Arg operandOf(const Arg& arg, ScalarOp op) {
    const Args operands = operandsOf(arg, op);
    return operands.empty() ? Arg() : operands[0];
  }

  /// What is reduced along its last dimension.
  Arg rowsOf(const Arg& arg, Combiner combiner) {
    const Args args = argumentsOf(arg, Primitive::Reduce);
    const bool fits = !args.empty() && toCombiner(args[1]) == combiner &&
                      args[2].toDims() == Dims{arg.toNode()->meta().rank() - 1};
    return fits ? args[0] : Arg();
  }

  /// Looks through a reshape that only regroups the matrices.
  Arg beforeReshape(const Arg& arg) {
    if (!is(arg, Primitive::Reshape)) return arg;
    const Shape& from = arg.toNode()->args[0].toNode()->meta().sizes;
    const Shape& to = arg.toNode()->meta().sizes;
    const bool regroups =
        from.size() >= 2 && to.size() >= 2 && std::equal(from.end() - 2, from.end(), to.end() - 2);
    return regroups ? argumentsOf(arg, Primitive::Reshape)[0] : arg;
  }

  /// The `x` of `e * (1 / sum(e))` or `e / sum(e)`, where `e` is `exp(x - max(x))`.
  Arg softmaxInput(const Arg& weights) {
    Args quotient = operandsOf(weights, ScalarOp::Div);
    if (const Args factors = operandsOf(weights, ScalarOp::Mul); !factors.empty()) {
      const Args reciprocal = operandsOf(factors[1], ScalarOp::Div);
      if (!reciprocal.empty() && isFill(reciprocal[0], 1)) quotient = {factors[0], reciprocal[1]};
    }
    if (quotient.empty() || rowsOf(quotient[1], Combiner::Sum) != quotient[0]) return {};
    const Args shift = operandsOf(operandOf(quotient[0], ScalarOp::Exp), ScalarOp::Sub);
    return !shift.empty() && rowsOf(shift[1], Combiner::Max) == shift[0] ? shift[0] : Arg();
  }

  /// `max(scores) == -inf`, or as Core ATen spells it, `not any(not (scores == -inf))`.
  bool findsMaskedRows(const Arg& condition, const Arg& scores) {
    if (const Args sides = operandsOf(condition, ScalarOp::Eq); !sides.empty())
      return rowsOf(sides[0], Combiner::Max) == scores && isFill(sides[1], kLowest);
    const Arg visible = rowsOf(operandOf(condition, ScalarOp::Not), Combiner::Sum);
    const Args sides = operandsOf(operandOf(visible, ScalarOp::Not), ScalarOp::Eq);
    return !sides.empty() && sides[0] == scores && isFill(sides[1], kLowest);
  }

  bool isSupported(const Step& step) const {
    using enum ScalarOp;
    const ScalarOp op = step.op();
    if (op == Where) return step.side > 0;
    if (op != Add && op != Mul && ((op != Sub && op != Div) || step.side != 0)) return false;
    const auto number = fillValue(step.other(), step.node->meta().dtype, *effects_);
    // Shifting all scores alike serves only to round them, which merged addends would not do.
    if (op == Add || op == Sub) return !number || number->is(0);
    return number && std::isnormal(static_cast<float>(number->toDouble()));
  }

  // NOLINTNEXTLINE(misc-no-recursion): at most kMostSteps deep.
  bool followScores(const Arg& given, int depth) {
    constexpr int kMostSteps = 6;
    const Arg scores = beforeReshape(given);
    if (is(scores, Primitive::Matmul)) {
      match_.products = scores.toNode();
      matched_.insert(scores.toNode());
      return true;
    }
    if (depth == kMostSteps || !is(scores, Primitive::Map)) return false;
    const Node* node = scores.toNode();
    const std::unordered_set<const Node*> before = matched_;
    for (Step step{.node = node}; step.side < node->args[1].toList().size(); ++step.side) {
      const Arg& source = step.operand(step.side);
      if (!source.is<Node*>() || source.toNode()->meta().sizes != node->meta().sizes) continue;
      if (isSupported(step) && followScores(source, depth + 1)) {
        match_.steps.push_back(step);
        matched_.insert(node);
        return true;
      }
      matched_ = before;
    }
    return false;
  }

  bool isSelfContained(const Node& result) const {
    return std::ranges::all_of(matched_, [&](const Node* node) {
      return node == &result ||
             std::ranges::all_of(users_->at(node), [&](const Node* user) { return matched_.contains(user); });
    });
  }

  const Effects* effects_;
  const Users* users_;
  std::unordered_set<const Node*> matched_;
  Match match_;
};

/// Builds the call for one match.
class Fusion {
 public:
  Fusion(const Match& match, const Effects& effects, const Resolver& resolve)
      : match_(&match), effects_(&effects), resolve_(&resolve), dtype_(match.products->meta().dtype) {
    // The grouping in which a mask is applied lets that mask stay broadcast.
    const Node* last = match.steps.empty() ? match.products : match.steps.back().node;
    const Shape& sizes = last->meta().sizes;
    const size_t rank = sizes.size();
    batch_ = {product(std::span(sizes).first(std::max<size_t>(rank, 3) - 3)), rank < 3 ? 1 : sizes[rank - 3]};
  }

  Tensor build(const Node& result) {
    for (const Step& step : match_->steps) apply(step);
    const Node& products = *match_->products;
    const Tensor key = prim::permute(factor(products, 1), {0, 1, 3, 2});
    return prim::reshape(prim::attention(factor(products, 0), key, factor(result, 1), bias_, scale_, false,
                                         kept_, match_->safe),
                         result.meta().sizes);
  }

 private:
  /// Broadcasts `x` to the batch of `node`, and regroups that as attention's.
  Tensor regrouped(const Tensor& x, const Node& node) const {
    Shape sizes = node.meta().sizes;
    std::copy(x.sizes().end() - 2, x.sizes().end(), sizes.end() - 2);
    return prim::reshape(prim::expand(x, sizes), {batch_[0], batch_[1], x.size(-2), x.size(-1)});
  }

  Tensor factor(const Node& product, size_t side) const {
    return regrouped((*resolve_)(product.args[side]).toTensor(), product);
  }

  /// A map's operand with four dimensions, still broadcast where it can be.
  Tensor mask(const Arg& operand, const Node& map, DType dtype) const {
    Tensor x = (*resolve_)(operand).toTensor();
    if (x.isNumber()) x = prim::full({}, x.number(), dtype, map.meta().device);
    const auto padded = [](Shape sizes, int64_t rank) {
      sizes.insert(sizes.begin(), std::max<int64_t>(rank - std::ssize(sizes), 0), 1);
      return sizes;
    };
    const Shape target = padded(map.meta().sizes, 4);
    const bool isOneMatrix = product(std::span(x.sizes()).first(std::max<int64_t>(x.rank() - 2, 0))) == 1;
    const bool groupsAlike = target.size() == 4 && target[0] == batch_[0] && target[1] == batch_[1];
    if (x.rank() <= 4 && (isOneMatrix || groupsAlike)) return prim::reshape(x, padded(x.sizes(), 4));
    return regrouped(prim::reshape(x, padded(x.sizes(), 2)), map);
  }

  void apply(const Step& step) {
    using enum ScalarOp;
    const ScalarOp op = step.op();
    if (op == Mul || op == Div) {
      const double factor = fillValue(step.other(), dtype_, *effects_).value_or(1).toDouble();
      scale_ = op == Mul ? scale_ * factor : scale_ / factor;
      if (bias_.defined()) bias_ = prim::map(op, {bias_, factor}, dtype_);
      return;
    }
    const Tensor other = mask(step.other(), *step.node, dtype_);
    const Tensor before = bias_.defined() ? bias_ : Tensor(0);
    if (op != Where) {
      bias_ = op == Add && !bias_.defined() ? other : prim::map(op, {before, other}, dtype_);
      return;
    }
    Tensor keeps = mask(step.operand(0), *step.node, DType::Bool);
    if (step.side == 2) keeps = prim::map(Not, {keeps}, DType::Bool);
    bias_ = prim::map(Where, {keeps, before, other}, dtype_);
    kept_ = kept_.defined() ? prim::map(And, {kept_, keeps}, DType::Bool) : keeps;
  }

  const Match* match_;
  const Effects* effects_;
  const Resolver* resolve_;
  DType dtype_;
  /// Attention's batch and heads.
  Shape batch_;
  double scale_ = 1;
  Tensor bias_;
  Tensor kept_;
};

std::unordered_map<const Node*, Match> findAttention(const Graph& graph, const Effects& effects) {
  Users users;
  for (const auto& node : graph.nodes())
    node->forEachInput([&](const Node* input) { users[input].push_back(node.get()); });
  std::unordered_map<const Node*, Match> matches;
  for (const auto& node : graph.nodes()) {
    // In half types every step rounds, which attention would not.
    if (effects.purePrimitive(*node) != Primitive::Matmul || isHalf(node->meta().dtype)) continue;
    const auto match = Matcher(effects, users).match(*node);
    if (match && product(match->products->meta().sizes) != 0) matches.emplace(node.get(), *match);
  }
  return matches;
}

}  // namespace

Graph fuseAttention(const Graph& graph) {
  Graph checked = rewrite(graph, nullptr);
  const Effects effects(checked);
  if (!effects.ignoresLayout()) return checked;
  const auto matches = findAttention(checked, effects);
  if (matches.empty()) return checked;
  // Simplifying merges the new views with those that transposed the key and repeated heads.
  return simplify(rewrite(checked, [&](const Node& node, const Resolver& resolve) -> std::optional<Arg> {
    const auto found = matches.find(&node);
    if (found == matches.end()) return std::nullopt;
    return Fusion(found->second, effects, resolve).build(node);
  }));
}

}  // namespace ingot
