// Weights in the panels that register tiles read.
#pragma once

#include "ir/loop/program.h"

namespace ingot::loop {

/// A weight as integer levels, [columns, depth], and a scale for each group, [columns, groups].
struct Levels {
  Tensor levels;
  Tensor scales;
};

/// Rounds a contiguous f32 matrix, [columns, depth], to an integer format.
using Quantizer = Levels (*)(const Tensor& matrix, const Format& format);

/// A contraction's batch axes, its columns and its serial axes: the dimensions of its second operand.
Shape panelAxes(const Nest& nest);

/// The contraction's second operand over `panelAxes`, if it is a view of a weight whose values are known.
std::optional<Tensor> weightOf(const Nest& nest, const Program& program);

/// Encodes `source`, which is [batch..., columns, depth...], or finds that done already.
BufferId encodeWeight(Program& program, const std::string& name, const Tensor& source, size_t columnDim,
                      const Format& format, Quantizer quantize = nullptr);

Tensor contiguous(const Tensor& tensor);

}  // namespace ingot::loop
