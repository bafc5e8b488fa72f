// A weight that looks like a float matrix, but holds int8 values with one scale for each group in a row.
#pragma once

#include <ingot/ingot.h>

namespace int8_weight {

using namespace ingot;

inline Tensor dequantize(const Subclass& type, const Tensor& weight) {
  const Sym groupSize = type.attribute(weight, "group_size").toSym();
  const Tensor groups = reshape(type.inner(weight, "values"), {weight.size(0), -1, groupSize});
  return reshape(groups * unsqueeze(type.inner(weight, "scale"), -1), weight.sizes());
}

inline Arg onDequantized(const SubclassCall& call) {
  return call.onPlain([&](const Tensor& weight) { return dequantize(call.subclass(), weight); });
}

/// Picks the rows first, so that the rest of the table is never converted, and gives them as a weight again.
inline Arg selectRows(const SubclassCall& call) {
  const Subclass& type = call.subclass();
  const Tensor weight = call.tensor(0);
  if (!type.isInstance(weight) || call.args()[1].toInt() != 0) return onDequantized(call);
  const Tensor values = indexSelect(type.inner(weight, "values"), 0, call.tensor(2));
  const Tensor scale = indexSelect(type.inner(weight, "scale"), 0, call.tensor(2));
  return type.wrap({values, scale}, {{"group_size", type.attribute(weight, "group_size")}},
                   TensorMeta::contiguous(weight.dtype(), values.sizes()));
}

inline std::string describe(const Tensor& weight);

inline const Subclass kInt8Weight({
    .name = "Int8Weight",
    .innerNames = {"values", "scale"},
    .rules = {{"aten.index_select.default", selectRows}},
    .otherwise = onDequantized,
    .detail = describe,
});

inline std::string describe(const Tensor& weight) {
  const Tensor scale = kInt8Weight.inner(weight, "scale");
  return fmt::format("inner={}, scale={}{}, group_size={}",
                     shortName(kInt8Weight.inner(weight, "values").dtype()), shortName(scale.dtype()),
                     toString(scale.sizes()), kInt8Weight.attribute(weight, "group_size").toInt());
}

inline Tensor quantize(const Tensor& weight, int64_t groupSize) {
  const Tensor groups = reshape(weight, {weight.size(0), -1, groupSize});
  const Tensor scale = clamp(amax(abs(groups), {-1}) / 127, 1e-12, {});
  const Tensor values = reshape(cast(round(groups / unsqueeze(scale, -1)), DType::I8), weight.sizes());
  return kInt8Weight.wrap({values, scale}, {{"group_size", groupSize}},
                          TensorMeta::contiguous(weight.dtype(), weight.sizes()));
}

}  // namespace int8_weight
