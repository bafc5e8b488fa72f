// Reading sizes, computing with them as Python does, and asserting things about them.
#include <algorithm>
#include <cmath>

#include "ir/ops/families.h"

namespace ingot::ops {
namespace {

Arg condition(const Sym& value) { return value.isConstant() ? Arg(value != 0) : Arg(value); }

Sym truthOf(const Scalar& value) {
  return value.isSymbolic() ? 1 - isEqual(value.toSym(), 0) : Sym(!value.is(0));
}

/// A float that depends on sizes is a 0-d f64 tensor, which `callNode` lets other operators take as a number.
Tensor floatTensor(const Arg& value) {
  const Tensor x = value.toTensor();
  if (!x.isNumber() && (x.rank() != 0 || x.dtype() != DType::F64))
    fail("expected a number but got {}", x.meta().str());
  return convert(x, DType::F64);
}

bool varies(const Arg& value) { return value.is<Tensor>() || value.toScalar().isSymbolic(); }

bool eitherFloat(const Args& args) {
  return std::ranges::any_of(args, [](const Arg& value) { return isFloat(value.toTensor().dtype()); });
}

double floatOf(const Arg& value) { return value.toScalar().toDouble(); }

/// Runs the ATen operator `target`, on a float tensor if an argument varies, and otherwise `onFloats`.
Arg floatArithmetic(const Args& args, std::string_view target, double (*onFloats)(double, double)) {
  if (std::ranges::none_of(args, varies)) return onFloats(floatOf(args[0]), floatOf(args[1]));
  return call(target, {floatTensor(args[0]), floatTensor(args[1])});
}

using OnIntegers = Sym (*)(const Sym&, const Sym&);

void addArithmetic(OperatorTable& table, std::string_view name, std::string_view onTensors,
                   OnIntegers onIntegers, double (*onFloats)(double, double)) {
  table.addUntyped(fmt::format("{}(Scalar a, Scalar b) -> Scalar", name), [=](const Args& args) {
    return eitherFloat(args) ? floatArithmetic(args, onTensors, onFloats)
                             : Arg(onIntegers(args[0].toScalar().toSym(), args[1].toScalar().toSym()));
  });
}

void addComparison(OperatorTable& table, std::string_view name, OnIntegers onIntegers,
                   bool (*onFloats)(double, double)) {
  table.addUntyped(fmt::format("operator::{}(Scalar a, Scalar b) -> SymBool", name), [=](const Args& args) {
    if (!eitherFloat(args))
      return condition(onIntegers(args[0].toScalar().toSym(), args[1].toScalar().toSym()));
    if (std::ranges::none_of(args, varies)) return Arg(onFloats(floatOf(args[0]), floatOf(args[1])));
    const Arg holds = call(fmt::format("aten.{}.Tensor", name), {floatTensor(args[0]), floatTensor(args[1])});
    return condition(prim::readSize(holds.toTensor(), {.min = 0, .max = 1}));
  });
}

Sym integerPower(const Sym& base, const Sym& exponent) {
  constexpr int64_t kLargestExponent = 63;
  if (exponent.value() < 0 || exponent.value() > kLargestExponent)
    fail("cannot raise a size to the power {}", exponent.str());
  return product(Shape(exponent.value(), base));
}

void addRounding(OperatorTable& table, std::string_view name, ScalarOp op, double (*onFloat)(double)) {
  table.addUntyped(fmt::format("{}(Scalar a) -> SymInt", name), [op, onFloat](const Args& args) {
    if (args[0].is<Tensor>()) return prim::readSize(prim::map(op, {floatTensor(args[0])}, DType::F64), {});
    return (eitherFloat(args) ? Scalar(onFloat(floatOf(args[0]))) : args[0].toScalar()).toSym();
  });
}

void addNumberArithmetic(OperatorTable& table) {
  addArithmetic(
      table, "operator::add", "aten.add.Tensor", [](const Sym& a, const Sym& b) { return a + b; },
      [](double a, double b) { return a + b; });
  addArithmetic(
      table, "operator::sub", "aten.sub.Tensor", [](const Sym& a, const Sym& b) { return a - b; },
      [](double a, double b) { return a - b; });
  addArithmetic(
      table, "operator::mul", "aten.mul.Tensor", [](const Sym& a, const Sym& b) { return a * b; },
      [](double a, double b) { return a * b; });
  addArithmetic(table, "operator::floordiv", "aten.floor_divide.default", floorDiv,
                [](double a, double b) { return std::floor(a / b); });
  addArithmetic(table, "operator::mod", "aten.remainder.Tensor", mod,
                [](double a, double b) { return a - (b * std::floor(a / b)); });
  addArithmetic(table, "operator::pow", "aten.pow.Tensor_Tensor", integerPower,
                [](double a, double b) { return std::pow(a, b); });
  addArithmetic(table, "torch::sym_max", "aten.maximum.default", max,
                [](double a, double b) { return std::max(a, b); });
  addArithmetic(table, "torch::sym_min", "aten.minimum.default", min,
                [](double a, double b) { return std::min(a, b); });
  table.addUntyped("operator::truediv(Scalar a, Scalar b) -> float", [](const Args& args) {
    return floatArithmetic(args, "aten.div.Tensor", [](double a, double b) { return a / b; });
  });
  table.add("operator::lshift(SymInt a, SymInt b) -> SymInt",
            [](const Sym& a, const Sym& b) { return a * integerPower(2, b); });
  table.add("operator::rshift(SymInt a, SymInt b) -> SymInt",
            [](const Sym& a, const Sym& b) { return floorDiv(a, integerPower(2, b)); });
  table.add("operator::neg(Scalar a) -> Scalar", [](const Arg& a) { return call("operator.mul", {a, -1}); });
  table.add("operator::abs(Scalar a) -> Scalar",
            [](const Arg& a) { return call("torch.sym_max", {a, call("operator.neg", {a})}); });
  table.add("operator::pos(Scalar a) -> Scalar", [](const Arg& a) { return a; });
  table.add("torch::sym_float(Scalar a) -> float",
            [](const Arg& a) { return varies(a) ? Arg(floatTensor(a)) : Arg(floatOf(a)); });
  table.add("torch::sym_sqrt(Scalar a) -> float",
            [](const Arg& a) { return varies(a) ? Arg(sqrt(floatTensor(a))) : Arg(std::sqrt(floatOf(a))); });
  addRounding(table, "torch::sym_int", ScalarOp::Trunc, [](double a) { return std::trunc(a); });
  addRounding(table, "math::trunc", ScalarOp::Trunc, [](double a) { return std::trunc(a); });
  addRounding(table, "math::floor", ScalarOp::Floor, [](double a) { return std::floor(a); });
  addRounding(table, "math::ceil", ScalarOp::Ceil, [](double a) { return std::ceil(a); });
}

/// Python's `&` and `|` are supported on conditions only, where they are the minimum and the maximum.
Sym asCondition(const Scalar& value) {
  Sym result = value.toSym();
  if (!provenLessEqual(0, result) || !provenLessEqual(result, 1))
    fail("bitwise arithmetic on the size {} is not supported", result.str());
  return result;
}

void addConditions(OperatorTable& table) {
  addComparison(table, "eq", isEqual, [](double a, double b) { return a == b; });
  addComparison(
      table, "ne", [](const Sym& a, const Sym& b) { return 1 - isEqual(a, b); },
      [](double a, double b) { return a != b; });
  addComparison(table, "lt", isLess, [](double a, double b) { return a < b; });
  addComparison(table, "le", isLessEqual, [](double a, double b) { return a <= b; });
  addComparison(
      table, "gt", [](const Sym& a, const Sym& b) { return isLess(b, a); },
      [](double a, double b) { return a > b; });
  addComparison(
      table, "ge", [](const Sym& a, const Sym& b) { return isLessEqual(b, a); },
      [](double a, double b) { return a >= b; });
  table.add("operator::and_(Scalar a, Scalar b) -> SymBool",
            [](const Scalar& a, const Scalar& b) { return condition(min(asCondition(a), asCondition(b))); });
  table.add("operator::or_(Scalar a, Scalar b) -> SymBool",
            [](const Scalar& a, const Scalar& b) { return condition(max(asCondition(a), asCondition(b))); });
  table.add("torch::sym_not(Scalar a) -> SymBool", [](const Scalar& a) { return condition(1 - truthOf(a)); });
  table.add("torch::sym_ite(Scalar b, SymInt t, SymInt f) -> SymInt",
            [](const Scalar& test, const Sym& a, const Sym& b) { return b + (truthOf(test) * (a - b)); });
}

void constrainRange(const Sym& size, std::optional<int64_t> low, std::optional<int64_t> high) {
  if (low && *low > -kUnbounded) require(isLessEqual(*low, size), "{} must be at least {}", size.str(), *low);
  if (high && *high < kUnbounded - 1)
    require(isLessEqual(size, *high), "{} must be at most {}", size.str(), *high);
}

// Strides and devices are not checked: compiled code chooses both for itself.
void assertMetadata(const Tensor& x, const std::optional<Shape>& sizes, Ignored /*strides*/,
                    std::optional<DType> dtype, Ignored /*device*/, Ignored /*layout*/) {
  if (sizes) requireSizes(x, *sizes, "the tensor");
  if (dtype && dtype != x.dtype())
    fail("the tensor must be {} but is {}", torchName(*dtype), torchName(x.dtype()));
}

void assertValue(const Tensor& x, const std::string& message) {
  require(isEqual(x.numel(), 1), "an assertion needs one element but got the sizes {}", toString(x.sizes()));
  prim::assertTrue(reshaped(convert(x, DType::Bool), {}), message.empty() ? "an assertion failed" : message);
}

}  // namespace

void addSizeOperators(OperatorTable& table) {
  table.add("aten::sym_size.int(Tensor self, int dim) -> SymInt",
            [](const Tensor& x, int64_t dim) { return x.size(dim); });
  table.add("aten::sym_stride.int(Tensor self, int dim) -> SymInt", [](const Tensor& x, int64_t dim) {
    requireMinRank(x, 1);
    return x.strides()[wrapDim(dim, x.rank())];
  });
  table.add("aten::sym_numel(Tensor self) -> SymInt", [](const Tensor& x) { return x.numel(); });
  table.add("aten::sym_storage_offset(Tensor self) -> SymInt",
            [](const Tensor& x) { return x.meta().offset; });
  table.add("aten::sym_is_contiguous(Tensor self, MemoryFormat memory_format=contiguous_format) -> SymBool",
            [](const Tensor& x, MemoryFormat format) { return x.meta().isContiguous(format); });
  addNumberArithmetic(table);
  addConditions(table);
  table.add("aten::_assert_scalar(Scalar self, str assert_msg) -> ()",
            [](const Scalar& holds, const std::string& message) { prim::check(truthOf(holds), message); });
  table.add(
      "aten::_assert_tensor_metadata(Tensor a, SymInt[]? size=None, SymInt[]? stride=None, ScalarType? "
      "dtype=None, *, Device? device=None, Layout? layout=None) -> ()",
      assertMetadata);
  table.add("aten::_assert_async(Tensor self) -> ()", [](const Tensor& x) { assertValue(x, ""); });
  table.add("aten::_assert_async.msg(Tensor self, str assert_msg) -> ()", assertValue);
  table.add("aten::sym_constrain_range(Scalar size, *, int? min=None, int? max=None) -> ()", constrainRange);
  table.add("aten::sym_constrain_range_for_size(Scalar size, *, int? min=None, int? max=None) -> ()",
            [](const Sym& size, std::optional<int64_t> low, std::optional<int64_t> high) {
              constrainRange(size, low.value_or(0), high);
            });
}

}  // namespace ingot::ops
