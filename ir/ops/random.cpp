// Samples of distributions.
#include <cmath>
#include <numbers>

#include "ir/ops/draws.h"
#include "ir/ops/factory.h"

namespace ingot::ops {
namespace {

constexpr std::string_view kGenerator = "*, Generator? generator=None";

/// Above 0 and below 1, in the type that `like` computes in.
Tensor openUniform(const Tensor& like) {
  const DType type = like.dtype() == DType::F64 ? DType::F64 : DType::F32;
  return maximum(drawUniform(like.sizes(), type, like.device()), type == DType::F64 ? 0x1p-54 : 0x1p-25);
}

/// By Box and Muller's method.
Tensor standardNormal(const Tensor& like) {
  requireFloat(like);
  const Tensor radius = sqrt(log(openUniform(like)) * -2);
  return radius * cos(openUniform(like) * (2 * std::numbers::pi));
}

Tensor normal(const Tensor& like, const Tensor& mean, const Tensor& deviation) {
  if (!deviation.isNumber()) {
    prim::assertTrue(eq(sum(lt(deviation, 0)), 0), "a standard deviation must not be negative");
  } else if (deviation.number().toDouble() < 0) {
    fail("a standard deviation must not be negative but is {}", deviation.number().toDouble());
  }
  return convert((standardNormal(like) * deviation) + mean, like.dtype());
}

Tensor uniform(const Tensor& like, double low, double high) {
  if (low > high) fail("the range from {} to {} is empty", low, high);
  const Tensor values = convert(
      (widen(drawUniform(like.sizes(), like.dtype(), like.device())) * (high - low)) + low, like.dtype());
  // Rounding can reach the end that is left out.
  return where(eq(values, high), low, values);
}

Tensor integers(const Tensor& like, const Sym& low, const Sym& high) {
  require(isLess(low, high), "the range from {} to {} is empty", low.str(), high.str());
  return convert((drawBits(like.sizes(), like.device()) % (high - low)) + low, like.dtype());
}

Tensor multinomial(const Tensor& self, const Sym& count, bool replaces, Ignored /*generator*/) {
  requireFloat(self);
  requireRank(withRank(self, 2), 2);
  const Tensor weights = widen(self);
  const Tensor isBad = ~ge(weights, 0) | isInf(weights) | le(sum(weights, {-1}, true), 0);
  prim::assertTrue(eq(sum(isBad), 0),
                   "probabilities must be finite and not negative, and must not all be zero");
  if (!replaces) {
    // The first to ring of exponential clocks that run at these rates.
    return call("aten.topk.default", {weights / -log(openUniform(weights)), count}).toTensors()[1];
  }
  const Tensor totals = cumsum(convert(weights, DType::F64), -1);
  const Tensor fractions =
      drawUniform(replaced(self.sizes(), self.rank() - 1, count), DType::F32, self.device());
  return call("aten.searchsorted.Tensor", {totals, fractions * narrow(totals, -1, -1, 1)}, {{"right", true}})
      .toTensor();
}

using Sampler = Tensor (*)(const Tensor& like, const Args& args);

/// Adds an operator that fills a tensor like its first argument, and its in-place form.
void addFiller(OperatorTable& table, std::string_view name, std::string_view inPlace,
               std::string_view parameters, Sampler sample) {
  table
      .addUntyped(fmt::format("aten::{}(Tensor self, {}, {}) -> Tensor", name, parameters, kGenerator),
                  [sample](const Args& args) {
                    const Tensor like = args[0].toTensor();
                    return withStrides(convert(sample(like, args), like.dtype()), stridesLike(like));
                  })
      .inPlace(inPlace);
}

void addFillers(OperatorTable& table) {
  addFiller(table, "uniform", {}, "float from=0., float to=1.", [](const Tensor& like, const Args& args) {
    return uniform(like, args[1].toDouble(), args[2].toDouble());
  });
  addFiller(table, "normal_functional", "aten.normal_.default", "float mean=0., float std=1.",
            [](const Tensor& like, const Args& args) {
              return normal(like, args[1].toTensor(), args[2].toTensor());
            });
  addFiller(table, "log_normal", {}, "float mean=1., float std=2.", [](const Tensor& like, const Args& args) {
    return exp(normal(widen(like), args[1].toTensor(), args[2].toTensor()));
  });
  addFiller(table, "exponential", {}, "float lambd=1.", [](const Tensor& like, const Args& args) {
    return log(openUniform(like)) / -args[1].toDouble();
  });
  addFiller(table, "cauchy", {}, "float median=0., float sigma=1.", [](const Tensor& like, const Args& args) {
    const Tensor angle = (convert(openUniform(like), DType::F64) - 0.5) * std::numbers::pi;
    return (prim::map(ScalarOp::Tan, {angle}, DType::F64) * args[2].toDouble()) + args[1].toDouble();
  });
  addFiller(table, "geometric", {}, "float p", [](const Tensor& like, const Args& args) {
    return floor(convert(log(openUniform(like)), DType::F64) / std::log1p(-args[1].toDouble())) + 1;
  });
  // Only its in-place form has a default.
  table.add(fmt::format("aten::bernoulli.p(Tensor self, float p, {}) -> Tensor", kGenerator),
            [](const Tensor& x, double chance, Ignored /*generator*/) {
              return convert(drawChance(x, chance), x.dtype());
            });
  table.addUntyped(
      fmt::format("aten::bernoulli_.float(Tensor(a!) self, float p=0.5, {}) -> Tensor(a!)", kGenerator),
      [](const Args& args) {
        return storeResult(args[0].toTensor(), call("aten.bernoulli.p", {args[0], args[1]}).toTensor());
      });
  addFiller(table, "bernoulli.Tensor", {}, "Tensor p",
            [](const Tensor& like, const Args& args) { return drawChance(like, args[1].toTensor()); });
  addFiller(table, "random.from", {}, "int from, int? to", [](const Tensor& like, const Args& args) {
    return integers(like, args[1].toSym(), args[2].toSym());
  });
  addFiller(table, "random.to", {}, "int to",
            [](const Tensor& like, const Args& args) { return integers(like, 0, args[1].toSym()); });
}

/// Adds an operator that takes sizes as argument number `position`.
void addSized(OperatorTable& table, std::string_view head, size_t position, Sampler sample,
              std::string_view defaultType = "None") {
  addFactory(
      table, head,
      [=](const Args& args, const Options& options) {
        return sample(prim::full(args[position].toShape(), 0,
                                 options.dtype.value_or(defaultType == "None" ? DType::F32 : DType::I64),
                                 options.device),
                      args);
      },
      TakesFormat::No, defaultType);
}

void addLike(OperatorTable& table, std::string_view head, Sampler sample) {
  addFactory(
      table, head,
      [sample](const Args& args, const Options& options) {
        const Tensor self = args[0].toTensor();
        return withStrides(
            sample(prim::full(self.sizes(), 0, options.dtype.value_or(self.dtype()), options.device), args),
            stridesLike(self, options.format.value_or(MemoryFormat::Preserve)));
      },
      TakesFormat::Yes);
}

void addFactories(OperatorTable& table) {
  const Sampler fraction = [](const Tensor& like, const Args&) {
    return drawUniform(like.sizes(), like.dtype(), like.device());
  };
  const Sampler gaussian = [](const Tensor& like, const Args&) {
    return convert(standardNormal(like), like.dtype());
  };
  addSized(table, "rand(SymInt[] size", 0, fraction);
  addSized(table, "randn(SymInt[] size", 0, gaussian);
  addLike(table, "rand_like(Tensor self", fraction);
  addLike(table, "randn_like(Tensor self", gaussian);
  addSized(
      table, "randint(SymInt high, SymInt[] size", 1,
      [](const Tensor& like, const Args& args) { return integers(like, 0, args[0].toSym()); }, "long");
  addSized(
      table, "randint.low(SymInt low, SymInt high, SymInt[] size", 2,
      [](const Tensor& like, const Args& args) { return integers(like, args[0].toSym(), args[1].toSym()); },
      "long");
  addLike(table, "randint_like(Tensor self, SymInt high",
          [](const Tensor& like, const Args& args) { return integers(like, 0, args[1].toSym()); });
  addLike(
      table, "randint_like.low_dtype(Tensor self, SymInt low, SymInt high",
      [](const Tensor& like, const Args& args) { return integers(like, args[1].toSym(), args[2].toSym()); });
  addSized(table, fmt::format("normal.float_float(float mean, float std, SymInt[] size, {}", kGenerator), 2,
           [](const Tensor& like, const Args& args) {
             return normal(like, args[0].toTensor(), args[1].toTensor());
           });
  addFactory(
      table, "randperm(SymInt n",
      [](const Args& args, const Options& options) {
        return convert(prim::sort(drawBits({args[0].toSym()}, options.device), 0, false),
                       options.dtype.value_or(DType::I64));
      },
      TakesFormat::No, "long");
}

}  // namespace

void addRandomOperators(OperatorTable& table) {
  addFillers(table);
  addFactories(table);
  for (const std::string_view head :
       {"Tensor_Tensor(Tensor mean, Tensor std", "Tensor_float(Tensor mean, float std=1.",
        "float_Tensor(float mean, Tensor std"}) {
    table.add(fmt::format("aten::normal.{}, {}) -> Tensor", head, kGenerator),
              [](const Tensor& mean, const Tensor& deviation, Ignored /*generator*/) {
                return normal(mean + deviation, mean, deviation);
              });
  }
  table.add(fmt::format("aten::bernoulli(Tensor self, {}) -> Tensor", kGenerator),
            [](const Tensor& x, Ignored /*generator*/) { return convert(drawChance(x, x), x.dtype()); });
  table.add(
      fmt::format("aten::multinomial(Tensor self, SymInt num_samples, bool replacement=False, {}) -> Tensor",
                  kGenerator),
      multinomial);
}

}  // namespace ingot::ops
