#include "passes/loop/lower/lowering.h"

#include <algorithm>

#include "ir/support/error.h"

namespace ingot::loop {
namespace {

Shape withUnitAxesAsZero(const Shape& axes) {
  Shape indices = axes;
  std::ranges::replace_if(indices, [](const Sym& axis) { return axis.extent() == 1; }, Sym(0));
  return indices;
}

}  // namespace

Lowered::Lowered(Shape sizes, const std::function<Expr(const Shape& indices)>& element)
    : sizes_(std::move(sizes)), axes_(withUnitAxesAsZero(makeAxes("d", sizes_))), element_(element(axes_)) {}

Expr Lowered::at(const Shape& indices) const {
  INGOT_ASSERT(indices.size() >= sizes_.size());
  return substitute(element_, axes_, std::span(indices).last(sizes_.size()));
}

std::optional<BufferId> Lowered::wholeBuffer(const Program& program) const {
  if (!element_.isDirectLoad() || element_->indices != axes_) return std::nullopt;
  return program.buffers[element_->buffer].sizes == sizes_ ? std::optional(element_->buffer) : std::nullopt;
}

bool Lowering::isWeight(const Lowered& value) const {
  const Expr load = withoutWidening(value.element());
  return load.isLoad() && program.buffers[load->buffer].role == Buffer::Role::Weight;
}

BufferId Lowering::temporary(DType dtype, const Shape& sizes) {
  return program.add({.name = node->name, .dtype = dtype, .sizes = sizes});
}

Lowered Lowering::contentsOf(BufferId buffer) const {
  return {program.buffers[buffer].sizes, [&](const Shape& indices) { return program.load(buffer, indices); }};
}

void Lowering::add(Nest nest) {
  if (countOf(nest.axes) == 0) return;
  const bool keepsSerialAxis = nest.is<Scan, Sort>();
  nest.substitute(nest.axes, withUnitAxesAsZero(nest.axes));
  if (!keepsSerialAxis) nest.substitute(nest.serialAxes, withUnitAxesAsZero(nest.serialAxes));
  const auto isUnit = [](const Sym& axis) { return axis.extent() == 1; };
  if (!nest.isTiled()) {
    std::erase_if(nest.axes, isUnit);
    if (!keepsSerialAxis) std::erase_if(nest.serialAxes, isUnit);
  }
  nest.from = {node->name, node->source.module};
  if (!node->source.origin.empty()) nest.from.origins = {node->source.origin};
  program.nests.push_back(std::move(nest));
}

void Lowering::addStore(const Shape& extents, const std::function<Store(const Shape& axes)>& store) {
  const Shape axes = makeAxes("i", extents);
  add({.axes = axes, .stores = {store(axes)}});
}

BufferId Lowering::compute(DType dtype, const Shape& sizes,
                           const std::function<Expr(const Shape& indices)>& element) {
  const BufferId buffer = temporary(dtype, sizes);
  addStore(sizes, [&](const Shape& axes) {
    return Store{program.load(buffer, axes), Expr::cast(element(axes), dtype)};
  });
  return buffer;
}

BufferId Lowering::copy(const Lowered& value) {
  return compute(value.dtype(), value.sizes(), [&](const Shape& indices) { return value.at(indices); });
}

Lowered Lowering::inMemory(const Lowered& value, DType dtype) {
  if (value.element().isDirectLoad() && value.dtype() == dtype) return value;
  return contentsOf(compute(dtype, value.sizes(), [&](const Shape& indices) { return value.at(indices); }));
}

Lowered Lowering::reduce(DType dtype, const Shape& sizes, const Shape& reducedExtents, Combiner combiner,
                         const std::function<Expr(const Shape& indices, const Shape& reduced)>& element) {
  const BufferId buffer = temporary(dtype, sizes);
  const Shape axes = makeAxes("i", sizes);
  const Shape serialAxes = makeAxes("r", reducedExtents);
  const Reduce form{combiner, element(axes, serialAxes)};
  const Expr result = Expr::reduced(form.findsPosition() ? DType::I64 : form.element->dtype);
  add({form, axes, serialAxes, {{program.load(buffer, axes), Expr::cast(result, dtype)}}});
  return contentsOf(buffer);
}

int Lowering::fault(std::string_view message) {
  // The message goes into the artifact, which should not tell where its author keeps things.
  SourceInfo place = node->source;
  place.file.erase(0, place.file.find_last_of("/\\") + 1);
  const std::string source = place.str();
  program.faults.push_back(
      fmt::format("node {}: {}{}{}", node->name, message, source.empty() ? "" : "\n  from    ", source));
  return static_cast<int>(program.faults.size()) - 1;
}

Expr toMathType(const Expr& value) { return Expr::cast(value, mathType(value->dtype)); }

}  // namespace ingot::loop
