#include "passes/loop/lower/activations.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <numeric>

#include "ir/primitives/primitive_rules.h"
#include "ir/primitives/shape_rules.h"
#include "passes/analysis/users.h"
#include "passes/loop/analysis/access_order.h"
#include "passes/loop/weights/quantize.h"

namespace ingot::loop {
namespace {

using Element = std::function<Expr(const Shape& indices)>;

/// Adding this rounds a small f32 to an integer, which then stands in its lowest bits.
constexpr float kRounder = 0x1.8p23F;
/// Keeps the inverse of a step finite.
constexpr double kSmallestStep = 0x1p-100;
/// A gain that is more times the median would cost the other channels' weights too many bits.
constexpr float kMostGain = 64;

Expr real(double value) { return Expr::constant(value, DType::F32); }
Expr apply(ScalarOp op, const Expr& a, const Expr& b) { return Expr::apply(op, {a, b}); }

/// The integer that was added to kRounder to give `shift`.
Expr zeroOf(const Expr& shift) {
  return apply(ScalarOp::Sub, Expr::bitcast(shift, DType::I32),
               Expr::constant(std::bit_cast<int32_t>(kRounder), DType::I32));
}

Shape with(Shape indices, size_t dim, const Sym& value) {
  indices[dim] = value;
  return indices;
}

/// Joins `count` narrow values into one word of type `word`.
Expr joined(const std::function<Expr(const Sym&)>& element, const Sym& first, const Sym& extent,
            int64_t count, DType word) {
  const int64_t bits = 8 * byteSize(word) / count;
  std::optional<Expr> total;
  for (int64_t i = 0; i < count; ++i) {
    const Sym exists = isLess(first + i, extent);
    if (exists == 0) break;
    const Expr value = element(min(first + i, extent - 1));
    Expr part = apply(ScalarOp::And,
                      Expr::cast(isHalf(value->dtype) ? Expr::bitcast(value, DType::I16) : value, word),
                      Expr::constant((int64_t{1} << bits) - 1, word));
    if (exists != 1)
      part = Expr::apply(ScalarOp::Where,
                         {Expr::cast(Expr::index(exists), DType::Bool), part, Expr::constant(0, word)});
    total = total ? apply(ScalarOp::Or, *total, apply(ScalarOp::Shl, part, Expr::constant(i * bits, word)))
                  : part;
  }
  return *total;
}

/// The constant that a map has as one of two operands, and the other one.
std::optional<std::pair<const Node*, double>> withConstant(const Node& node, ScalarOp op) {
  if (primitiveFromTarget(node.target) != Primitive::Map || toScalarOp(argument(node, "function")) != op)
    return std::nullopt;
  const Args& operands = argument(node, "operands").toList();
  const bool isFull = operands[1].is<Node*>() && operands[1].toNode()->kind == Node::Kind::CallFunction &&
                      primitiveFromTarget(operands[1].toNode()->target) == Primitive::Full;
  const Arg constant = isFull ? argument(*operands[1].toNode(), "value") : operands[1];
  if (!operands[0].is<Node*>() || constant.is<Node*>() || constant.toScalar().isSymbolic())
    return std::nullopt;
  return std::pair(operands[0].toNode(), constant.toScalar().toDouble());
}

/// The node whose elements this one only selects or surrounds with zeros, or else this one.
const Node& sourceOf(const Node& node) {
  const Node* source = &node;
  while (const auto primitive = primitiveFromTarget(source->target)) {
    const bool selects =
        isView(*primitive) || (primitive == Primitive::Pad && argument(*source, "value").toScalar().is(0)) ||
        (primitive == Primitive::Reduce && toCombiner(argument(*source, "combiner")) == Combiner::Max);
    if (source->kind != Node::Kind::CallFunction || !selects) break;
    source = &input(*source, "self");
  }
  return *source;
}

/// After a ReLU, or one with a ceiling.
bool isNonNegative(const Node& node) {
  const auto ceiling = withConstant(sourceOf(node), ScalarOp::Min);
  const auto floor =
      withConstant(ceiling && ceiling->second >= 0 ? *ceiling->first : sourceOf(node), ScalarOp::Max);
  return floor && floor->second >= 0;
}

class Stager {
 public:
  Stager(Lowering& lowering, const Activations& input, const Format& format)
      : lowering_(lowering),
        source_(lowering.values.at(input.node)),
        input_(input),
        format_(format),
        sizes_(source_.sizes()) {
    Dims order(sizes_.size());
    std::iota(order.begin(), order.end(), 0);
    std::rotate(order.begin() + static_cast<int64_t>(input.depthDim),
                order.begin() + static_cast<int64_t>(input.depthDim) + 1, order.end());
    Buffer buffer{.name = input.node->name,
                  .dtype = format.element,
                  .sizes = with(sizes_, input.depthDim, ceilDiv(depth(), format.together) * format.together)};
    buffer.strides = chooseStrides(buffer, order, true);
    staged.buffer = lowering.program.add(std::move(buffer));
  }

