#include "passes/loop/weights/panels.h"

#include <fmt/format.h>

#include <algorithm>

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

/// From [batch..., columns, depth...] to [batch..., panels, depth..., panelWidth].
Tensor toPanels(Tensor view, const Weight& weight) {
  const auto columnDim = static_cast<int64_t>(weight.columnDim);
  Shape after(view.rank());
  after[columnDim] = mod(-view.size(columnDim), weight.panelWidth);
  if (after[columnDim] != 0) view = prim::pad(view, Shape(view.rank()), after, 0);
  Shape sizes = view.sizes();
  sizes[columnDim] = floorDiv(sizes[columnDim], weight.panelWidth);
  sizes.insert(sizes.begin() + columnDim + 1, weight.panelWidth);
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
  const auto stored = [zero = format.zero](std::byte level) {
    return static_cast<uint8_t>(std::to_integer<int>(level) + zero);
  };
  if (format.bits >= 8) {
    std::ranges::transform(from, words.data<uint8_t>(), stored);
    return words;
  }
  std::vector<int64_t> shifts;
  for (int position = 0; position < format.together; ++position)
    shifts.push_back(format.shiftOf(position).value());
  auto* word = words.data<uint32_t>();
  for (size_t first = 0; first < from.size(); first += shifts.size(), ++word) {
    for (size_t i = 0; i < shifts.size(); ++i) *word |= uint32_t{stored(from[first + i])} << shifts[i];
  }
  return words;
}

Tensor inWholeWords(const Tensor& view, const Format& format) {
  Shape after(view.rank());
  after.back() = mod(-view.size(-1), format.together);
  return after.back() == 0 ? view : prim::pad(view, Shape(view.rank()), after, 0);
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

std::optional<Weight> weightOf(const Nest& nest, const Program& program) {
  const Expr load = withoutWidening(nest.as<Contraction>().right.value);
  if (!load.isDirectLoad()) return std::nullopt;
  const Buffer& buffer = program.buffers[load->buffer];
  if (buffer.role != Buffer::Role::Weight || !buffer.data.defined()) return std::nullopt;
  const Shape axes = panelAxes(nest);
  const auto view = viewOver(load, buffer.data, axes);
  if (!view || view->numel() == 0) return std::nullopt;
  return Weight{buffer.name, *view, axes.size() - nest.serialAxes.size() - 1};
}

Tensor Weight::matrix(const Format& format) const {
  const Tensor values = contiguous(inWholeWords(as(view, DType::F32), format));
  const Sym columns = product(std::span(view.sizes()).first(columnDim + 1));
  return prim::reshape(values, {columns, floorDiv(values.numel(), columns)});
}

std::optional<BufferId> findEncoded(const Program& program, const Weight& weight, const Format& format) {
  const auto known = std::ranges::find_if(program.buffers, [&](const Buffer& buffer) {
    const std::optional<Encoding>& other = buffer.encoding;
    return other && other->source.defined() && other->source.rawData() == weight.view.rawData() &&
           other->source.meta() == weight.view.meta() && other->columnDim == weight.columnDim &&
           other->format == format;
  });
  if (known == program.buffers.end()) return std::nullopt;
  return static_cast<BufferId>(known - program.buffers.begin());
}

void adoptEncoded(Program& program, std::span<const Buffer> others) {
  for (Buffer buffer : others) {
    if (!buffer.encoding || !buffer.encoding->source.defined()) continue;
    Encoding& encoding = *buffer.encoding;
    for (std::optional<BufferId>* part :
         {&encoding.scales, &encoding.sums, &encoding.corrections, &encoding.smoothing}) {
      if (*part) *part = program.add(others[**part]);
    }
    program.add(std::move(buffer));
  }
}

BufferId encodeFloats(Program& program, const Weight& weight, const Format& format) {
  if (const auto known = findEncoded(program, weight, format)) return *known;
  Tensor values = as(weight.view, format.element);
  if (format.together > 1) values = toWords(contiguous(inWholeWords(values, format)), format);
  return program.addWeight(weight.name, toPanels(values, weight),
                           Encoding{.format = format,
                                    .columnDim = weight.columnDim,
                                    .panelWidth = weight.panelWidth,
                                    .source = weight.view});
}

BufferId encodeLevels(Program& program, const Weight& weight, const Levels& levels, Encoding encoding) {
  encoding.columnDim = weight.columnDim;
  encoding.panelWidth = weight.panelWidth;
  encoding.source = weight.view;
  encoding.scales = addForColumns(program, weight, "scales", levels.scales);
  Shape sizes = weight.view.sizes();
  sizes.back() += mod(-sizes.back(), encoding.format.together);
  const Tensor words = toWords(prim::reshape(levels.levels, sizes), encoding.format);
  return program.addWeight(weight.name, toPanels(words, weight), std::move(encoding));
}

BufferId addForColumns(Program& program, const Weight& weight, std::string_view role, const Tensor& values) {
  const auto columnDim = static_cast<int64_t>(weight.columnDim);
  Shape sizes(weight.view.sizes().begin(), weight.view.sizes().begin() + columnDim + 1);
  sizes.push_back(values.size(1));
  return program.addWeight(fmt::format("{}.{}", weight.name, role),
                           toPanels(prim::reshape(values, sizes), weight));
}

Nest packingNest(Program& program, const Shape& axes, const Encoding& encoding, const Expr& word,
                 const std::string& name) {
  const auto column = static_cast<int64_t>(encoding.columnDim);
  Shape sizes = extentsOf(axes);
  sizes[column] = ceilDiv(sizes[column], kPanelWidth);
  sizes.emplace_back(kPanelWidth);
  const BufferId buffer = program.add({.name = name,
                                       .dtype = word->dtype,
                                       .sizes = sizes,
                                       .strides = contiguousStrides(sizes),
                                       .encoding = encoding});
  Shape first = axes;
  first.back() *= encoding.format.together;
  Nest pack{.axes = axes, .stores = {{program.load(buffer, encoding.wordAt(first)), word}}};
  std::rotate(pack.axes.begin() + column, pack.axes.begin() + column + 1, pack.axes.end());
  return pack;
}

}  // namespace ingot::loop
