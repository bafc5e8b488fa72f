#include "compiler/backends/cuda/stages.h"

#include <algorithm>
#include <limits>

#include "compiler/backends/cuda/emitters.h"

namespace ingot::cuda {
namespace {

using loop::Expr;
using loop::Nest;

/// With fewer rows, a product waits for its second operand, and a reduction streams that best.
constexpr int64_t kFewestTiledRows = 4;
/// The least that one part of a sum should be: elements for each thread, depth, and keys.
constexpr int64_t kShortestChain = 32;
constexpr int64_t kShortestDepth = 256;
constexpr int64_t kFewestKeys = 64;
constexpr int64_t kMostParts = 256;
constexpr int64_t kMostTiledParts = 8;
/// The multiply-adds from which cuBLASLt is used, and from which it repays a separate epilogue.
constexpr double kLibraryWork = 0x1p20;
constexpr double kLibraryWorkWithEpilogue = 0x1p24;

Expr apply(ScalarOp op, const Expr& a, const Expr& b) { return Expr::apply(op, {a, b}); }

Shape joined(const Sym& first, Shape rest) {
  rest.insert(rest.begin(), first);
  return rest;
}

/// The stores of `nest`, with `result` in place of what it reduces to.
Nest epilogueOf(const Nest& nest, const Expr& result) {
  Nest epilogue{.axes = nest.axes, .stores = nest.stores};
  epilogue.replaceReduced(result);
  return epilogue;
}

class Planner {
 public:
  Planner(const loop::Signature& signature, bool allowsTf32)
      : signature_(signature), allowsTf32_(allowsTf32) {}

  Stages run() {
    const Nest& nest = signature_.kernel.nests.front();
    const bool alone = signature_.kernel.nests.size() == 1;
    if (alone && nest.is<loop::Reduce>()) {
      reduce(nest);
    } else if (nest.is<loop::Contraction>()) {
      contract(nest);
    } else if (nest.is<loop::Attention>()) {
      attend(nest);
    } else {
      result_.stages.emplace_back(signature_.kernel);
    }
    return std::move(result_);
  }

 private:
  void add(Nest nest) {
    nest.renameAxes();
    result_.stages.emplace_back(loop::Kernel{.nests = {std::move(nest)}});
  }

  /// The element at `axes` of a new row-major buffer.
  Expr temporary(DType dtype, const Shape& axes) {
    result_.temporaries.push_back(countOf(axes) * byteSize(dtype));
    const auto id = static_cast<loop::BufferId>(signature_.buffers.size() + result_.temporaries.size() - 1);
    return Expr::load(id, dtype, {loop::flatten(axes, loop::extentsOf(axes))});
  }

  /// Cuts serial axis `which` into parts that run side by side, and then combines those.
  void addInParts(const Nest& nest, size_t which, int64_t parts) {
    const Sym& whole = nest.serialAxes[which];
    const Sym part = Sym::index("part", parts);
    const Sym within = Sym::index("within", ceilDiv(whole.extent(), parts));
    const Sym position = (part * within.extent()) + within;
    const auto* reduction = std::get_if<loop::Reduce>(&nest.form);
    const Combiner combiner = reduction == nullptr ? Combiner::Sum : reduction->combiner;
    const DType dtype =
        reduction == nullptr ? nest.as<loop::Contraction>().accumulator : reduction->element->dtype;
    Nest first = nest;
    first.stores.clear();
    first.substitute(Shape{whole}, Shape{min(position, whole.extent() - 1)});
    if (within.extent() * parts != whole.extent()) {
      const Expr exists = apply(ScalarOp::Lt, Expr::index(position), Expr::index(whole.extent()));
      Expr& element = std::get<loop::Reduce>(first.form).element;
      element = Expr::apply(ScalarOp::Where, {exists, element, loop::identityOf(combiner, dtype)});
    }
    first.axes = joined(part, nest.axes);
    first.serialAxes[which] = within;
    const Expr partial = temporary(dtype, first.axes);
    first.stores = {{partial, Expr::reduced(dtype)}};
    add(std::move(first));
    add({loop::Reduce{combiner, partial}, nest.axes, {part}, nest.stores});
  }

  void reduce(const Nest& nest) {
    const int64_t team = teamSize(nest);
    const int64_t threads = std::max<int64_t>(loop::estimatePoints(nest.axes), 1) * team;
    int64_t parts =
        std::min({kMostParts, kEnoughThreads / threads, expectedLength(nest) / team / kShortestChain});
    if (nest.as<loop::Reduce>().findsPosition() || parts < 4) {
      add(nest);
      return;
    }
    const auto longest = std::ranges::max_element(nest.serialAxes, {},
                                                  [](const Sym& axis) { return bounds(axis.extent()).max; });
    parts = std::min(parts, bounds(longest->extent()).max);
    // Equal parts need no test, and whole packs keep the accesses wide.
    for (int64_t fewer = parts; 2 * fewer > parts; --fewer) {
      if (!exactDiv(longest->extent(), 4 * fewer)) continue;
      parts = fewer;
      break;
    }
    addInParts(nest, longest - nest.serialAxes.begin(), parts);
  }