  void storeFloats() {
    store([&](const Shape& i) { return Expr::roundForProduct(source_.at(i)); });
  }

  void storeLevels(const InputPlan& plan, const Format& weights, std::optional<BufferId> smoothing) {
    value_ = [this, smoothing](const Shape& i) {
      const Expr value = Expr::cast(source_.at(i), DType::F32);
      return smoothing ? apply(ScalarOp::Mul, value, lowering_.program.load(*smoothing, {i[input_.depthDim]}))
                       : value;
    };
    if (plan.scaling == Scaling::Fixed) storeFixed(plan);
    if (plan.scaling == Scaling::Rows) storeRows();
    if (plan.scaling == Scaling::Groups) storeGroups(weights);
  }

  Staged staged;

 private:
  const Sym& depth() const { return sizes_[input_.depthDim]; }

  /// The sizes with 1 for all but the first `count`.
  Shape leading(size_t count) const {
    Shape sizes = sizes_;
    std::fill(sizes.begin() + static_cast<int64_t>(count), sizes.end(), 1);
    return sizes;
  }

  Lowered computed(DType dtype, const Shape& sizes, const Element& element) {
    return lowering_.contentsOf(lowering_.compute(dtype, sizes, element));
  }

  Expr lowBits(const Expr& rounded) const {
    return Expr::cast(Expr::bitcast(rounded, DType::I32), format_.element);
  }

  /// With `marks`, also notes there each row that has a value which is not finite.
  void store(const Element& element, const Lowered* marks = nullptr) {
    const size_t dim = input_.depthDim;
    const int64_t size = byteSize(format_.element);
    // A depth with a partial word is stored word by word, or at once if it is as short as an image's colours.
    int64_t count = exactDiv(depth(), format_.together) ? 1 : format_.together;
    if (count > 1 && depth().isConstant() && ceilDiv(depth() * size, 4) == 2) count *= 2;
    const DType word = count * size == 8 ? DType::I64 : DType::I32;
    Nest nest{.axes = makeAxes("i", with(sizes_, dim, ceilDiv(depth(), count)))};
    const Shape first = with(nest.axes, dim, nest.axes[dim].extent() == 1 ? 0 : nest.axes[dim] * count);
    const auto along = [&](const Sym& position) { return element(with(first, dim, position)); };
    const Expr value = count == 1 ? element(first) : joined(along, first[dim], depth(), count, word);
    nest.stores = {{Expr::load(staged.buffer, value->dtype, first), value}};
    for (int64_t i = 0; marks != nullptr && i < count; ++i)
      nest.stores.push_back(
          {marks->at(first), value_(with(first, dim, min(first[dim] + i, depth() - 1))), true});
    lowering_.add(std::move(nest));
  }

  void storeFixed(const InputPlan& plan) {
    const BufferId flags = lowering_.temporary(DType::F32, leading(input_.rowDims));
    lowering_.program.buffers[flags].strides = contiguousStrides(leading(input_.rowDims));
    const Lowered marks = lowering_.contentsOf(flags);
    const auto rounded = [&](int level) { return kRounder + static_cast<float>(level + format_.zero); };
    // As data, so that layers which differ only in these share a kernel.
    const Tensor numbers = Tensor::allocate(DType::F32, {3});
    std::ranges::copy(std::array{plan.step, 1 / plan.step, rounded(plan.zero)}, numbers.data<float>());
    const BufferId scale = lowering_.program.addWeight(input_.node->name + ".scale", numbers);
    const Expr step = lowering_.program.load(scale, {0});
    const Expr inverse = lowering_.program.load(scale, {1});
    const Expr shift = lowering_.program.load(scale, {2});
    store(
        [&](const Shape& i) {
          const Expr level = Expr::apply(ScalarOp::Fma, {value_(i), inverse, shift});
          const Expr raised =
              isNonNegative(*input_.node) ? level : apply(ScalarOp::Max, level, real(rounded(INT8_MIN)));
          return lowBits(apply(ScalarOp::Min, raised, real(rounded(INT8_MAX))));
        },
        &marks);
    staged.step = {marks.sizes(), [&](const Shape& i) { return apply(ScalarOp::Add, marks.at(i), step); }};
    if (plan.zero + format_.zero != 0) staged.zero = {{}, [&](const Shape&) { return zeroOf(shift); }};
  }

