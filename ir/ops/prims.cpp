// The operators of PyTorch's `prims`, and the one of `mkldnn` that `opt` writes.
#include "ir/ops/families.h"

namespace ingot::ops {
namespace {

Tensor broadcastInDims(const Tensor& x, const Shape& sizes, const Dims& dims) {
  if (std::ssize(dims) != x.rank())
    fail("{} dimensions are named, but the input has {}", dims.size(), x.rank());
  Shape spread(sizes.size(), 1);
  for (int64_t dim = 0; dim < x.rank(); ++dim) spread[wrapDim(dims[dim], std::ssize(sizes))] = x.size(dim);
  return prim::expand(prim::reshape(x, spread), sizes);
}

/// Where pooling windows lie.
struct Windows {
  Dims kernel;
  Dims stride;
  Dims padding;
  Dims dilation;

  Tensor startOf(const Tensor& result, size_t i) const {
    return (coordinate(result, result.rank() - std::ssize(kernel) + static_cast<int64_t>(i)) * stride.at(i)) -
           padding.at(i);
  }
};

/// Gives each maximum's place as a row-major offset in its window.
Tensors poolWithOffsets(const Tensor& x, const Dims& kernel, const Dims& stride, const Dims& padding,
                        const Dims& dilation, bool ceils) {
  const Windows windows{kernel, stride, padding, dilation};
  const Tensors pooled = call(fmt::format("aten.max_pool{}d_with_indices.default", kernel.size()),
                              {x, kernel, stride, padding, dilation, ceils})
                             .toTensors();
  Tensor rest = pooled[1];
  Tensor offsets = fullLike(rest, 0);
  int64_t step = 1;
  for (size_t i = kernel.size(); i-- > 0; step *= kernel[i]) {
    const Sym& size = x.size(static_cast<int64_t>(i) - std::ssize(kernel));
    offsets = offsets + (floorDivide((rest % size) - windows.startOf(rest, i), dilation.at(i)) * step);
    rest = floorDivide(rest, size);
  }
  return {pooled[0], convert(offsets, DType::I8)};
}

Tensor offsetsToIndices(const Tensor& offsets, const Dims& kernel, const Shape& sizes, const Dims& stride,
                        const Dims& padding, const Dims& dilation) {
  const Windows windows{kernel, stride, padding, dilation};
  for (const size_t count : {sizes.size(), stride.size(), padding.size(), dilation.size()}) {
    if (count != kernel.size())
      fail("the window has {} dimensions, but an argument has {} values", kernel.size(), count);
  }
  Tensor rest = convert(offsets, DType::I64);
  Tensor indices = fullLike(rest, 0);
  Sym step = 1;
  for (size_t i = kernel.size(); i-- > 0; step *= sizes[i]) {
    indices = indices + ((windows.startOf(rest, i) + ((rest % kernel[i]) * dilation[i])) * step);
    rest = floorDivide(rest, kernel[i]);
  }
  return indices;
}

/// Adds `prims::name(parameters)`, which passes its arguments on to an ATen operator.
void addRenamed(OperatorTable& table, std::string_view name, std::string_view parameters,
                const std::string& target, std::string_view result = "Tensor") {
  table.addUntyped(fmt::format("prims::{}({}) -> {}", name, parameters, result),
                   [target](const Args& args) { return call(target, args); });
}

void addPointwise(OperatorTable& table) {
  const auto addAll = [&](std::string_view parameters, std::string_view overload,
                          std::initializer_list<std::string_view> names) {
    for (const std::string_view name : names)
      addRenamed(table, name, parameters, fmt::format("aten.{}.{}", name, overload));
  };
  constexpr std::string_view kOne = "Tensor self";
  constexpr std::string_view kTwo = "Tensor self, Tensor other";
  addAll(kOne, "default",
         {"abs",  "acos",          "acosh",      "asin",     "asinh",   "atan", "atanh",   "bitwise_not",
          "ceil", "conj_physical", "cos",        "cosh",     "digamma", "erf",  "erfc",    "exp",
          "exp2", "expm1",         "floor",      "isfinite", "lgamma",  "log",  "log10",   "log1p",
          "log2", "neg",           "reciprocal", "round",    "rsqrt",   "sign", "signbit", "sin",
          "sinh", "sqrt",          "tan",        "tanh",     "trunc"});
  addAll(kTwo, "default",
         {"atan2", "fmax", "fmin", "gcd", "hypot", "igamma", "igammac", "maximum", "minimum", "nextafter"});
  addAll(kTwo, "Tensor",
         {"add", "bitwise_and", "bitwise_or", "bitwise_xor", "eq", "fmod", "ge", "gt", "le", "lt", "mul",
          "ne", "remainder", "sub"});
  for (const auto& [name, original] : {std::pair("bessel_i0", "i0"),
                                       {"bessel_i0e", "special_i0e"},
                                       {"bessel_i1", "special_i1"},
                                       {"bessel_i1e", "special_i1e"},
                                       {"bessel_j0", "special_bessel_j0"},
                                       {"bessel_j1", "special_bessel_j1"},
                                       {"erf_inv", "erfinv"},
                                       {"erfcx", "special_erfcx"},
                                       {"ndtri", "special_ndtri"}})
    addRenamed(table, name, kOne, fmt::format("aten.{}.default", original));
  for (const auto& [name, original] : {std::pair("pow", "pow.Tensor_Tensor"),
                                       {"shift_left", "bitwise_left_shift.Tensor"},
                                       {"shift_right_arithmetic", "bitwise_right_shift.Tensor"},
                                       {"zeta", "special_zeta.default"}})
    addRenamed(table, name, kTwo, fmt::format("aten.{}", original));
  addRenamed(table, "where", "Tensor pred, Tensor a, Tensor b", "aten.where.self");
  addRenamed(table, "fill", "Tensor self, Scalar value", "aten.fill.Scalar");
  table.add("prims::div(Tensor self, Tensor other) -> Tensor", [](const Tensor& a, const Tensor& b) {
    return pointwise(ScalarOp::Div, {a, b}, resultType({a, b}));
  });
  table.add("prims::cbrt(Tensor self) -> Tensor",
            [](const Tensor& x) { return copysign(pow(abs(x), 1.0 / 3), x); });
}

template <Combiner kCombiner>
Tensor reduceOver(const Tensor& x, const std::optional<Dims>& dims, std::optional<DType> dtype) {
  const Tensor typed = convert(x, dtype.value_or(x.dtype()));
  if (dims && dims->empty()) return fresh(typed);
  return dropDims(prim::reduce(typed, kCombiner, reducedDims(dims, x.rank())), reducedDims(dims, x.rank()));
}

void addMovements(OperatorTable& table) {
  addRenamed(table, "cat", "Tensor[] tensors, int dim", "aten.cat.default");
  addRenamed(table, "transpose", "Tensor(a) a, int[] permutation", "aten.permute.default", "Tensor(a)");
  addRenamed(table, "squeeze", "Tensor(a) a, int[] dimensions", "aten.squeeze.dims", "Tensor(a)");
  addRenamed(table, "collapse_view", "Tensor(a) a, int start, int end", "aten.flatten.using_ints",
             "Tensor(a)");
  addRenamed(table, "as_strided", "Tensor(a) a, SymInt[] size, SymInt[] stride, SymInt storage_offset",
             "aten.as_strided.default", "Tensor(a)");
  table.add("prims::collapse(Tensor a, int start, int end) -> Tensor",
            [](const Tensor& x, int64_t first, int64_t last) {
              return fresh(flatten(x, first, last), MemoryFormat::Contiguous);
            });
  table.add("prims::reshape(Tensor a, SymInt[] shape) -> Tensor", [](const Tensor& x, const Shape& sizes) {
    return fresh(reshape(x, sizes), MemoryFormat::Contiguous);
  });
  table.add("prims::split_dim(Tensor(a) a, int dim, SymInt outer_length) -> Tensor(a)",
            [](const Tensor& x, int64_t dim, const Sym& outer) {
              return call("aten.unflatten.int", {x, dim, Shape{outer, -1}});
            });
  table.add("prims::clone(Tensor self, *, MemoryFormat? memory_format=None) -> Tensor",
            [](const Tensor& x, const Arg& format) {
              return call("aten.clone.default", {x}, {{"memory_format", format}});
            });
}

}  // namespace

void addPrimsOperators(OperatorTable& table) {
  addPointwise(table);
  addMovements(table);
  constexpr std::string_view kReduction =
      "(Tensor inp, int[]? dims, *, ScalarType? output_dtype=None) -> Tensor";
  table.add(fmt::format("prims::sum{}", kReduction), reduceOver<Combiner::Sum>);
  table.add(fmt::format("prims::prod{}", kReduction), reduceOver<Combiner::Prod>);
  table.add(fmt::format("prims::amax{}", kReduction), reduceOver<Combiner::Max>);
  table.add(fmt::format("prims::amin{}", kReduction), reduceOver<Combiner::Min>);
  table.add("prims::convert_element_type(Tensor a, ScalarType dtype) -> Tensor",
            [](const Tensor& x, DType dtype) { return x.dtype() == dtype ? fresh(x) : convert(x, dtype); });
  table.add(
      "prims::iota(SymInt length, *, SymInt start, SymInt step, ScalarType dtype, Device device, bool "
      "requires_grad) -> Tensor",
      [](const Sym& length, const Sym& start, const Sym& step, DType dtype, const Device& device, Ignored) {
        return convert((prim::iota(length, device) * step) + start, dtype);
      });
  table.add("prims::rev(Tensor a, int[] dims) -> Tensor",
            [](const Tensor& x, const Dims& dims) { return flip(x, dims); });
  table.add("prims::device_put(Tensor a, Device device, bool non_blocking=False) -> Tensor",
            [](const Tensor& x, const Device& device, Ignored) {
              return call("aten._to_copy.default", {x}, {{"device", device}});
            });
  table.add("prims::broadcast_in_dim(Tensor(a) a, SymInt[] shape, int[] broadcast_dimensions) -> Tensor(a)",
            broadcastInDims);
  table.add("prims::view_of(Tensor(a) a) -> Tensor(a)",
            [](const Tensor& x) { return call("aten.alias.default", {x}); });
  table.add(
      "prims::var(Tensor inp, int[]? dims, float? correction=1, *, ScalarType? output_dtype=None) -> Tensor",
      [](const Tensor& x, const Arg& dims, const Arg& correction, std::optional<DType> dtype) {
        return call("aten.var.correction", {convert(x, dtype.value_or(x.dtype())), dims},
                    {{"correction", correction}});
      });
  table.add("prims::fma(Tensor a, Tensor b, Tensor c) -> Tensor",
            [](const Tensor& a, const Tensor& b, const Tensor& c) { return (a * b) + c; });
  table.add("prims::prepare_softmax_online(Tensor a, int dim) -> (Tensor, Tensor)",
            [](const Tensor& x, int64_t dim) {
              const Tensor peak = amax(x, {dim}, true);
              return Tensors{peak, sum(exp(x - peak), {dim}, true)};
            });
  table.add(
      "prims::_low_memory_max_pool_with_offsets(Tensor self, SymInt[] kernel_size, SymInt[] stride, SymInt[] "
      "padding, SymInt[] dilation, bool ceil_mode) -> (Tensor, Tensor)",
      poolWithOffsets);
  table.add(
      "prims::_low_memory_max_pool_offsets_to_indices(Tensor self, SymInt[] kernel_size, SymInt[] "
      "input_size, SymInt[] stride, SymInt[] padding, SymInt[] dilation) -> Tensor",
      offsetsToIndices);

  // Ingot's generator has its own state, so Inductor's seeds stand for nothing.
  table.add("prims::inductor_seeds(int n, Device device) -> Tensor",
            [](int64_t count, const Device& device) { return prim::full({count}, 0, DType::I64, device); });
  table.add("prims::inductor_lookup_seed(Tensor seeds, int index) -> Tensor",
            [](const Tensor& seeds, int64_t index) { return fresh(select(seeds, 0, index)); });
  table.add(
      "prims::inductor_random(SymInt[] size, Tensor seed, str mode, *, ScalarType? align_dtype=None) -> "
      "Tensor",
      [](const Shape& sizes, const Tensor& seed, const std::string& mode, Ignored) {
        return call(fmt::format("aten.{}.default", mode == "rand" ? "rand" : "randn"), {sizes},
                    {{"device", seed.device()}});
      });

  table.add(
      "mkldnn::_linear_pointwise(Tensor X, Tensor W, Tensor? B, str attr, Scalar?[] scalars, str? algorithm) "
      "-> Tensor",
      [](const Tensor& x, const Tensor& weight, const Tensor& bias, const std::string& activation, Ignored,
         Ignored) {
        if (activation != "none") fail("the fused activation '{}' is not supported", activation);
        return linear(x, weight, bias);
      });
}

}  // namespace ingot::ops
