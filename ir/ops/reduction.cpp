// Sums, extremes, moments and norms over dimensions.
#include "ir/ops/families.h"
#include "ir/ops/moments.h"
#include "ir/primitives/shape_rules.h"

namespace ingot::ops {
namespace {

using MaybeDims = std::optional<Dims>;
using MaybeType = std::optional<DType>;

Tensor reduce(const Tensor& x, Combiner combiner, const MaybeDims& wanted, bool keepDims) {
  const Dims dims = reducedDims(wanted, x.rank());
  if (x.rank() == 0) return prim::reshape(prim::reduce(withRank(x, 1), combiner, {0}), {});
  const Tensor result = prim::reduce(x, combiner, dims);
  return keepDims ? result : dropDims(result, dims);
}

Sym countOf(const Tensor& x, const MaybeDims& dims) {
  return product(sizesAt(x, reducedDims(dims, x.rank())));
}

template <Combiner kCombiner>
Tensor accumulate(const Tensor& self, const MaybeDims& dims, bool keepDims, MaybeType dtype) {
  return reduce(convert(self, dtype.value_or(sumType(self.dtype()))), kCombiner, dims, keepDims);
}

Tensor average(const Tensor& self, const MaybeDims& dims, bool keepDims, MaybeType dtype) {
  const DType type = dtype.value_or(self.dtype());
  if (!isFloat(type)) fail("a mean needs a floating-point dtype but got {}", torchName(type));
  return convert(reduce(convert(self, mathType(type)), Combiner::Sum, dims, keepDims) / countOf(self, dims),
                 type);
}

template <Combiner kCombiner>
Tensor extreme(const Tensor& self, const MaybeDims& dims, bool keepDims) {
  for (const int64_t dim : reducedDims(dims, self.rank())) {
    require(isLess(0, self.size(dim)), "cannot find an extreme along the empty dimension {} of sizes {}", dim,
            toString(self.sizes()));
  }
  return reduce(self, kCombiner, dims, keepDims);
}

MaybeDims listOf(std::optional<int64_t> dim) { return dim ? MaybeDims(Dims{*dim}) : std::nullopt; }

template <Combiner kCombiner>
Tensor extremeAlong(const Tensor& self, std::optional<int64_t> dim, bool keepDim) {
  return extreme<kCombiner>(self, listOf(dim), keepDim);
}

template <Combiner kFirst, Combiner kSecond>
Tensors extremePair(const Tensor& self, std::optional<int64_t> dim, bool keepDim) {
  return {extremeAlong<kFirst>(self, dim, keepDim), extremeAlong<kSecond>(self, dim, keepDim)};
}

/// On booleans Sum is "any" and Prod is "all". Here an empty list of dimensions reduces none.
template <Combiner kCombiner>
Tensor quantify(const Tensor& self, const MaybeDims& dims, bool keepDims) {
  const Tensor truth = convert(self, DType::Bool);
  const Tensor result = dims && dims->empty() ? fresh(truth) : reduce(truth, kCombiner, dims, keepDims);
  return self.dtype() == DType::U8 ? convert(result, DType::U8) : result;
}

template <Combiner kCombiner>
void addQuantifier(OperatorTable& table, std::string_view name) {
  addUnary(table, name, [](const Tensor& x) { return quantify<kCombiner>(x, {}, false); });
  table.add(
      fmt::format("aten::{}.dim(Tensor self, int dim, bool keepdim=False) -> Tensor", name),
      [](const Tensor& x, int64_t dim, bool keepDim) { return quantify<kCombiner>(x, Dims{dim}, keepDim); });
  table.add(fmt::format("aten::{}.dims(Tensor self, int[]? dim=None, bool keepdim=False) -> Tensor", name),
            quantify<kCombiner>);
}

struct Moment {
  std::string_view name;
  bool takesRoot;
  bool givesMean;
};

Arg spread(const Moment& moment, const Tensor& self, const MaybeDims& dims, const Tensor& correction,
           bool keepDims) {
  requireFloat(self);
  const Tensor center = centerOf(self, dims.value_or(Dims()));
  // In f64 as in PyTorch, where the square of no f32 overflows or underflows.
  const Tensor x = convert(self, DType::F64);
  const Tensor deviation = x - center;
  const Tensor freedom =
      maximum(convert(countOf(x, dims), x.dtype()) - (correction.defined() ? correction : 1), 0);
  const Tensor variance = reduce(deviation * deviation, Combiner::Sum, dims, keepDims) / freedom;
  const Tensor result = convert(moment.takesRoot ? sqrt(variance) : variance, self.dtype());
  if (!moment.givesMean) return result;
  return Tensors{result, convert(reshaped(center, result.sizes()), self.dtype())};
}

void addMoment(OperatorTable& table, const Moment& moment) {
  const auto schema = [&](std::string_view rest) {
    return fmt::format("aten::{}{} -> {}", moment.name, rest,
                       moment.givesMean ? "(Tensor, Tensor)" : "Tensor");
  };
  table.addUntyped(schema("(Tensor self, bool unbiased=True)"), [moment](const Args& args) {
    return spread(moment, args[0].toTensor(), {}, args[1].toBool() ? 1 : 0, false);
  });
  table.addUntyped(schema(".dim(Tensor self, int[1]? dim, bool unbiased=True, bool keepdim=False)"),
                   [moment](const Args& args) {
                     return spread(moment, args[0].toTensor(), detail::unpacked<MaybeDims>(args[1]),
                                   args[2].toBool() ? 1 : 0, args[3].toBool());
                   });
  table.addUntyped(
      schema(".correction(Tensor self, int[1]? dim=None, *, Scalar? correction=None, bool keepdim=False)"),
      [moment](const Args& args) {
        return spread(moment, args[0].toTensor(), detail::unpacked<MaybeDims>(args[1]), args[2].toTensor(),
                      args[3].toBool());
      });
}

Tensor vectorNorm(const Tensor& self, std::optional<double> order, const MaybeDims& dims, bool keepDims,
                  MaybeType dtype) {
  const Tensor input = convert(self, dtype.value_or(self.dtype()));
  requireFloat(input);
  const Tensor x = widen(input);
  const auto total = [&](const Tensor& terms) { return reduce(terms, Combiner::Sum, dims, keepDims); };
  const double p = order.value_or(2);
  Tensor result;
  if (p == 0) {
    result = total(convert(ne(x, 0), x.dtype()));
  } else if (p == kInfinity || countOf(x, dims) == 1) {
    result = extreme<Combiner::Max>(abs(x), dims, keepDims);
  } else if (p == -kInfinity) {
    result = extreme<Combiner::Min>(abs(x), dims, keepDims);
  } else {
    result = pow(total(pow(p == 2 ? x : abs(x), p)), 1 / p);
  }
  return convert(result, input.dtype());
}

Tensor logSumExp(const Tensor& self, const Dims& dims, bool keepDims) {
  const DType type = floatType(self.dtype());
  const Tensor x = widen(self, type);
  if (x.numel() == 0) return convert(log(sum(x, dims, keepDims)), type);
  const Tensor largest = amax(x, dims, true);
  const Tensor shift = where(isInf(largest), 0, largest);
  const Tensor total = sum(exp(x - shift), dims, keepDims);
  return convert(log(total) + reshaped(shift, total.sizes()), type);
}

Tensor nanSum(const Tensor& self, const MaybeDims& dims, bool keepDims, MaybeType dtype) {
  return accumulate<Combiner::Sum>(isFloat(self.dtype()) ? where(isNan(self), 0, self) : self, dims, keepDims,
                                   dtype);
}

void addSums(OperatorTable& table) {
  using enum Combiner;
  table
      .add(
          "aten::sum.dim_IntList(Tensor self, int[1]? dim, bool keepdim=False, *, ScalarType? dtype=None) -> "
          "Tensor",
          accumulate<Sum>)
      .out("IntList_out");
  table.add("aten::sum(Tensor self, *, ScalarType? dtype=None) -> Tensor",
            [](const Tensor& x, MaybeType dtype) { return accumulate<Sum>(x, {}, false, dtype); });
  table.add("aten::prod(Tensor self, *, ScalarType? dtype=None) -> Tensor",
            [](const Tensor& x, MaybeType dtype) { return accumulate<Prod>(x, {}, false, dtype); });
  table.add(
      "aten::prod.dim_int(Tensor self, int dim, bool keepdim=False, *, ScalarType? dtype=None) -> Tensor",
      [](const Tensor& x, int64_t dim, bool keepDim, MaybeType dtype) {
        return accumulate<Prod>(x, Dims{dim}, keepDim, dtype);
      });
  table
      .add(
          "aten::mean.dim(Tensor self, int[1]? dim, bool keepdim=False, *, ScalarType? dtype=None) -> Tensor",
          average)
      .out();
  table.add("aten::mean(Tensor self, *, ScalarType? dtype=None) -> Tensor",
            [](const Tensor& x, MaybeType dtype) { return average(x, {}, false, dtype); });
  table.add(
      "aten::nansum(Tensor self, int[1]? dim=None, bool keepdim=False, *, ScalarType? dtype=None) -> Tensor",
      nanSum);
  table.add(
      "aten::nanmean(Tensor self, int[1]? dim=None, bool keepdim=False, *, ScalarType? dtype=None) -> Tensor",
      [](const Tensor& x, const MaybeDims& dims, bool keepDims, MaybeType dtype) {
        return nanSum(x, dims, keepDims, dtype) / accumulate<Sum>(eq(x, x), dims, keepDims, {});
      });
  table.add("aten::count_nonzero.dim_IntList(Tensor self, int[] dim) -> Tensor",
            [](const Tensor& x, const Dims& dims) { return sum(ne(x, 0), dims); });
  table.add("aten::count_nonzero(Tensor self, int? dim=None) -> Tensor",
            [](const Tensor& x, std::optional<int64_t> dim) {
              return accumulate<Sum>(ne(x, 0), listOf(dim), false, {});
            });
  table.add("aten::logsumexp(Tensor self, int[1] dim, bool keepdim=False) -> Tensor", logSumExp);
  addQuantifier<Sum>(table, "any");
  addQuantifier<Prod>(table, "all");
}

void addExtremes(OperatorTable& table) {
  using enum Combiner;
  table.add("aten::amax(Tensor self, int[1] dim=[], bool keepdim=False) -> Tensor", extreme<Max>).out();
  table.add("aten::amin(Tensor self, int[1] dim=[], bool keepdim=False) -> Tensor", extreme<Min>).out();
  table.add("aten::argmax(Tensor self, int? dim=None, bool keepdim=False) -> Tensor", extremeAlong<ArgMax>);
  table.add("aten::argmin(Tensor self, int? dim=None, bool keepdim=False) -> Tensor", extremeAlong<ArgMin>);
  addUnary(table, "max", [](const Tensor& x) { return amax(x); });
  addUnary(table, "min", [](const Tensor& x) { return amin(x); });
  table.add("aten::max.dim(Tensor self, int dim, bool keepdim=False) -> (Tensor values, Tensor indices)",
            extremePair<Max, ArgMax>);
  table.add("aten::min.dim(Tensor self, int dim, bool keepdim=False) -> (Tensor values, Tensor indices)",
            extremePair<Min, ArgMin>);
  table.add("aten::aminmax(Tensor self, *, int? dim=None, bool keepdim=False) -> (Tensor min, Tensor max)",
            extremePair<Min, Max>);
}

void addNorms(OperatorTable& table) {
  addMoment(table, {.name = "var", .takesRoot = false, .givesMean = false});
  addMoment(table, {.name = "std", .takesRoot = true, .givesMean = false});
  addMoment(table, {.name = "var_mean", .takesRoot = false, .givesMean = true});
  addMoment(table, {.name = "std_mean", .takesRoot = true, .givesMean = true});
  table.add(
      "aten::linalg_vector_norm(Tensor self, Scalar ord=2, int[1]? dim=None, bool keepdim=False, *, "
      "ScalarType? dtype=None) -> Tensor",
      vectorNorm);
  table.add(
      "aten::norm.ScalarOpt_dim_dtype(Tensor self, Scalar? p, int[1] dim, bool keepdim, *, ScalarType dtype) "
      "-> Tensor",
      vectorNorm);
  table.add("aten::norm.ScalarOpt_dim(Tensor self, Scalar? p, int[1] dim, bool keepdim=False) -> Tensor",
            [](const Tensor& x, std::optional<double> order, const Dims& dims, bool keepDims) {
              return vectorNorm(x, order, dims, keepDims, {});
            });
  table.add("aten::norm.Scalar(Tensor self, Scalar p=2) -> Tensor",
            [](const Tensor& x, double order) { return vectorNorm(x, order, {}, false, {}); });
}

Tensor sumToSizes(const Tensor& self, const Shape& sizes) {
  checkBroadcastsTo(sizes, self.sizes());
  if (sizes == self.sizes() && !sizes.empty()) return self;
  const int64_t added = self.rank() - std::ssize(sizes);
  Dims dims = dimRange(0, self.rank());
  std::erase_if(dims, [&](int64_t dim) { return dim >= added && sizes[dim - added] != 1; });
  return reshaped(sum(self, dims), sizes);
}

}  // namespace

void addReductionOperators(OperatorTable& table) {
  addSums(table);
  addExtremes(table);
  addNorms(table);
  table.add("aten::sum_to_size(Tensor self, SymInt[] size) -> Tensor", sumToSizes);
}

}  // namespace ingot::ops
