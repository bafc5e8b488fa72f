// The operators of torchvision's detection models.
#include "ir/ops/data_dependent.h"
#include "ir/ops/loops.h"
#include "ir/ops/taps.h"

namespace ingot::ops {
namespace {

/// Each trip keeps the best box that is still open, and closes those that overlap it.
Tensor suppressOverlaps(const Tensor& boxes, const Tensor& scores, const Tensor& threshold) {
  requireRank(boxes, 2, "the boxes");
  requireSizes(boxes, {boxes.size(0), 4}, "the boxes");
  requireSizes(scores, {boxes.size(0)}, "the scores");
  const Tensor order = prim::sort(scores, 0, true);
  const Tensor corners = transpose(indexSelect(widen(boxes), 0, order), 0, 1);
  const Tensor all = prim::full(scores.sizes(), true, DType::Bool, boxes.device());
  const Tensors operands = {corners, convert(threshold, DType::F64)};
  const Tensor kept = loopWhile(
      boxes.size(0), {~all, all, convert(0, DType::I64)}, operands, [](const Tensor&, const Tensors& v) {
        const Tensors each = chunk(v[3], 4);
        const Tensors best = chunk(lineAt(v[3], 1, v[2]), 4);
        const auto area = [](const Tensors& box) { return (box[2] - box[0]) * (box[3] - box[1]); };
        const auto shared = [&](size_t axis) {
          return maximum(minimum(each[axis + 2], best[axis + 2]) - maximum(each[axis], best[axis]), 0);
        };
        const Tensor overlap = shared(0) * shared(1);
        const Tensor places = coordinate(v[0], 0);
        const Tensor open =
            v[1] & gt(places, v[2]) &
            ~flatten(gt(convert(overlap / (area(best) + area(each) - overlap), DType::F64), v[4]));
        const Tensor next = amin(where(open, places, v[0].size(0)));
        return Tensors{v[0] | eq(places, v[2]), open, next, lt(next, v[0].size(0))};
      })[0];
  return indexSelect(order, 0, nonzeroCoordinates(kept)[0]);
}

/// `image` has its rows and columns at `dim` and after it, and `coordinates` index the others.
Tensor interpolate(const Tensor& image, Tensors coordinates, int64_t dim, const Taps& rows,
                   const Taps& columns) {
  Tensor total;
  for (const Tap& row : rows) {
    for (const Tap& column : columns) {
      coordinates[dim] = indexWithin(row.position, image.size(dim));
      coordinates[dim + 1] = indexWithin(column.position, image.size(dim + 1));
      const Tensor weight = row.weight * column.weight;
      // A tap without weight may have been moved onto a value that is not finite.
      const Tensor term = where(eq(weight, 0), 0, prim::gather(image, coordinates, false) * weight);
      total = total.defined() ? total + term : term;
    }
  }
  return total;
}

Tensor alignRegions(const Tensor& input, const Tensor& given, double scale, const Sym& height,
                    const Sym& width, int64_t ratio, bool aligned) {
  requireRank(input, 4);
  requireRank(given, 2, "the regions");
  requireSizes(given, {given.size(0), 5}, "the regions");
  // Samples are laid out as [region, bin's row, bin's column, row in the bin, column in the bin, channel].
  constexpr int64_t kRank = 6;
  const Tensor image = widen(input);
  const auto field = [&](int64_t i) { return along(convert(select(given, 1, i), image.dtype()), 0, kRank); };
  Tensor samples = convert(1, image.dtype());
  const auto tapsAlong = [&](int64_t axis, const Sym& bins) {
    const Sym& size = input.size(2 + axis);
    const Tensor start = (field(2 - axis) * scale) - (aligned ? 0.5 : 0);
    const Tensor extent = (field(4 - axis) * scale) - (aligned ? 0.5 : 0) - start;
    const Tensor bin = (aligned ? extent : maximum(extent, 1)) / bins;
    const Tensor count = ratio > 0 ? convert(ratio, image.dtype()) : -floor(-bin);
    const Sym most =
        ratio > 0 ? Sym(ratio) : prim::readSize(amax(prim::pad(flatten(count), {0}, {1}, 1)), {.min = 1});
    const Tensor inBin = along(arange(most, input.device()), 3 + axis, kRank);
    const Tensor point = start + (along(arange(bins, input.device()), 1 + axis, kRank) * bin) +
                         ((convert(inBin, image.dtype()) + 0.5) * bin / count);
    samples = samples * count;
    Taps taps = linearTaps(clamp(point, 0, size - 1));
    for (Tap& tap : taps)
      tap.weight = where(lt(inBin, count) & ge(point, -1) & le(point, size), tap.weight, 0);
    return taps;
  };
  const Taps rows = tapsAlong(0, height);
  const Taps columns = tapsAlong(1, width);
  const Tensors coordinates = {convert(field(0), DType::I64), arange(input.size(1), input.device()), {}, {}};
  const Tensor means =
      sum(interpolate(image, coordinates, 2, rows, columns), {3, 4}, true) / maximum(samples, 1);
  return inFormat(convert(permute(dropDims(means, {3, 4}), {0, 3, 1, 2}), input.dtype()));
}

Tensor convolveDeformed(const Args& args) {
  const Tensor input = widen(args[0].toTensor());
  const Tensor weight = widen(args[1].toTensor());
  const Tensor offsets = widen(args[2].toTensor());
  for (const Tensor& x : {input, weight, offsets}) requireRank(x, 4);
  const int64_t groups = args[11].toInt();
  const int64_t offsetGroups = args[12].toInt();
  if (groups < 1 || offsetGroups < 1) fail("the numbers of groups must be positive");
  // Samples are laid out as [image, offset group, channel, tap's row, tap's column, row, column].
  constexpr int64_t kRank = 7;
  const Shape plane = trailingSizes(offsets, 2);
  const Shape sizes = joined({input.size(0), offsetGroups, 1, weight.size(2), weight.size(3)}, plane);
  const Tensor shifts = reshape(offsets, joined({sizes.begin(), sizes.end() - 2}, joined({2}, plane)));
  const auto range = [&](const Sym& size, int64_t dim) {
    return along(arange(size, input.device()), dim, kRank);
  };
  const auto tapsAlong = [&](int64_t axis) {
    const Tensor grid = (range(plane[axis], 5 + axis) * args[5 + axis].toSym()) - args[7 + axis].toSym() +
                        (range(weight.size(2 + axis), 3 + axis) * args[9 + axis].toSym());
    Taps taps = linearTaps(grid + select(shifts, 5, axis));
    for (Tap& tap : taps)
      tap.weight = where(lt(tap.position, 0) | ge(tap.position, input.size(2 + axis)), 0, tap.weight);
    return taps;
  };
  const Sym channels = floorDiv(input.size(1), offsetGroups);
  const Tensors coordinates = {
      range(input.size(0), 0), (range(offsetGroups, 1) * channels) + range(channels, 2), {}, {}};
  Tensor samples = interpolate(input, coordinates, 2, tapsAlong(0), tapsAlong(1));
  if (args[13].toBool()) samples = samples * reshape(widen(args[3].toTensor()), sizes);
  const Tensor filters = reshape(weight, {weight.size(0), product(trailingSizes(weight, 3)), 1, 1});
  const Tensor columns = reshape(samples, joined({input.size(0), groups * filters.size(1)}, plane));
  const Tensor result =
      prim::convolution(columns, filters, {1, 1}, {1, 1}, groups) + along(widen(args[4].toTensor()), 1, 4);
  return convert(result, args[0].toTensor().dtype());
}

}  // namespace

void addDetectionOperators(OperatorTable& table) {
  table.add("torchvision::nms(Tensor dets, Tensor scores, float iou_threshold) -> Tensor", suppressOverlaps);
  table.add(
      "torchvision::roi_align(Tensor input, Tensor rois, float spatial_scale, SymInt pooled_height, SymInt "
      "pooled_width, int sampling_ratio, bool aligned) -> Tensor",
      alignRegions);
  table.addUntyped(
      "torchvision::deform_conv2d(Tensor input, Tensor weight, Tensor offset, Tensor mask, Tensor bias, "
      "SymInt stride_h, SymInt stride_w, SymInt pad_h, SymInt pad_w, SymInt dilation_h, SymInt dilation_w, "
      "SymInt groups, SymInt offset_groups, bool use_mask) -> Tensor",
      convolveDeformed);
}

}  // namespace ingot::ops
