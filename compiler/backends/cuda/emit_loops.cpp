// Kernels without tiles. Each point of the shared axes, a row, goes to a team of threads, which may be one.
#include <algorithm>
#include <array>
#include <bit>

#include "compiler/backends/cuda/emitters.h"

namespace ingot::cuda {
namespace {

using loop::Expr;
using loop::Nest;

/// With more, a thread would have too few registers for a long expression.
constexpr int64_t kLargestTeam = 512;
/// An f32 sum of more terms than this in one thread is kept in f64.
constexpr int64_t kLongestF32Chain = 1024;
/// Repeating a longer expression for each lane would cost registers, and memory is not what it waits for.
constexpr int64_t kMostLaneCost = 1024;
/// A size that only the call tells may be large. With few rows, planning for that costs little.
constexpr int64_t kLongUnknown = int64_t{1} << 16;
constexpr int64_t kFewRows = 32;

int64_t lanesFor(std::span<const Sym> axes, std::span<const Expr> roots) {
  if (axes.empty()) return 1;
  const auto most =
      static_cast<uint64_t>(std::clamp<int64_t>(kMostLaneCost / (loop::costOf(roots) + 1), 1, 8));
  return lanesAlong(axes.back(), roots, static_cast<int64_t>(std::bit_floor(most)));
}

int64_t powerOfTwoFor(int64_t count) {
  return static_cast<int64_t>(
      std::bit_ceil(static_cast<uint64_t>(std::clamp<int64_t>(count, 1, kLargestTeam))));
}

std::string_view combinerName(Combiner combiner) {
  constexpr std::array kNames = {"Sum", "Prod", "Max", "Min", "ArgMax", "ArgMin"};
  return kNames[static_cast<size_t>(combiner)];
}

class RowEmitter {
 public:
  RowEmitter(const Site& site, const loop::Kernel& kernel)
      : site_(site), writer_(site.writer), kernel_(kernel) {}

  Launch run() {
    const Nest& first = kernel_.nests.front();
    const bool alone = kernel_.nests.size() == 1;
    const auto rowAxes = std::span(first.axes).first(alone ? first.axes.size() : kernel_.sharedAxes);
    const bool onlyStores = first.is<loop::Pointwise, loop::Update>();
    team_ = onlyStores ? 1 : teamSize(first);
    for (const Nest& nest : kernel_.nests)
      team_ = std::max(team_,
                       powerOfTwoFor(loop::estimatePoints(std::span(nest.axes).subspan(rowAxes.size())) / 8));
    if (site_.isShared && team_ > kWarp) team_ = kBlockThreads;
    const int64_t lanes = onlyStores ? lanesFor(rowAxes, first.expressions()) : 1;
    const int64_t threads = team_ > kWarp ? team_ : kBlockThreads;
    const int64_t teams = threads / team_;
    const Sym rows = *exactDiv(countOf(rowAxes), lanes);
    if (rows == 0) return {0, threads};

    const std::string own = team_ == 1 ? "threadIdx.x" : fmt::format("threadIdx.x / {}", team_);
    const std::vector<DType> types = typesOf(kernel_);
    for (const auto& [buffer, count] : kernel_.locals)
      site_.storage.makeLocal(buffer, types[buffer], count, teams, own);
    const Sym row =
        writer_.define("row", teams == 1 ? "block" : fmt::format("i64(block) * {} + {}", teams, own), rows);
    active_ = writer_.inRange(row, teams);
    if (team_ > 1) writer_.line("const int member = threadIdx.x % {};", team_);
    // Where there are teams, threads past the last row stay, because shuffles and barriers wait for them.
    writer_.when(team_ > 1 ? "" : std::exchange(active_, ""), [&] {
      const Point point = Point().with(rowAxes, writer_.split(row, rowAxes, lanes), lanes);
      for (const Nest& nest : kernel_.nests) {
        if (&nest != &first && team_ > 1) writer_.line("syncTeam<{}>();", team_);
        emitNest(nest, std::span(nest.axes).subspan(rowAxes.size()), point);
      }
    });
    return {ceilDiv(rows, teams), threads};
  }

