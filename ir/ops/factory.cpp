// Operators that make a tensor from sizes and numbers. Uninitialized tensors are zeros.
#include <cmath>

#include "ir/ops/factory.h"

namespace ingot::ops {
namespace {

/// `value` is a number, or a float that depends on sizes or data, which is a tensor.
Tensor full(const Shape& sizes, const Tensor& value, const Options& options) {
  const DType type =
      options.dtype.value_or(value.isNumber() || isComplex(value.dtype()) ? resultType({value}) : DType::F32);
  if (!value.isNumber())
    return fresh(expanded(convert(value, type), sizes), options.format.value_or(MemoryFormat::Contiguous));
  requireFits(value.number(), type);
  return inFormat(prim::full(sizes, value.number(), type, options.device),
                  options.format.value_or(MemoryFormat::Contiguous));
}

Tensor fullLikeWith(const Tensor& self, const Tensor& value, const Options& options) {
  const Tensor filled = full(self.sizes(), value, {.dtype = options.dtype, .device = options.device});
  return withStrides(filled, stridesLike(self, options.format.value_or(MemoryFormat::Preserve)));
}

void addConstant(OperatorTable& table, std::string_view name, double value) {
  const Factory plain = [value](const Args& args, const Options& options) {
    return full(args[0].toShape(), value, options);
  };
  if (name == "empty") {
    addFactory(table, "empty.memory_format(SymInt[] size", plain, TakesFormat::Yes);
  } else {
    addFactory(table, fmt::format("{}(SymInt[] size", name), plain);
  }
  addFactory(
      table, fmt::format("new_{}(Tensor self, SymInt[] size", name),
      [value](const Args& args, const Options& options) { return full(args[1].toShape(), value, options); });
  addFactory(
      table, fmt::format("{}_like(Tensor self", name),
      [value](const Args& args, const Options& options) {
        return fullLikeWith(args[0].toTensor(), value, options);
      },
      TakesFormat::Yes);
}

/// `start + step * i` for each `i` below `count`, computed in `type`.
Tensor progression(const Scalar& start, const Scalar& step, const Sym& count, DType type,
                   const Device& device) {
  Tensor values = convert(prim::iota(count, device), type);
  if (!step.is(1)) values = pointwise(ScalarOp::Mul, {values, step}, type);
  return start.is(0) ? values : pointwise(ScalarOp::Add, {values, start}, type);
}

/// The value as an integer, if it is a whole number.
std::optional<Sym> wholeNumber(const Scalar& value) {
  if (isFloat(value.dtype()) && std::trunc(value.toDouble()) != value.toDouble()) return std::nullopt;
  return value.toSym();
}

Sym countUpTo(double start, const Sym& end, double step) {
  constexpr int kDenominator = 1024;
  const std::optional<Sym> first = wholeNumber(start * kDenominator);
  const std::optional<Sym> stride = wholeNumber(step * kDenominator);
  if (first && stride && step > 0) return ceilDiv((end * kDenominator) - *first, *stride);
  return prim::readSize(prim::map(ScalarOp::Ceil, {(convert(end, DType::F64) - start) / step}, DType::F64));
}

Tensor range(const Scalar& start, const Scalar& end, const Scalar& step, const Options& options) {
  if (step.is(0)) fail("the step must not be zero");
  const DType type = options.dtype.value_or(sumType(resultType({start, end, step})));
  const std::optional<Sym> first = wholeNumber(start);
  const std::optional<Sym> last = wholeNumber(end);
  const std::optional<Sym> stride = wholeNumber(step);
  if (first && last && stride) {
    require(isLessEqual(0, (*last - *first) * *stride), "a step of {} does not lead from {} to {}",
            stride->str(), first->str(), last->str());
    const Sym count =
        provenLess(0, *stride) ? ceilDiv(*last - *first, *stride) : -floorDiv(*first - *last, *stride);
    return convert(progression(*first, *stride, count, DType::I64, options.device), type);
  }
  if (!isFloat(type)) fail("a range of {} needs whole numbers as its bounds and step", torchName(type));
  if (end.isSymbolic()) {
    return convert(progression(start, step, countUpTo(start.toDouble(), end.toSym(), step.toDouble()),
                               DType::F64, options.device),
                   type);
  }
  const double steps = (end.toDouble() - start.toDouble()) / step.toDouble();
  if (steps < 0)
    fail("a step of {} does not lead from {} to {}", step.toDouble(), start.toDouble(), end.toDouble());
  return convert(progression(start, step, Scalar(std::ceil(steps)).toSym(), DType::F64, options.device),
                 type);
}

/// In f64. Each half counts from its own end, so both ends are exact.
Tensor evenlySpaced(const Tensor& start, const Tensor& end, const Sym& count, const Device& device) {
  const Tensor first = convert(start, DType::F64);
  const Tensor last = convert(end, DType::F64);
  const Tensor step = (last - first) / max(count - 1, 1);
  const Tensor i = prim::iota(count, device);
  return where(lt(i, max(floorDiv(count, 2), 1)), first + (step * i), last - (step * (count - 1 - i)));
}

Tensor linearSpace(const Args& args, const Options& options) {
  const DType type = options.dtype.value_or(DType::F32);
  const auto bound = [&](const Arg& arg) {
    if (isFloat(type)) return arg.toTensor();
    return arg.is<Tensor>() ? convert(arg.toTensor(), DType::I64) : Tensor(arg.toScalar().toSym());
  };
  return convert(evenlySpaced(bound(args[0]), bound(args[1]), args[2].toSym(), options.device), type);
}

Tensor logarithmicSpace(const Args& args, const Options& options) {
  const Tensor exponents =
      evenlySpaced(args[0].toTensor(), args[1].toTensor(), args[2].toSym(), options.device);
  return convert(pow(args[3].toTensor(), exponents), options.dtype.value_or(DType::F32));
}

Tensor identity(const Sym& rows, const Sym& columns, const Options& options) {
  const Tensor onDiagonal =
      eq(along(prim::iota(rows, options.device), 0, 2), prim::iota(columns, options.device));
  return convert(onDiagonal, options.dtype.value_or(DType::F32));
}

void addFills(OperatorTable& table) {
  addConstant(table, "empty", 0);
  addConstant(table, "zeros", 0);
  addConstant(table, "ones", 1);
  addFactory(table, "full(SymInt[] size, Scalar fill_value", [](const Args& args, const Options& options) {
    return full(args[0].toShape(), args[1].toTensor(), options);
  });
  addFactory(table, "new_full(Tensor self, SymInt[] size, Scalar fill_value",
             [](const Args& args, const Options& options) {
               return full(args[1].toShape(), args[2].toTensor(), options);
             });
  addFactory(
      table, "full_like(Tensor self, Scalar fill_value",
      [](const Args& args, const Options& options) {
        return fullLikeWith(args[0].toTensor(), args[1].toTensor(), options);
      },
      TakesFormat::Yes);
  addFactory(table, "scalar_tensor(Scalar s", [](const Args& args, const Options& options) {
    return full({}, args[0].toTensor(),
                {.dtype = options.dtype.value_or(DType::F32), .device = options.device});
  });
  addFactory(table, "empty_permuted(SymInt[] size, int[] physical_layout",
             [](const Args& args, const Options& options) {
               const Tensor zeros = full(args[0].toShape(), 0.0, options);
               const Dims order = wrapDims(args[1].toDims(), zeros.rank());
               requireRank(zeros, std::ssize(order), "a tensor of this layout");
               return withStrides(zeros, stridesInOrder(zeros.sizes(), order));
             });
  addFactory(table, "empty_strided(SymInt[] size, SymInt[] stride",
             [](const Args& args, const Options& options) {
               return withStrides(full(args[0].toShape(), 0.0, options), args[1].toShape());
             });
  addFactory(table, "new_empty_strided(Tensor self, SymInt[] size, SymInt[] stride",
             [](const Args& args, const Options& options) {
               return withStrides(full(args[1].toShape(), 0.0, options), args[2].toShape());
             });
}

void addRanges(OperatorTable& table) {
  addFactory(table, "arange(Scalar end", [](const Args& args, const Options& options) {
    return range(0, args[0].toScalar(), 1, options);
  });
  addFactory(table, "arange.start(Scalar start, Scalar end", [](const Args& args, const Options& options) {
    return range(args[0].toScalar(), args[1].toScalar(), 1, options);
  });
  addFactory(table, "arange.start_step(Scalar start, Scalar end, Scalar step=1",
             [](const Args& args, const Options& options) {
               return range(args[0].toScalar(), args[1].toScalar(), args[2].toScalar(), options);
             });
  for (const std::string_view bounds :
       {"(Scalar start, Scalar end", ".Tensor_Tensor(Tensor start, Tensor end",
        ".Tensor_Scalar(Tensor start, Scalar end", ".Scalar_Tensor(Scalar start, Tensor end"}) {
    addFactory(table, fmt::format("linspace{}, int steps", bounds), linearSpace);
    addFactory(table, fmt::format("logspace{}, int steps, float base=10.0", bounds), logarithmicSpace);
  }
  addFactory(table, "eye(SymInt n", [](const Args& args, const Options& options) {
    return identity(args[0].toSym(), args[0].toSym(), options);
  });
  addFactory(table, "eye.m(SymInt n, SymInt m", [](const Args& args, const Options& options) {
    return identity(args[0].toSym(), args[1].toSym(), options);
  });
}

/// The rows and columns of a matrix's lower or upper triangle.
template <bool kLower>
Tensor triangleIndices(int64_t rows, int64_t columns, int64_t offset, std::optional<DType> dtype,
                       Ignored /*layout*/, const std::optional<Device>& device, Ignored /*pinned*/) {
  int64_t count = 0;
  for (int64_t row = 0; row < rows; ++row)
    count += std::max<int64_t>(std::min(kLower ? row + offset + 1 : columns - row - offset, columns), 0);
  const Tensor all = prim::full({rows, columns}, true, DType::Bool, device.value_or(Device()));
  const Arg triangle = call(kLower ? "aten.tril.default" : "aten.triu.default", {all, offset});
  const Tensor pairs = call("aten.nonzero_static.default", {triangle}, {{"size", count}}).toTensor();
  return inFormat(convert(transpose(pairs, 0, 1), dtype.value_or(DType::I64)));
}

}  // namespace

void addFactory(OperatorTable& table, std::string_view head, Factory factory, TakesFormat takesFormat,
                std::string_view defaultType) {
  const bool hasFormat = takesFormat == TakesFormat::Yes;
  const std::string schema = fmt::format(
      "aten::{}, {}ScalarType? dtype={}, Layout? layout=None, Device? device=None, bool? pin_memory=None{}) "
      "-> Tensor",
      head, head.find('*') == std::string_view::npos ? "*, " : "", defaultType,
      hasFormat ? ", MemoryFormat? memory_format=None" : "");
  table.addUntyped(schema, [hasFormat, hasModel = head.find("(Tensor self") != std::string_view::npos,
                            factory = std::move(factory)](const Args& args) {
    const auto given = std::span(args).last(hasFormat ? 5 : 4);
    Options options;
    if (const auto* like = args[0].getIf<Tensor>(); like != nullptr && hasModel)
      options = {.dtype = like->dtype(), .device = like->device()};
    if (!given[0].isNone()) options.dtype = given[0].toDType();
    if (!given[1].isNone() && given[1].toLayout() != Layout::Strided)
      fail("only the strided layout is supported");
    if (!given[2].isNone()) options.device = given[2].toDevice();
    if (hasFormat && !given[4].isNone()) options.format = given[4].toMemoryFormat();
    return factory(args, options);
  });
}

void addFactoryOperators(OperatorTable& table) {
  addFills(table);
  addRanges(table);
  constexpr std::string_view kTriangle =
      "_indices(int row, int col, int offset=0, *, ScalarType? dtype=long, Layout? layout=None, Device? "
      "device=None, bool? pin_memory=None) -> Tensor";
  table.add(fmt::format("aten::tril{}", kTriangle), triangleIndices<true>);
  table.add(fmt::format("aten::triu{}", kTriangle), triangleIndices<false>);
}

}  // namespace ingot::ops