  /// An image's extreme is found line by line first, so that threads share the work.
  Lowered extremeOfRows(Combiner combiner) {
    const size_t lineDim = input_.rowDims + 1;
    const bool byLines = lineDim < sizes_.size();
    Shape lines = leading(input_.rowDims);
    if (byLines) lines[lineDim] = sizes_[lineDim];
    Shape within = sizes_;
    for (size_t dim = 0; dim < sizes_.size(); ++dim)
      within[dim] = dim < input_.rowDims || dim == lineDim ? 1 : sizes_[dim];
    Lowered ofLines = lowering_.reduce(DType::F32, lines, within, combiner, [&](Shape i, const Shape& r) {
      for (size_t dim = 0; dim < i.size(); ++dim) i[dim] += r[dim];
      return value_(i);
    });
    if (!byLines) return ofLines;
    return lowering_.reduce(
        DType::F32, leading(input_.rowDims), {lines[lineDim]}, combiner,
        [&](const Shape& i, const Shape& r) { return ofLines.at(with(i, lineDim, r[0])); });
  }

  /// An infinity or NaN reaches the step, and through it the row's results.
  void storeRows() {
    // Two fewer than there are, so that no rounding leaves the range.
    constexpr double kSteps = 253;
    const Shape rows = leading(input_.rowDims);
    const Lowered most = extremeOfRows(Combiner::Max);
    const Lowered least = isNonNegative(*input_.node) ? Lowered({}, [](const Shape&) { return real(0); })
                                                      : extremeOfRows(Combiner::Min);
    const auto below = [&](const Shape& i) { return apply(ScalarOp::Min, least.at(i), real(0)); };
    staged.step = computed(DType::F32, rows, [&](const Shape& i) {
      const Expr above = apply(ScalarOp::Mul, apply(ScalarOp::Max, most.at(i), real(0)), real(1 / kSteps));
      return apply(ScalarOp::Max,
                   apply(ScalarOp::Sub, above, apply(ScalarOp::Mul, below(i), real(1 / kSteps))),
                   real(kSmallestStep));
    });
    const Lowered shifts = computed(DType::F32, rows, [&](const Shape& i) {
      return apply(ScalarOp::Sub, real(kRounder + static_cast<float>(format_.zero - INT8_MAX)),
                   apply(ScalarOp::Div, below(i), staged.step->at(i)));
    });
    store([&](const Shape& i) {
      return lowBits(Expr::apply(
          ScalarOp::Fma, {value_(i), apply(ScalarOp::Div, real(1), staged.step->at(i)), shifts.at(i)}));
    });
    staged.zero = {rows, [&](const Shape& i) { return zeroOf(shifts.at(i)); }};
  }

  void storeGroups(const Format& weights) {
    const size_t dim = input_.depthDim;
    const Shape groups = with(sizes_, dim, floorDiv(depth(), weights.group));
    const auto within = [&](const Shape& i, const Sym& place) {
      return with(i, dim, (i[dim] * weights.group) + place);
    };
    const Lowered largest = lowering_.reduce(
        DType::I32, groups, {weights.group}, Combiner::Max,
        [&](const Shape& i, const Shape& r) { return orderedMagnitude(value_(within(i, r[0]))); });
    const Lowered steps =
        computed(DType::F32, groups, [&](const Shape& i) { return stepFor(largest.at(i), INT8_MAX); });
    lowering_.program.buffers[steps.element()->buffer].strides = contiguousStrides(groups);
    Shape extents = groups;
    extents.emplace_back(weights.group);
    lowering_.addStore(extents, [&](const Shape& axes) {
      const Shape group(axes.begin(), axes.end() - 1);
      const Shape i = within(group, axes.back());
      return Store{lowering_.program.load(staged.buffer, i),
                   levelOf(value_(i), steps.at(group), format_.element)};
    });
    staged.step = steps;
    if (weights.zero == 0) return;
    staged.start = lowering_.reduce(
        DType::I32, groups, {weights.group}, Combiner::Sum, [&](const Shape& i, const Shape& r) {
          return apply(ScalarOp::Mul,
                       Expr::cast(lowering_.program.load(staged.buffer, within(i, r[0])), DType::I32),
                       Expr::constant(-weights.zero, DType::I32));
        });
  }

