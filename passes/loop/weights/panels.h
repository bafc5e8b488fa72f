// Weights in the panels that register tiles read.
#pragma once

#include "ir/loop/program.h"
#include "passes/loop/weights/quantize.h"

namespace ingot::loop {

/// A contraction's batch axes, its columns and its serial axes: the dimensions of its second operand.
Shape panelAxes(const Nest& nest);

/// A contraction's second operand, whose values are known.
struct Weight {
  std::string name;
  /// [batch..., columns, depth...].
  Tensor view;
  size_t columnDim = 0;
  int64_t panelWidth = kPanelWidth;

  /// As contiguous f32, [batch * columns, depth], with zeros that make the last depth whole words.
  Tensor matrix(const Format& format) const;
};

/// The contraction's second operand over `panelAxes`, if it is a view of a weight whose values are known.
std::optional<Weight> weightOf(const Nest& nest, const Program& program);

/// The buffer that holds the weight in this format already, if one does.
std::optional<BufferId> findEncoded(const Program& program, const Weight& weight, const Format& format);
/// Adds the weights that another program has encoded, for `findEncoded` to find.
void adoptEncoded(Program& program, std::span<const Buffer> others);
/// For a format of floats. Finds it if that was done before.
BufferId encodeFloats(Program& program, const Weight& weight, const Format& format);
/// `levels` have the sizes of the weight's matrix. `encoding` brings the format, and any smoothing.
BufferId encodeLevels(Program& program, const Weight& weight, const Levels& levels, Encoding encoding);
/// Adds values for each column, [batch * columns, count], in the layout of a weight's scales.
BufferId addForColumns(Program& program, const Weight& weight, std::string_view role, const Tensor& values);

/// A nest that fills a new buffer of panels in each call. The last of `axes` counts words. The unused columns
/// of the last panel keep whatever the arena held; their results are never stored.
Nest packingNest(Program& program, const Shape& axes, const Encoding& encoding, const Expr& word,
                 const std::string& name);

Tensor contiguous(const Tensor& tensor);

}  // namespace ingot::loop
