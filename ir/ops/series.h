// What the special functions share. They compute in f64, from series and asymptotic expansions.
#pragma once

#include <span>

#include "ir/ops/families.h"

namespace ingot::ops {

/// `coefficients` start with the constant term.
inline Tensor polynomial(const Tensor& x, std::span<const double> coefficients) {
  Tensor total = coefficients.back();
  for (size_t i = coefficients.size() - 1; i-- > 0;)
    total = prim::map(ScalarOp::Fma, {total, x, coefficients[i]}, DType::F64);
  return total;
}

inline Tensor apply(ScalarOp op, const Tensor& x) { return prim::map(op, {x}, DType::F64); }

/// Adds `name(Tensor parameter)` for a function of f64 values.
inline OperatorTable::Entry addSpecial(OperatorTable& table, std::string_view name,
                                       Tensor (*function)(const Tensor&),
                                       std::string_view parameter = "self") {
  return table.addUntyped(fmt::format("aten::{}(Tensor {}) -> Tensor", name, parameter),
                          [function](const Args& args) {
                            const Tensor x = args[0].toTensor();
                            return convert(function(convert(x, DType::F64)), floatType(x.dtype()));
                          });
}

/// Adds `name(parameters)` for a function of two f64 values.
inline void addSpecial(OperatorTable& table, std::string_view name, std::string_view parameters,
                       Tensor (*function)(const Tensor&, const Tensor&)) {
  table.addUntyped(fmt::format("aten::{}({}) -> Tensor", name, parameters), [function](const Args& args) {
    const Tensor a = args[0].toTensor();
    const Tensor b = args[1].toTensor();
    const DType type = floatType(resultType({a, b}));
    return convert(function(convert(convert(a, type), DType::F64), convert(convert(b, type), DType::F64)),
                   type);
  });
}

}  // namespace ingot::ops
