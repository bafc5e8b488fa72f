#include <algorithm>

#include "ir/loop/work.h"
#include "passes/loop/analysis/checks.h"
#include "passes/loop/analysis/precedence.h"
#include "passes/loop/passes.h"

namespace ingot::loop {
namespace {

constexpr size_t kMostParts = 6;
/// A kernel that moved further up would keep its results alive for long.
constexpr size_t kMostLaunchesPassed = 4;
/// Beside a product, a plain kernel gets as few blocks on each multiprocessor as the product does.
constexpr int64_t kMostPointsBesideProduct = int64_t{1} << 17;
constexpr int64_t kMostPoints = int64_t{1} << 21;
/// A longer reduction of few rows wants more threads than a shared launch gives it.
constexpr int64_t kLongestRow = 8192;
constexpr int64_t kManyRows = 128;
/// Every block repeats a prologue, and holds what it stores.
constexpr int64_t kMostPrologueBytes = int64_t{24} * 1024;

using Launch = std::vector<Kernel>;

bool isProduct(const Kernel& kernel) { return kernel.leader().is<Contraction>(); }

bool isShort(const Kernel& kernel, int64_t mostPoints) {
  if (isProduct(kernel)) return isShortProduct(kernel.leader());
  return std::ranges::all_of(kernel.nests, [&](const Nest& nest) {
    return nest.is<Pointwise, Reduce>() && estimatePoints(nest.axes) <= mostPoints &&
           estimatePoints(nest.axes) * estimatePoints(nest.serialAxes) <= mostPoints &&
           (bounds(countOf(nest.serialAxes)).max <= kLongestRow || estimatePoints(nest.axes) >= kManyRows);
  });
}

bool canShare(const Launch& launch, const Kernel& kernel) {
  const int64_t mostPoints =
      isProduct(kernel) || std::ranges::any_of(launch, isProduct) ? kMostPointsBesideProduct : kMostPoints;
  return isShort(kernel, mostPoints) &&
         std::ranges::all_of(launch, [&](const Kernel& other) { return isShort(other, mostPoints); });
}

/// With more rows, each thread keeps its own from step to step, and a merged product would deal them out
/// anew.
bool isLedByWeights(const Kernel& kernel) {
  if (kernel.nests.size() > 1 || !isProduct(kernel)) return false;
  const Nest& nest = kernel.leader();
  return estimatePoints(ProductAxes(nest).rows) <=
         estimatePoints(nest.serialAxes) * nest.as<Contraction>().depth();
}

bool projectsSameInput(const Launch& launch, const Kernel& kernel) {
  if (!isLedByWeights(launch.front()) || !isLedByWeights(kernel)) return false;
  const auto& first = launch.front().leader().as<Contraction>();
  const auto& second = kernel.leader().as<Contraction>();
  return first.left == second.left && first.right.format == second.right.format;
}

Kernel sideBySide(Launch launch) {
  if (launch.size() == 1) return std::move(launch.front());
  // The first part gives the name.
  if (const auto product = std::ranges::find_if(launch, isProduct); product != launch.end())
    std::iter_swap(launch.begin(), product);
  Kernel merged;
  for (Kernel& kernel : launch) {
    merged.parts.push_back({kernel.nests.size(), kernel.sharedAxes});
    std::ranges::move(kernel.nests, std::back_inserter(merged.nests));
    merged.locals.insert(merged.locals.end(), kernel.locals.begin(), kernel.locals.end());
  }
  return merged;
}

/// Moves each kernel up to the first launch that it need not follow and may share.
void runSideBySide(Program& program, bool (*shares)(const Launch&, const Kernel&)) {
  Precedence precedence(program);
  std::vector<Launch> launches;
  for (Kernel& kernel : std::exchange(program.kernels, {})) {
    size_t slot = std::max(precedence.firstSlotFor(kernel.nests),
                           launches.size() - std::min(launches.size(), kMostLaunchesPassed));
    while (slot < launches.size() && (launches[slot].size() == kMostParts || !shares(launches[slot], kernel)))
      ++slot;
    if (slot == launches.size()) launches.emplace_back();
    precedence.place(kernel.nests, slot);
    launches[slot].push_back(std::move(kernel));
  }
  for (Launch& launch : launches) program.kernels.push_back(sideBySide(std::move(launch)));
}

/// Whether `next` changes something that `nest` reads, or must not start unless `nest` passes its checks.
bool mustFinishBefore(const Nest& nest, const Kernel& next, const Program& program) {
  const std::vector<Expr> reads = nest.reads();
  return std::ranges::any_of(next.nests, [&](const Nest& later) {
    const auto isRead = [&](const Store& store) {
      return std::ranges::any_of(reads,
                                 [&](const Expr& load) { return load->buffer == store.target->buffer; });
    };
    return std::ranges::any_of(later.stores, isRead) ||
           (mayFail(nest) && writesLastingBuffer(later, program));
  });
}

/// The kernel after `position` with the one there as its prologue, as for a norm before a decode step's
/// projections.
std::optional<Kernel> withPrologue(const Program& program, size_t position,
                                   const std::vector<std::set<size_t>>& users) {
  const Kernel& first = program.kernels[position];
  const Kernel& next = program.kernels[position + 1];
  const auto streams = [](const Nest& nest) { return nest.is<Contraction>() && hasFewRows(nest); };
  if (!first.parts.empty() || isProduct(first) || !isShort(first, kMostPrologueBytes) ||
      !std::ranges::all_of(next.nests, streams))
    return std::nullopt;
  Kernel merged = first;
  int64_t bytes = 0;
  for (const Nest& nest : first.nests) {
    if (mustFinishBefore(nest, next, program)) return std::nullopt;
    for (const Store& store : nest.stores) {
      const BufferId id = store.target->buffer;
      const Buffer& buffer = program.buffers[id];
      const auto local = std::ranges::find(merged.locals, id, &std::pair<BufferId, int64_t>::first);
      const Sym elements = local != merged.locals.end() ? local->second : buffer.span();
      if (!buffer.isInternal() || buffer.hasDisjointParts || !elements.isConstant() ||
          *users[id].begin() < position || *users[id].rbegin() > position + 1)
        return std::nullopt;
      if (local == merged.locals.end()) {
        // What only it uses would be taken for one row's.
        if (users[id].size() == 1) return std::nullopt;
        merged.locals.emplace_back(id, elements.value());
      }
      bytes += elements.value() * byteSize(buffer.dtype);
    }
  }
  if (bytes > kMostPrologueBytes) return std::nullopt;
  merged.parts =
      next.parts.empty() ? std::vector<Kernel::Part>{{next.nests.size(), next.sharedAxes}} : next.parts;
  merged.parts.insert(merged.parts.begin(), {first.nests.size(), std::exchange(merged.sharedAxes, 0), true});
  merged.nests.insert(merged.nests.end(), next.nests.begin(), next.nests.end());
  merged.locals.insert(merged.locals.end(), next.locals.begin(), next.locals.end());
  return merged;
}

}  // namespace

void mergeProjections(Program& program) { runSideBySide(program, projectsSameInput); }

void mergeLaunches(Program& program) {
  runSideBySide(program, canShare);
  const std::vector<std::set<size_t>> users = findUsers(program);
  std::vector<Kernel> kernels;
  for (size_t position = 0; position < program.kernels.size(); ++position) {
    auto merged =
        position + 1 < program.kernels.size() ? withPrologue(program, position, users) : std::nullopt;
    kernels.push_back(merged ? std::move(*merged) : std::move(program.kernels[position]));
    if (merged) ++position;
  }
  program.kernels = std::move(kernels);
}

}  // namespace ingot::loop