  bool callLibrary(const Nest& nest) {
    const double work = static_cast<double>(loop::estimatePoints(nest.axes)) *
                        static_cast<double>(loop::estimatePoints(nest.serialAxes));
    if (work < kLibraryWork) return false;
    if (auto whole = asLibraryMatmul(nest, allowsTf32_)) {
      result_.stages.emplace_back(std::move(*whole));
      return true;
    }
    if (work < kLibraryWorkWithEpilogue) return false;
    Nest product = nest;
    const Expr sum = temporary(DType::F32, nest.axes);
    product.stores = {{sum, Expr::reduced(DType::F32)}};
    auto bare = asLibraryMatmul(product, allowsTf32_);
    if (!bare) {
      result_.temporaries.pop_back();
      return false;
    }
    result_.stages.emplace_back(std::move(*bare));
    add(epilogueOf(nest, sum));
    return true;
  }

  void contract(Nest nest) {
    if (loop::estimatePoints(ProductAxes(nest).rows) < kFewestTiledRows) {
      const auto& form = nest.as<loop::Contraction>();
      nest.form =
          loop::Reduce{Combiner::Sum, apply(ScalarOp::Mul, Expr::cast(form.left.value, form.accumulator),
                                            Expr::cast(form.right.value, form.accumulator))};
      reduce(nest);
      return;
    }
    if (callLibrary(nest)) return;
    const int64_t most =
        std::min({kMostTiledParts, 2 * kEnoughBlocks / std::max<int64_t>(contractionBlocks(nest), 1),
                  loop::estimatePoints(nest.serialAxes) / kShortestDepth});
    for (int64_t parts = most; parts > 2; --parts) {
      for (size_t i = 0; i < nest.serialAxes.size(); ++i) {
        if (!exactDiv(nest.serialAxes[i].extent(), i + 1 == nest.serialAxes.size() ? 8 * parts : parts))
          continue;
        addInParts(nest, i, parts);
        return;
      }
    }
    add(std::move(nest));
  }

  /// With few queries, as in decoding, blocks share out the keys.
  void attend(const Nest& nest) {
    const Sym& keys = nest.serialAxes[0].extent();
    const int64_t expected =
        keys.isConstant() ? keys.value() : std::min(bounds(keys).max, kMostTiledParts * kFewestKeys);
    const int64_t parts =
        std::min({kMostTiledParts, kEnoughBlocks / std::max<int64_t>(attentionBlocks(nest), 1),
                  expected / kFewestKeys});
    if (parts < 4) {
      add(nest);
      return;
    }
    const Sym part = Sym::index("part", parts);
    const Shape rows = joined(part, {nest.axes.begin(), nest.axes.end() - 1});
    const Expr sums = temporary(DType::F32, joined(part, nest.axes));
    const Expr largest = temporary(DType::F32, rows);
    const Expr totals = temporary(DType::F32, rows);
    Nest first = nest;
    first.serialAxes.push_back(part);
    first.stores.clear();
    for (const Expr& target : {sums, largest, totals})
      first.stores.push_back({target, Expr::reduced(DType::F32)});
    add(std::move(first));

    const auto combine = [&](ScalarOp op, const Expr& term) {
      Expr total = substitute(term, Shape{part}, Shape{0});
      for (int64_t i = 1; i < parts; ++i) total = apply(op, total, substitute(term, Shape{part}, Shape{i}));
      return total;
    };
    const auto replace = [](const Expr& value, double from, double to) {
      return Expr::apply(ScalarOp::Where, {apply(ScalarOp::Eq, value, Expr::constant(from, DType::F32)),
                                           Expr::constant(to, DType::F32), value});
    };
    constexpr double kInfinity = std::numeric_limits<double>::infinity();
    const Expr shift = replace(combine(ScalarOp::Max, largest), -kInfinity, 0);
    const Expr weight = Expr::apply(ScalarOp::Exp, {apply(ScalarOp::Sub, largest, shift)});
    const Expr total = combine(ScalarOp::Add, apply(ScalarOp::Mul, weight, totals));
    add(epilogueOf(nest, apply(ScalarOp::Div, combine(ScalarOp::Add, apply(ScalarOp::Mul, weight, sums)),
                               nest.as<loop::Attention>().safe ? replace(total, 0, kInfinity) : total)));
  }

  const loop::Signature& signature_;
  bool allowsTf32_;
  Stages result_;
};

}  // namespace

Stages stagesOf(const loop::Signature& signature, bool allowsTf32) {
  return Planner(signature, allowsTf32).run();
}

}  // namespace ingot::cuda
