#include "ir/loop/program.h"

#include <algorithm>

#include "ir/support/error.h"

namespace ingot::loop {

Sym Buffer::span() const {
  if (*strides == contiguousStrides(sizes) || product(sizes) == 0) return product(sizes);
  Sym last = 0;
  for (size_t dim = 0; dim < sizes.size(); ++dim) last += (sizes[dim] - 1) * (*strides)[dim];
  return max(last + 1, 0);
}

Sym Buffer::offsetOf(const Shape& indices) const {
  Sym offset = 0;
  for (size_t dim = 0; dim < sizes.size(); ++dim) {
    if (sizes[dim] != 1) offset += indices[dim] * (*strides)[dim];
  }
  return offset;
}

std::vector<Expr> Nest::expressions() const {
  std::vector<Expr> all = operands;
  for (const Store& store : stores) all.insert(all.end(), {store.target, store.value});
  if (condition) all.push_back(*condition);
  return all;
}

std::vector<Expr> Nest::reads() const {
  std::vector<Expr> roots = operands;
  for (const Store& store : stores) {
    roots.push_back(store.value);
    roots.insert(roots.end(), store.target->operands.begin(), store.target->operands.end());
  }
  if (condition) roots.push_back(*condition);
  return loadsOf(roots);
}

void Nest::transform(const std::function<Expr(const Expr&)>& change) {
  const std::vector<Expr> changed = loop::transform(expressions(), change);
  auto next = changed.begin();
  for (Expr& operand : operands) operand = *next++;
  for (Store& store : stores) {
    store.target = *next++;
    store.value = *next++;
  }
  if (condition) condition = *next;
}

void Nest::substitute(std::span<const Sym> from, std::span<const Sym> to) {
  transform([&](const Expr& node) { return substituteInNode(node, from, to); });
}

void Nest::renameAxes() {
  Shape from = axes;
  from.insert(from.end(), serialAxes.begin(), serialAxes.end());
  axes = makeAxes("i", extentsOf(axes));
  serialAxes = makeAxes("r", extentsOf(serialAxes));
  Shape to = axes;
  to.insert(to.end(), serialAxes.begin(), serialAxes.end());
  if (from != to) substitute(from, to);
}

void Nest::inheritOrigins(const Nest& other) {
  for (const std::string& origin : other.origins) {
    if (std::ranges::find(origins, origin) == origins.end()) origins.push_back(origin);
  }
}

BufferId Program::add(Buffer buffer) {
  buffers.push_back(std::move(buffer));
  return static_cast<BufferId>(buffers.size()) - 1;
}

Expr Program::load(BufferId buffer, Shape indices) const {
  return Expr::load(buffer, buffers[buffer].dtype, std::move(indices));
}

Shape makeAxes(std::string_view prefix, const Shape& extents) {
  Shape axes;
  axes.reserve(extents.size());
  for (const Sym& extent : extents)
    axes.push_back(Sym::index(fmt::format("{}{}", prefix, axes.size()), extent));
  return axes;
}

Shape extentsOf(std::span<const Sym> axes) {
  Shape extents;
  extents.reserve(axes.size());
  for (const Sym& axis : axes) extents.push_back(axis.extent());
  return extents;
}

Sym flatten(const Shape& indices, const Shape& extents) {
  Sym position = 0;
  for (size_t dim = 0; dim < extents.size(); ++dim) {
    if (extents[dim] != 1) position = position * extents[dim] + indices[dim];
  }
  return position;
}

Shape unflatten(const Sym& position, const Shape& extents) {
  Shape indices(extents.size());
  if (product(extents) == 0) return indices;
  const auto outermost =
      std::ranges::find_if(extents, [](const Sym& extent) { return extent != 1; }) - extents.begin();
  Sym rest = position;
  for (int64_t dim = std::ssize(extents) - 1; dim >= outermost; --dim) {
    const Sym next = dim == outermost ? 0 : floorDiv(rest, extents[dim]);
    indices[dim] = rest - next * extents[dim];
    rest = next;
  }
  return indices;
}

int64_t estimate(const Sym& size) {
  static constexpr int64_t kTypicalSize = 128;
  const auto typical = [](const Atom& leaf) {
    return std::max(leaf.range.min, std::min(kTypicalSize, leaf.range.max));
  };
  return ingot::substitute(size, typical).value();
}

int64_t estimatePoints(std::span<const Sym> axes) { return estimate(product(extentsOf(axes))); }

}  // namespace ingot::loop
