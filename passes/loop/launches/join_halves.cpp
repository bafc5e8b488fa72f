#include <algorithm>

#include "passes/loop/analysis/uses.h"
#include "passes/loop/passes.h"

namespace ingot::loop {
namespace {

/// Both halves are computed at each point.
constexpr int64_t kLargestCost = 8;

std::set<BufferId> buffersRead(const Nest& nest) {
  std::set<BufferId> buffers;
  for (const Expr& load : nest.reads()) buffers.insert(load->buffer);
  return buffers;
}

bool isCheapPart(const Nest& nest) {
  return nest.is<Pointwise>() && nest.stores.size() == 1 &&
         costOf({&nest.stores[0].value, 1}) <= kLargestCost;
}

/// One nest that fills the buffer, if the two fill its halves along one dimension.
std::optional<Nest> joined(const Nest& first, const Nest& second, const Buffer& buffer) {
  // Parts from different sources are better stored by the nests that produce those.
  if (!isCheapPart(first) || !isCheapPart(second) || first.axes != second.axes ||
      buffersRead(first) != buffersRead(second) || 2 * countOf(first.axes) != product(buffer.sizes))
    return std::nullopt;
  const Expr& low = first.stores[0].target;
  Shape high = second.stores[0].target->indices;
  const auto dim = static_cast<size_t>(std::ranges::mismatch(low->indices, high).in2 - high.begin());
  const auto half = dim < high.size() ? exactDiv(buffer.sizes[dim], 2) : std::nullopt;
  if (!half) return std::nullopt;
  high[dim] = high[dim] - *half;
  Shape plain = low->indices;
  std::erase(plain, 0);
  if (high != low->indices || plain != first.axes) return std::nullopt;

  Shape indices = makeAxes("i", buffer.sizes);
  std::ranges::replace_if(indices, [](const Sym& axis) { return axis.extent() == 1; }, Sym(0));
  Shape within = indices;
  within[dim] = mod(indices[dim], *half);
  const auto valueOf = [&](const Nest& part) {
    return substitute(part.stores[0].value, low->indices, within);
  };
  const Expr isHigh = Expr::exactly(
      {.kind = Expr::Kind::Integer, .dtype = DType::Bool, .integer = floorDiv(indices[dim], *half)});
  Nest nest{.axes = indices,
            .stores = {{Expr::load(low->buffer, low->dtype, indices),
                        Expr::apply(ScalarOp::Where, {isHigh, valueOf(second), valueOf(first)})}},
            .from = first.from};
  std::erase(nest.axes, 0);
  nest.from.inherit(second.from);
  return nest;
}

}  // namespace

void joinHalves(Program& program) {
  Uses uses(program);
  for (BufferId id = 0; id < std::ssize(program.buffers); ++id) {
    if (!program.buffers[id].hasDisjointParts || uses.writers(id).size() != 2) continue;
    const size_t first = *uses.writers(id).begin();
    const size_t second = *uses.writers(id).rbegin();
    auto nest = joined(program.nests[first], program.nests[second], program.buffers[id]);
    if (!nest) continue;
    uses.remove(first);
    uses.replace(second, std::move(*nest));
  }
  uses.finish();
}

}  // namespace ingot::loop
