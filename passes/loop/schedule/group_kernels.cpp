#include <algorithm>

#include "ir/loop/work.h"
#include "passes/loop/analysis/access_order.h"
#include "passes/loop/analysis/checks.h"
#include "passes/loop/analysis/precedence.h"
#include "passes/loop/analysis/uses.h"
#include "passes/loop/passes.h"
#include "passes/loop/schedule/fuse_window.h"

namespace ingot::loop {
namespace {

constexpr size_t kMostNests = 8;

/// Whether two accesses to one buffer can meet only within a row.
bool meetWithinRow(const Expr& a, const Expr& b, std::span<const Sym> rowAxes) {
  return std::ranges::all_of(rowAxes, [&](const Sym& axis) {
    for (size_t dim = 0; dim < a->indices.size(); ++dim) {
      if (a->indices[dim] == axis && b->indices[dim] == axis) return true;
    }
    return false;
  });
}

std::vector<UseCount> countUses(Program& program) {
  const Uses uses(program);
  std::vector<UseCount> counts;
  for (BufferId id = 0; id < std::ssize(program.buffers); ++id)
    counts.push_back({uses.readers(id).size(), uses.writers(id).size()});
  return counts;
}

/// Whether two products share their first operand, and the second's epilogue takes the first's result, as in
/// a gated MLP.
bool areTwins(const Nest& first, const Nest& second) {
  if (!first.is<Contraction>() || !second.is<Contraction>() || first.axes != second.axes ||
      first.serialAxes != second.serialAxes || first.serialAxes.size() != 1 || first.stores.size() != 1 ||
      first.as<Contraction>().left != second.as<Contraction>().left || !isShortProduct(first) ||
      ProductAxes(first).batch != ProductAxes(second).batch)
    return false;
  const Expr& held = first.stores[0].target;
  const auto disturbs = [&](const Store& store) {
    return !ofBuffer(loadsOf(first.expressions()), store.target->buffer).empty();
  };
  return held.isDirectLoad() && ofBuffer(loadsOf(second.expressions()), held->buffer) == std::vector{held} &&
         ofBuffer(loadsOf(second.operands()), held->buffer).empty() &&
         std::ranges::none_of(second.stores, disturbs);
}

bool canJoin(const Kernel& kernel, const Nest& nest, const Program& program, const Options& options) {
  if (options.target.mergesLaunches && kernel.nests.size() == 1 && areTwins(kernel.nests.front(), nest))
    return !mustFollowChecks(kernel, nest, program);
  const Shape& rows = kernel.nests.front().axes;
  if (kernel.nests.size() >= kMostNests || !reducesRows(kernel.nests.front(), program)) return false;
  if (!nest.is<Pointwise, Reduce>()) return false;
  if (nest.axes.size() < rows.size() || !std::equal(rows.begin(), rows.end(), nest.axes.begin()))
    return false;
  const int64_t rowLength =
      estimatePoints(std::span(nest.axes).subspan(rows.size())) * estimatePoints(nest.serialAxes);
  if (estimatePoints(rows) < options.target.fewRows && rowLength > options.target.longRow) return false;
  // Sharing every parallel axis would leave a column-wise reduction nothing to vectorize.
  if (nest.is<Reduce>() && nest.axes.size() == rows.size() && !reducesRows(nest, program)) return false;

  bool related = false;
  bool safe = true;
  const auto compare = [&](const Nest& writer, const Nest& other) {
    for (const Expr& access : loadsOf(other.expressions())) {
      for (const Store& store : writer.stores) {
        if (store.target->buffer != access->buffer) continue;
        related = true;
        safe = safe && meetWithinRow(store.target, access, rows);
      }
    }
  };
  for (const Nest& earlier : kernel.nests) {
    compare(earlier, nest);
    compare(nest, earlier);
  }
  return related && safe && !mustFollowChecks(kernel, nest, program);
}

}  // namespace

void groupKernels(Program& program, const Options& options) {
  const std::vector<UseCount> uses = countUses(program);
  std::vector<Nest> nests = std::exchange(program.nests, {});
  Precedence precedence(program);
  for (size_t position = 0; position < nests.size(); ++position) {
    if (auto fused = options.target.cacheBytes > 0
                         ? fuseWindow(program, std::span(nests).subspan(position), uses, options.target)
                         : std::nullopt) {
      program.kernels.push_back(std::move(fused->kernel));
      position += fused->length - 1;
      continue;
    }
    Nest& nest = nests[position];
    nest.renameAxes();
    // Only a kernel that the nest depends on can take it, and only the last of those.
    size_t slot =
        options.target.mergesLaunches ? precedence.firstSlotFor({&nest, 1}) : program.kernels.size();
    if (slot > 0 && canJoin(program.kernels[slot - 1], nest, program, options)) {
      Kernel& kernel = program.kernels[--slot];
      kernel.sharedAxes = kernel.nests.front().axes.size();
    } else {
      slot = program.kernels.size();
      program.kernels.emplace_back();
    }
    if (options.target.mergesLaunches) precedence.place({&nest, 1}, slot);
    program.kernels[slot].nests.push_back(std::move(nest));
  }
}

}  // namespace ingot::loop
