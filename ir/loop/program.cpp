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

bool Kernel::uses(BufferId buffer) const {
  return std::ranges::any_of(nests, [&](const Nest& nest) {
    return std::ranges::any_of(loadsOf(nest.expressions()),
                               [&](const Expr& access) { return access->buffer == buffer; });
  });
}

std::vector<Kernel> Kernel::pieces() const {
  if (parts.empty()) return {*this};
  std::vector<Kernel> all;
  auto next = nests.begin();
  for (const Part& part : parts) {
    all.push_back(
        {.nests = {next, next + static_cast<ptrdiff_t>(part.length)}, .sharedAxes = part.sharedAxes});
    next += static_cast<ptrdiff_t>(part.length);
  }
  for (const auto& local : locals) {
    const auto usesIt = [&](const Kernel& piece) { return piece.uses(local.first); };
    if (std::ranges::count_if(all, usesIt) == 1) std::ranges::find_if(all, usesIt)->locals.push_back(local);
  }
  return all;
}

BufferId Program::add(Buffer buffer) {
  buffers.push_back(std::move(buffer));
  return static_cast<BufferId>(buffers.size()) - 1;
}

Expr Program::load(BufferId buffer, Shape indices) const {
  return Expr::load(buffer, buffers[buffer].dtype, std::move(indices));
}

BufferId Program::addWeight(std::string name, const Tensor& data, std::optional<Encoding> encoding) {
  return add({.role = Buffer::Role::Weight,
              .name = std::move(name),
              .dtype = data.dtype(),
              .sizes = data.sizes(),
              .strides = contiguousStrides(data.sizes()),
              .encoding = std::move(encoding),
              .data = data});
}

Expr Program::decode(BufferId buffer, const Shape& indices, const std::vector<Expr>& operands) const {
  const Encoding& encoding = *buffers[buffer].encoding;
  Expr level =
      encoding.unpack(Expr::load(buffer, buffers[buffer].dtype, encoding.wordAt(indices), operands), indices);
  if (!encoding.scales) return level;
  const auto loadFrom = [&](BufferId id, const Shape& place) {
    return Expr::cast(Expr::load(id, buffers[id].dtype, place, operands), DType::F32);
  };
  Expr scale = loadFrom(*encoding.scales, encoding.scaleAt(indices));
  if (encoding.smoothing)
    scale = Expr::apply(ScalarOp::Mul, {scale, loadFrom(*encoding.smoothing, {indices.back()})});
  const Expr zero = Expr::apply(ScalarOp::Mul, {scale, Expr::constant(-encoding.format.zero, DType::F32)});
  return encoding.format.zero == 0 ? Expr::apply(ScalarOp::Mul, {level, scale})
                                   : Expr::apply(ScalarOp::Fma, {level, scale, zero});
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
  constexpr int64_t kCoarseStep = 33;
  const auto typical = [](const Atom& leaf) {
    return std::max(leaf.range.min, std::min(kTypicalSize, leaf.range.max));
  };
  int64_t total = size.constantTerm();
  for (const Term& term : size.terms()) {
    Sym part = term.coefficient;
    for (const auto& factor : term.factors) {
      const Sym value = ingot::substitute(Sym::of(factor), typical);
      // A length such as `samples // 320` shows that its symbol is far larger than the typical one.
      const bool isCoarse = factor->kind == Atom::Kind::FloorDiv && factor->b.isConstant() &&
                            factor->b.value() >= kCoarseStep && value.value() < kTypicalSize;
      part *= isCoarse ? Sym(typical(*factor)) : value;
    }
    total = (total + part).value();
  }
  return total;
}

int64_t estimatePoints(std::span<const Sym> axes) { return estimate(countOf(axes)); }

}  // namespace ingot::loop