 private:
  using Body = std::function<void(const Point&)>;

  void emitNest(const Nest& nest, std::span<const Sym> inner, const Point& row) {
    if (nest.is<loop::Scan>()) {
      emitScan(nest, row);
    } else if (nest.is<loop::Sort>()) {
      emitSort(nest, row);
    } else if (!nest.is<loop::Reduce>()) {
      share(inner, lanesFor(inner, nest.expressions()), team_, row, [&](const Point& point) {
        share(nest.serialAxes, 1, 1, point,
              [&](const Point& step) { Evaluator(writer_, step).store(nest.stores); });
      });
    } else if (inner.empty()) {
      emitReduction(nest, team_, row);
    } else if (teamSize(nest) >= team_ / 2) {
      writer_.loop("i", "0", countOf(inner), 1, [&](const Sym& i) {
        emitReduction(nest, team_, row.with(inner, writer_.split(i, inner)));
      });
    } else {
      share(inner, 1, team_, row, [&](const Point& point) { emitReduction(nest, 1, point); });
    }
  }

  /// Shares the points of `axes` among `threads`, which is the team or one.
  void share(std::span<const Sym> axes, int64_t lanes, int64_t threads, const Point& point,
             const Body& body) {
    if (threads == 1 && axes.size() > 1) {
      share(axes.first(1), 1, 1, point,
            [&](const Point& inner) { share(axes.subspan(1), lanes, 1, inner, body); });
      return;
    }
    writer_.when(threads == 1 ? "" : active_, [&] {
      writer_.loop("j", threads == 1 ? "0" : "member", *exactDiv(countOf(axes), lanes), threads,
                   [&](const Sym& j) { body(point.with(axes, writer_.split(j, axes, lanes), lanes)); });
    });
  }

  std::string identity(Combiner combiner, DType dtype) {
    return Evaluator(writer_, {}).evaluate(loop::identityOf(combiner, dtype))[0];
  }

  /// The last argument of the prelude's functions on teams.
  std::string scratchArgument(std::string_view type, int64_t threads) {
    if (threads <= kWarp) return "";
    const std::string name = writer_.fresh("scratch");
    writer_.line("__shared__ {} {}[{}];", type, name, threads / kWarp);
    return ", " + name;
  }

  void emitReduction(const Nest& nest, int64_t threads, Point point) {
    const auto& form = nest.as<loop::Reduce>();
    const DType given = form.element->dtype;
    const bool isLong = form.combiner == Combiner::Sum && given == DType::F32 &&
                        bounds(countOf(nest.serialAxes)).max > kLongestF32Chain * threads;
    const DType kept = isLong ? DType::F64 : given;
    const std::string type =
        form.findsPosition() ? fmt::format("Ranked<{}>", typeName(kept)) : std::string(typeName(kept));
    const std::string total = writer_.fresh("total");
    const std::string start = identity(form.combiner, kept);
    writer_.line("{} {} = {};", type, total, form.findsPosition() ? "{" + start + ", 0}" : start);
    const Sym position = loop::flatten(nest.serialAxes, loop::extentsOf(nest.serialAxes));
    share(nest.serialAxes, lanesFor(nest.serialAxes, nest.operands()), threads, point,
          [&](const Point& step) {
            const Values values = Evaluator(writer_, step).evaluate(Expr::cast(form.element, kept));
            for (int64_t lane = 0; lane < step.lanes; ++lane) {
              writer_.line("{0} = {1}::of({0}, {2});", total, combinerName(form.combiner),
                           form.findsPosition() ? fmt::format("{}{{{}, {}}}", type, values[lane],
                                                              writer_.index(step.at(position, lane)))
                                                : values[lane]);
            }
          });
    if (threads > 1)
      writer_.line("{0} = reduceTeam<{1}, {2}>({0}{3});", total, threads, combinerName(form.combiner),
                   scratchArgument(type, threads));
    point.reduced = {form.findsPosition() ? total + ".position" : isLong ? "float(" + total + ")" : total};
    writer_.when(threads == 1 ? "" : both(active_, "member == 0"),
                 [&] { Evaluator(writer_, point).store(nest.stores); });
  }

