#include "passes/loop/weights/panels.h"

#include <algorithm>
#include <cstring>

#include "ir/primitives/primitives.h"

namespace ingot::loop {
namespace {

/// A view that repeats a weight's elements is not spelled out in the artifact beyond this size.
constexpr int64_t kMostRepeatedElements = int64_t{1} << 20;

/// `load` as a view of its weight with one dimension for each of `axes`, if it is affine in them.
std::optional<Tensor> viewOver(const Expr& load, const Tensor& data, const Shape& axes) {
  AffineMap map{.sizes = extentsOf(axes), .offsets = load->indices};
  for (const Sym& axis : axes) {
    for (Sym& rest : map.offsets) {
      const auto step = coefficientOf(rest, axis);
      if (!step || !step->isConstant() || !axis.extent().isConstant()) return std::nullopt;
      map.steps.push_back(*step);
      rest = rest - *step * axis;
    }
  }
  if (!std::ranges::all_of(map.offsets, &Sym::isConstant)) return std::nullopt;
  if (product(map.sizes).value() > std::max(data.numel().value(), kMostRepeatedElements)) return std::nullopt;
  return prim::affine(data, map);
}

/// From [batch..., columns, depth...] to [batch..., panels, depth..., kPanelWidth].
Tensor toPanels(Tensor view, int64_t columnDim) {
  Shape after(view.rank());
  after[columnDim] = mod(-view.size(columnDim), kPanelWidth);
  if (after[columnDim] != 0) view = prim::pad(view, Shape(view.rank()), after, 0);
  Shape sizes = view.sizes();
  sizes[columnDim] = floorDiv(sizes[columnDim], kPanelWidth);
  sizes.insert(sizes.begin() + columnDim + 1, kPanelWidth);
  Dims order;
  for (int64_t dim = 0; dim < std::ssize(sizes); ++dim) {
    if (dim != columnDim + 1) order.push_back(dim);
  }
  order.push_back(columnDim + 1);
  return contiguous(prim::permute(prim::reshape(view, sizes), order));
}

/// Joins each row's neighbours into words. `values` has one element of the format's type for each.
Tensor toWords(const Tensor& values, const Format& format) {
  Shape sizes = values.sizes();
  sizes.back() = floorDiv(sizes.back(), format.together);
  const Tensor words = Tensor::allocate(format.word(), sizes);
  const std::span<const std::byte> from = values.bytes();
  if (format.bits >= 8) {
    std::ranges::copy(from, words.bytes().begin());
    return words;
  }
  std::vector<int64_t> shifts;
  for (int position = 0; position < format.together; ++position)
    shifts.push_back(format.shiftOf(position).value());
  auto* word = words.data<uint32_t>();
  for (size_t first = 0; first < from.size(); first += shifts.size(), ++word) {
    for (size_t i = 0; i < shifts.size(); ++i)
      *word |= std::to_integer<uint32_t>(from[first + i]) << shifts[i];
  }
  return words;
}

Tensor as(const Tensor& tensor, DType dtype) {
  return tensor.dtype() == dtype ? tensor : prim::map(ScalarOp::Cast, {tensor}, dtype);
}

}  // namespace

Tensor contiguous(const Tensor& tensor) {
  return tensor.meta().isContiguous() ? tensor : prim::copy(tensor, contiguousStrides(tensor.sizes()));
}

Shape panelAxes(const Nest& nest) {
  Shape axes = ProductAxes(nest).batch;
  if (nest.as<Contraction>().condition)
    std::erase_if(axes,
                  [&](const Sym& axis) { return !dependsOn(nest.as<Contraction>().right.value, axis); });
  axes.push_back(nest.axes.back());
  axes.insert(axes.end(), nest.serialAxes.begin(), nest.serialAxes.end());
  return axes;
}

std::optional<Tensor> weightOf(const Nest& nest, const Program& program) {
  const Expr load = withoutWidening(nest.as<Contraction>().right.value);
  if (!load.isDirectLoad()) return std::nullopt;
  const Buffer& buffer = program.buffers[load->buffer];
  if (buffer.role != Buffer::Role::Weight || !buffer.data.defined()) return std::nullopt;
  return viewOver(load, buffer.data, panelAxes(nest));
}

BufferId encodeWeight(Program& program, const std::string& name, const Tensor& source, size_t columnDim,
                      const Format& format, Quantizer quantize) {
  const auto known = std::ranges::find_if(program.buffers, [&](const Buffer& buffer) {
    const std::optional<Encoding>& other = buffer.encoding;
    return other && other->source.defined() && other->source.storage() == source.storage() &&
           other->source.meta() == source.meta() && other->columnDim == columnDim && other->format == format;
  });
  if (known != program.buffers.end()) return static_cast<BufferId>(known - program.buffers.begin());

  const auto dim = static_cast<int64_t>(columnDim);
  Encoding encoding{.format = format, .columnDim = columnDim, .source = source};
  Tensor values = source;
  if (quantize != nullptr) {
    Shape columns(source.sizes().begin(), source.sizes().begin() + dim + 1);
    const Shape matrix = {product(columns), product(std::span(source.sizes()).subspan(columnDim + 1))};
    const auto [levels, scales] = quantize(prim::reshape(contiguous(as(source, DType::F32)), matrix), format);
    values = prim::reshape(levels, source.sizes());
    columns.push_back(scales.size(1));
    encoding.scales = program.addWeight(name + ".scales", toPanels(prim::reshape(scales, columns), dim));
  }
  values = as(values, format.element);
  if (format.together > 1) values = toWords(contiguous(values), format);
  return program.addWeight(name, toPanels(values, dim), std::move(encoding));
}

}  // namespace ingot::loop
