#include <algorithm>

#include "passes/loop/analysis/uses.h"
#include "passes/loop/passes.h"

namespace ingot::loop {
namespace {

/// For all of one row's locals. A block with several rows has only short ones.
constexpr int64_t kMostBytes = int64_t{32} * 1024;

Sym withinRow(const Expr& access, std::span<const Sym> rowAxes) {
  return substitute(access->indices[0], rowAxes, Shape(rowAxes.size()));
}

/// How many elements one row has, if every access is to the row's own stretch of the buffer.
std::optional<int64_t> rowLength(const Kernel& kernel, BufferId buffer) {
  const auto rowAxes = std::span(kernel.nests.front().axes).first(kernel.sharedAxes);
  std::optional<Sym> start;
  int64_t length = 0;
  int64_t mostPoints = 0;
  for (const Nest& nest : kernel.nests) {
    mostPoints = std::max(mostPoints, estimatePoints(std::span(nest.axes).subspan(rowAxes.size())));
    for (const Expr& access : loadsOf(nest.expressions())) {
      if (access->buffer != buffer) continue;
      const Sym within = withinRow(access, rowAxes);
      const Sym own = access->indices[0] - within;
      bool isStart = access.isDirectLoad() && start.value_or(own) == own;
      forEachLeaf(own, [&](const Sym& leaf) {
        isStart =
            isStart && (leaf.asAtom()->kind == Atom::Kind::Symbol || std::ranges::count(rowAxes, leaf) > 0);
      });
      if (!isStart || bounds(within).min < 0 || bounds(within).max >= kMostBytes) return std::nullopt;
      start = own;
      length = std::max(length, bounds(within).max + 1);
    }
  }
  return length <= mostPoints ? std::optional(length) : std::nullopt;
}

}  // namespace

void keepRowsLocal(Program& program) {
  const std::vector<std::set<size_t>> users = findUsers(program);
  std::vector<int64_t> taken(program.kernels.size());
  for (BufferId id = 0; id < std::ssize(users); ++id) {
    if (users[id].size() != 1 || !program.buffers[id].isInternal()) continue;
    Kernel& kernel = program.kernels[*users[id].begin()];
    const auto length = kernel.nests.size() > 1 ? rowLength(kernel, id) : std::nullopt;
    int64_t& bytes = taken[*users[id].begin()];
    if (!length || bytes + (*length * byteSize(program.buffers[id].dtype)) > kMostBytes) continue;
    bytes += *length * byteSize(program.buffers[id].dtype);
    kernel.locals.emplace_back(id, *length);
    for (Nest& nest : kernel.nests) {
      nest.transform([&](const Expr& node) {
        if (!node.isLoad() || node->buffer != id) return node;
        return Expr::load(id, node->dtype, {withinRow(node, std::span(nest.axes).first(kernel.sharedAxes))});
      });
    }
  }
}

}  // namespace ingot::loop