  Lowering& lowering_;
  Lowered source_;
  Activations input_;
  Format format_;
  Shape sizes_;
  Element value_;
};

}  // namespace

Staged stageFloats(Lowering& lowering, const Activations& input) {
  const auto [entry, isNew] = lowering.staged.try_emplace({input.node, fmt::format("{}", input.depthDim)});
  if (isNew) {
    Stager stager(lowering, input, kBf16Pairs);
    stager.storeFloats();
    entry->second = stager.staged;
  }
  return entry->second;
}

Staged stageLevels(Lowering& lowering, const Activations& input, const Format& format, const Format& weights,
                   const InputPlan& plan, std::optional<BufferId> smoothing) {
  std::string how = fmt::format("{} {} {} {} {} {} ", input.depthDim, format.name, weights.zero,
                                fmt::underlying(plan.scaling), plan.step, plan.zero);
  if (smoothing) {
    const auto factors = lowering.program.buffers[*smoothing].data.bytes();
    how.append(reinterpret_cast<const char*>(factors.data()), factors.size());
  }
  const auto [entry, isNew] = lowering.staged.try_emplace({input.node, how});
  if (isNew) {
    Stager stager(lowering, input, format);
    stager.storeLevels(plan, weights, smoothing);
    entry->second = stager.staged;
  }
  return entry->second;
}

std::vector<float> smoothingFromGains(const Lowering& lowering, const Node& node) {
  const Node& source = sourceOf(node);
  if (primitiveFromTarget(source.target) != Primitive::Map ||
      toScalarOp(argument(source, "function")) != ScalarOp::Mul || source.meta().sizes.empty() ||
      source.meta().sizes.back() != node.meta().sizes.back())
    return {};
  const Shape axes = makeAxes("i", source.meta().sizes);
  for (const Arg& operand : argument(source, "operands").toList()) {
    if (!operand.is<Node*>()) continue;
    const Expr load = withoutWidening(lowering.values.at(operand.toNode()).at(axes));
    if (!load.isDirectLoad() || load->indices != Shape{axes.back()}) continue;
    const Buffer& buffer = lowering.program.buffers[load->buffer];
    if (buffer.role != Buffer::Role::Weight || !buffer.data.defined() ||
        buffer.sizes[0] != axes.back().extent())
      continue;
    const Tensor gains = prim::copy(prim::map(ScalarOp::Cast, {buffer.data}, DType::F32), {1});
    if (!isFinite(gains)) return {};
    std::vector<float> factors(gains.numel().value());
    std::ranges::transform(std::span(gains.data<const float>(), factors.size()), factors.begin(),
                           [](float gain) { return std::abs(gain); });
    std::vector<float> sorted = factors;
    std::ranges::sort(sorted);
    const float median = sorted[sorted.size() / 2];
    if (median == 0 || median == sorted.back()) return {};
    for (float& factor : factors) factor = std::sqrt(median / std::clamp(factor, median, median * kMostGain));
    return factors;
  }
  return {};
}

std::set<const Node*> findShortcuts(const Graph& graph) {
  // A smaller image stays in a core's cache, so rounding it would cost accuracy and save no time.
  constexpr int64_t kFewestElements = int64_t{1} << 17;
  const Users users(graph);
  const auto convolves = [](const Node* user) {
    return primitiveFromTarget(user->target) == Primitive::Convolution;
  };
  std::set<const Node*> shortcuts;
  for (const auto& node : graph.nodes()) {
    if (node->kind != Node::Kind::CallFunction || node->annotation.kind != Annotation::Kind::Tensor ||
        node->meta().dtype != DType::F32 || estimate(product(node->meta().sizes)) < kFewestElements)
      continue;
    const auto mayRound = [&](const Node* user) {
      const auto primitive = primitiveFromTarget(user->target);
      if (primitive == Primitive::Pad) return std::ranges::all_of(users.of(*user), convolves);
      return convolves(user) ||
             (primitive == Primitive::Map && toScalarOp(argument(*user, "function")) == ScalarOp::Add);
    };
    if (std::ranges::all_of(users.of(*node), mayRound)) shortcuts.insert(node.get());
  }
  return shortcuts;
}

void shareWithShortcut(Lowering& lowering, const Activations& input, const Staged& staged,
                       std::optional<BufferId> smoothing) {
  const bool isPadded = input.node->kind == Node::Kind::CallFunction &&
                        primitiveFromTarget(input.node->target) == Primitive::Pad;
  const Node* source = isPadded ? &ingot::input(*input.node, "self") : input.node;
  if (lowering.shortcuts.erase(source) == 0) return;
  const Shape& sizes = source->meta().sizes;
  const Shape before = isPadded ? argument(*input.node, "before").toShape() : Shape(sizes.size());
  const auto element = [&](Shape i) {
    for (size_t dim = 0; dim < i.size(); ++dim) i[dim] += before[dim];
    Expr stored = Expr::cast(lowering.program.load(staged.buffer, i), DType::F32);
    if (!staged.step) return stored;
    Expr step = staged.step->at(i);
    if (smoothing) step = apply(ScalarOp::Div, step, lowering.program.load(*smoothing, {i[input.depthDim]}));
    return apply(
        ScalarOp::Mul,
        staged.zero ? apply(ScalarOp::Sub, stored, Expr::cast(staged.zero->at(i), DType::F32)) : stored,
        step);
  };
  lowering.values.at(source) = lowering.contentsOf(lowering.compute(DType::F32, sizes, element));
}

Expr pairWord(const std::function<Expr(const Sym& position)>& element, const Sym& first, const Sym& extent) {
  return joined(element, first, extent, 2, DType::I32);
}

Expr bf16Word(const std::function<Expr(const Sym& position)>& element, const Sym& first, const Sym& extent) {
  return pairWord([&](const Sym& position) { return Expr::roundForProduct(element(position)); }, first,
                  extent);
}

Expr orderedMagnitude(const Expr& value) {
  return Expr::bitcast(Expr::apply(ScalarOp::Abs, {value}), DType::I32);
}

Expr stepFor(const Expr& largest, double levels) {
  return Expr::apply(ScalarOp::Fma,
                     {Expr::bitcast(largest, DType::F32), real(1 / levels), real(kSmallestStep)});
}

Expr levelOf(const Expr& value, const Expr& step, DType dtype) {
  const Expr rounded =
      Expr::apply(ScalarOp::Fma, {value, apply(ScalarOp::Div, real(1), step), real(kRounder)});
  return Expr::cast(Expr::bitcast(rounded, DType::I32), dtype);
}

std::optional<InputPlan> planInGraph(const Node& node) {
  const auto scaled = withConstant(sourceOf(node), ScalarOp::Mul);
  if (!scaled || scaled->first->meta().dtype != DType::F32 ||
      !std::isnormal(static_cast<float>(scaled->second)) || scaled->second < 0)
    return std::nullopt;
  const auto shifted = withConstant(*scaled->first, ScalarOp::Sub);
  const Node& cast = shifted ? *shifted->first : *scaled->first;
  if (primitiveFromTarget(cast.target) != Primitive::Map ||
      toScalarOp(argument(cast, "function")) != ScalarOp::Cast)
    return std::nullopt;
  const Arg& levels = argument(cast, "operands").toList()[0];
  const DType dtype = levels.is<Node*>() ? levels.toNode()->meta().dtype : DType::F32;
  const double zero = (shifted ? shifted->second : 0) + (dtype == DType::U8 ? INT8_MIN : 0);
  if ((dtype != DType::U8 && dtype != DType::I8) || zero != std::round(zero) || zero < INT8_MIN ||
      zero > INT8_MAX)
    return std::nullopt;
  return InputPlan{.step = static_cast<float>(scaled->second), .zero = static_cast<int>(zero)};
}

}  // namespace ingot::loop
