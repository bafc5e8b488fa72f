#include "compiler/backends/cuda/stages.h"

#include <algorithm>

#include "ir/loop/work.h"

namespace ingot::cuda {
namespace {

using loop::Expr;
using loop::Nest;

/// The least elements for each thread in one part of a reduction.
constexpr int64_t kShortestChain = 8;
constexpr int64_t kMostParts = 256;
/// The multiply-adds from which cuBLASLt is used, if it can do the epilogue too.
constexpr double kLibraryWork = 0x1p20;
/// A sort's runs grow by this factor in each pass. The last takes all that are left.
constexpr int64_t kMergedRuns = 16;
constexpr int64_t kLongestRunForAnySize = int64_t{1} << 22;

Expr apply(ScalarOp op, const Expr& a, const Expr& b) { return Expr::apply(op, {a, b}); }

Shape joined(const Sym& first, Shape rest) {
  rest.insert(rest.begin(), first);
  return rest;
}

class Planner {
 public:
  Planner(const loop::Signature& signature, bool allowsTf32, bool isGuarded)
      : signature_(signature), allowsTf32_(allowsTf32), isGuarded_(isGuarded) {}

  Stages run() {
    const Nest& nest = signature_.kernel.nests.front();
    const bool alone = signature_.kernel.nests.size() == 1;
    if (alone && nest.is<loop::Reduce>()) {
      reduce(nest);
    } else if (alone && nest.is<loop::Contraction>()) {
      contract(nest);
    } else if (nest.is<loop::Sort>()) {
      sort(nest);
    } else {
      result_.stages.push_back({signature_.kernel});
    }
    return std::move(result_);
  }

 private:
  Stage& add(Nest nest) {
    nest.renameAxes();
    return result_.stages.emplace_back(Stage{{.nests = {std::move(nest)}}});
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
    const auto& form = nest.as<loop::Reduce>();
    const DType dtype = form.element->dtype;
    Nest first = nest;
    first.stores.clear();
    first.substitute(Shape{whole}, Shape{min(position, whole.extent() - 1)});
    Expr& element = std::get<loop::Reduce>(first.form).element;
    if (within.extent() * parts != whole.extent()) {
      const Expr exists = apply(ScalarOp::Lt, Expr::index(position), Expr::index(whole.extent()));
      element = Expr::apply(ScalarOp::Where, {exists, element, loop::identityOf(form.combiner, dtype)});
    }
    first.axes = joined(part, nest.axes);
    first.serialAxes[which] = within;
    const Expr partial = temporary(dtype, first.axes);
    first.stores = {{partial, Expr::reduced(dtype)}};
    Nest second{loop::Reduce{form.combiner, partial}, nest.axes, {part}, nest.stores};
    if (form.findsPosition()) {
      // Each part gives its extreme and where that is. The second launch finds the part.
      Nest places = first;
      const Expr place = temporary(DType::I64, first.axes);
      places.stores = {{place, Expr::reduced(DType::I64)}};
      std::get<loop::Reduce>(first.form).combiner =
          form.combiner == Combiner::ArgMax ? Combiner::Max : Combiner::Min;
      const Expr winner = Expr::reduced(DType::I64);
      const Sym offset =
          loop::substitute(place->indices[0], Shape{part}, Shape{loop::indirectIndex(0, parts)});
      second.replaceReduced(apply(ScalarOp::Add,
                                  apply(ScalarOp::Mul, winner, Expr::index(countOf(first.serialAxes))),
                                  Expr::load(place->buffer, DType::I64, {offset}, {winner})));
      loop::Kernel& kernel = add(std::move(first)).kernel;
      places.renameAxes();
      kernel.sharedAxes = places.axes.size();
      kernel.nests.push_back(std::move(places));
    } else {
      add(std::move(first));
    }
    add(std::move(second));
  }

  void reduce(const Nest& nest) {
    const int64_t team = teamSize(nest);
    const int64_t threads = std::max<int64_t>(loop::estimatePoints(nest.axes), 1) * team;
    int64_t parts =
        std::min({kMostParts, kEnoughThreads / threads, expectedLength(nest) / team / kShortestChain});
    // Positions count in the order of the axes.
    const auto longest = nest.as<loop::Reduce>().findsPosition()
                             ? nest.serialAxes.begin()
                             : std::ranges::max_element(nest.serialAxes, {}, [](const Sym& axis) {
                                 return bounds(axis.extent()).max;
                               });
    if (parts < 4) {
      add(nest);
      return;
    }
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
    const loop::PlanHint& hint = nest.as<loop::Contraction>().hint;
    if (hint.tile != 0 || loop::estimateProducts(nest) < kLibraryWork) return false;
    if (auto whole = isGuarded_ ? std::nullopt : asLibraryMatmul(nest, allowsTf32_)) {
      add(nest).library = std::move(whole);
      return true;
    }
    if (loop::isShortProduct(nest) && hint.algorithm == 0) return false;
    // Where the epilogue starts by rounding the sum, the library may as well do that.
    const Expr rounded =
        Expr::cast(Expr::reduced(DType::F32), nest.as<loop::Contraction>().left.format.element);
    Nest epilogue{.axes = nest.axes, .stores = nest.stores};
    epilogue.transform(
        [&](const Expr& node) { return node == rounded ? Expr::constant(0, node->dtype) : node; });
    bool needsSum = false;
    loop::forEachNode(epilogue.expressions(),
                      [&](const Expr& node) { needsSum = needsSum || node->kind == Expr::Kind::Reduced; });
    const Expr result = needsSum ? Expr::reduced(DType::F32) : rounded;
    const Expr held = temporary(result->dtype, nest.axes);
    Nest product = nest;
    product.stores = {{held, result}};
    auto bare = asLibraryMatmul(product, allowsTf32_);
    if (!bare) {
      result_.temporaries.pop_back();
      return false;
    }
    add(std::move(product)).library = std::move(bare);
    epilogue.stores = nest.stores;
    epilogue.transform([&](const Expr& node) { return node == result ? held : node; });
    add(std::move(epilogue));
    return true;
  }

  void contract(Nest nest) {
    if (!loop::hasFewRows(nest)) {
      if (!callLibrary(nest)) add(std::move(nest));
    } else if (isVectorProduct(nest)) {
      add(std::move(nest));
    } else {
      const auto& form = nest.as<loop::Contraction>();
      nest.form =
          loop::Reduce{Combiner::Sum, apply(ScalarOp::Mul, Expr::cast(form.left.value, form.accumulator),
                                            Expr::cast(form.right.value, form.accumulator))};
      reduce(nest);
    }
  }

  void sort(const Nest& nest) {
    const Sym& length = nest.serialAxes[0].extent();
    if (expectedLength(nest) <= 2 * SortPass::kFirstRun) {
      add(nest);
      return;
    }
    SortPass pass{.to = 1};
    const int64_t longest =
        length.isConstant() ? length.value() : std::min(bounds(length).max, kLongestRunForAnySize);
    while (pass.merged != 0) {
      add(nest).sortPass = pass;
      const bool isLast = pass.merged * kMergedRuns >= longest;
      pass = {pass.merged, isLast ? 0 : pass.merged * kMergedRuns, pass.to, isLast ? 0 : 3 - pass.to};
    }
    add(nest).sortPass = pass;
  }

  const loop::Signature& signature_;
  bool allowsTf32_;
  bool isGuarded_;
  Stages result_;
};

}  // namespace

Stages stagesOf(const loop::Signature& signature, bool allowsTf32, bool isGuarded) {
  return Planner(signature, allowsTf32, isGuarded).run();
}

}  // namespace ingot::cuda