  void emitScan(const Nest& nest, const Point& row) {
    const auto& form = nest.as<loop::Scan>();
    const DType given = form.element->dtype;
    // PyTorch keeps running sums and products in f64.
    const bool widens =
        given == DType::F32 && (form.combiner == Combiner::Sum || form.combiner == Combiner::Prod);
    const DType kept = widens ? DType::F64 : given;
    const Sym& axis = nest.serialAxes[0];
    const std::string scratch = scratchArgument(typeName(kept), team_);
    writer_.line("{} carried = {};", typeName(kept), identity(form.combiner, kept));
    writer_.loop("start", "0", axis.extent(), team_, [&](const Sym& start) {
      const Sym step =
          team_ == 1 ? start : writer_.define("r", writer_.index(start) + " + member", axis.extent());
      const std::string inside = team_ == 1 ? "" : both(active_, writer_.inRange(step, team_));
      Point point = row.with(axis, step);
      writer_.line("{} running = {};", typeName(kept), identity(form.combiner, kept));
      writer_.when(inside, [&] {
        writer_.line("running = {};", Evaluator(writer_, point).evaluate(Expr::cast(form.element, kept))[0]);
      });
      writer_.line("running = scanTeam<{}, {}>(running, carried{});", team_, combinerName(form.combiner),
                   scratch);
      point.reduced = {fmt::format("{}(running)", typeName(given))};
      writer_.when(inside, [&] { Evaluator(writer_, point).store(nest.stores); });
    });
  }

  void emitSort(const Nest& nest, const Point& row) {
    const Sym& axis = nest.serialAxes[0];
    if (axis.extent() == 0) return;
    declareSortAccess(writer_, nest, row);
    writer_.line("sortTeam<{}>({}, {}, key, slot);", team_, writer_.index(axis.extent()),
                 active_.empty() ? "true" : active_);
  }

  const Site& site_;
  Writer& writer_;
  const loop::Kernel& kernel_;
  int64_t team_ = 1;
  /// Whether the team has a row.
  std::string active_;
};

}  // namespace

int64_t expectedLength(const Nest& nest) {
  const Sym length = countOf(nest.serialAxes);
  const int64_t typical = loop::estimate(length);
  if (bounds(countOf(nest.axes)).max > kFewRows) return typical;
  return std::max(typical, std::min(bounds(length).max, kLongUnknown));
}

int64_t teamSize(const Nest& nest) {
  const int64_t length = expectedLength(nest);
  if (nest.is<loop::Sort>()) return powerOfTwoFor(length / 2);
  const int64_t rows = std::max<int64_t>(loop::estimatePoints(nest.axes), 1);
  // Where neighbouring rows are neighbours in memory, neighbouring threads should take them.
  if (nest.serialAxes.empty() ||
      (rows >= kWarp && prefers(nest.axes.back(), nest.serialAxes.back(), nest.operands())))
    return 1;
  if (nest.is<loop::Scan>()) return length < kWarp / 2 ? 1 : std::max(kWarp, powerOfTwoFor(length / 8));
  const int64_t packs = length / lanesFor(nest.serialAxes, nest.operands());
  const int64_t wanted = std::max({kWarp, kEnoughThreads / rows, packs / 16});
  return powerOfTwoFor(std::min(wanted, packs / 2));
}

Launch emitLoops(const Site& site, const loop::Kernel& kernel) { return RowEmitter(site, kernel).run(); }

}  // namespace ingot::cuda
