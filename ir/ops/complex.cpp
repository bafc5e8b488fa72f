// Complex numbers: making and taking them apart, and which other operators take them.
#include <algorithm>
#include <charconv>

#include "ir/dispatch/complex_parts.h"
#include "ir/dispatch/dispatcher.h"
#include "ir/ops/families.h"

namespace ingot::ops {
namespace {

using Body = std::function<Arg(const Args&)>;

/// PyTorch gives a view where this gives a copy. Only a later write could tell.
Tensor inPlaceOfView(const Tensor& source, Tensor copy) {
  const Guard never{
      0,
      "a write to a tensor that shares memory through real, imag, conj, view_as_real or view_as_complex is "
      "not supported; clone() it first"};
  source.storage()->guardsOnWrite.push_back(never);
  copy.storage()->guardsOnWrite.push_back(never);
  return copy;
}

Tensor conjugate(const Tensor& z) {
  return isComplex(z.dtype()) ? prim::complex(prim::part(z, false), -prim::part(z, true)) : z;
}

Tensor conjugateView(const Tensor& z) { return isComplex(z.dtype()) ? inPlaceOfView(z, conjugate(z)) : z; }

Tensor asPairs(const Tensor& z) {
  return inPlaceOfView(z, stack({prim::part(z, false), prim::part(z, true)}, -1));
}

Tensor fromPairs(const Tensor& x) {
  requireMinRank(x, 1);
  require(isEqual(x.size(-1), 2), "the last size must be 2 but is {}", x.size(-1).str());
  return inPlaceOfView(x, prim::complex(select(x, -1, 0), select(x, -1, 1)));
}

Tensor power(const Tensor& base, const Tensor& exponent) {
  const DType type = resultType({base, exponent});
  const Tensor z = convert(base, type);
  const auto is = [&](double value) { return exponent.isNumber() && exponent.number().is(value); };
  if (is(2)) return z * z;
  if (is(3)) return z * z * z;
  if (is(-1)) return 1 / z;
  if (is(0.5)) return sqrt(z);
  return is(1) ? fresh(z) : pointwise(ScalarOp::Pow, {z, exponent}, type);
}

/// What replaces the body of an operator whose own is written for real numbers. It gets that one too.
using Rule = Arg (*)(const Args& args, const Body& plain);

Parts partsOfFirst(const Args& args) { return Parts::of(args[0].toTensor()); }

Args withFirst(Args args, const Tensor& first) {
  args[0] = first;
  for (Arg& arg : args) arg = arg.is<DType>() ? Arg(partType(arg.toDType())) : arg;
  return args;
}

Arg onEachPart(const Args& args, const Body& plain) {
  Tensor self = args[0].toTensor();
  if (const auto dtype = std::ranges::find_if(args, &Arg::is<DType>); dtype != args.end())
    self = convert(self, dtype->toDType());
  if (!isComplex(self.dtype())) return plain(withFirst(args, self));
  const Parts z = Parts::of(self);
  return prim::complex(plain(withFirst(args, z.real)).toTensor(), plain(withFirst(args, z.imag)).toTensor());
}

Arg onMagnitude(const Args& args, const Body& plain) {
  return plain(withFirst(args, partsOfFirst(args).magnitude()));
}

Arg onEitherPart(const Args& args, const Body& plain) {
  const Parts z = partsOfFirst(args);
  return plain({z.real}).toTensor() | plain({z.imag}).toTensor();
}

Arg thenConjugate(const Args& args, const Body& plain) { return conjugateView(plain(args).toTensor()); }

Rule ruleFor(std::string_view name) {
  static const std::map<std::string_view, Rule> kRules = {
      {"sum", onEachPart},
      {"mean", onEachPart},
      {"cumsum", onEachPart},
      {"abs", onMagnitude},
      {"linalg_vector_norm", onMagnitude},
      {"isnan", onEitherPart},
      {"isinf", onEitherPart},
      {"conj", thenConjugate},
      {"mH", thenConjugate},
      {"matrix_H", thenConjugate},
      {"conj_physical", [](const Args& args, const Body&) { return Arg(conjugate(args[0].toTensor())); }},
      {"real", [](const Args& args,
                  const Body&) { return Arg(inPlaceOfView(args[0].toTensor(), partsOfFirst(args).real)); }},
      {"angle", [](const Args& args, const Body&) { return Arg(partsOfFirst(args).angle()); }},
      {"isreal", [](const Args& args, const Body&) { return Arg(eq(partsOfFirst(args).imag, 0)); }},
      {"isfinite", [](const Args& args,
                      const Body&) { return Arg(~(isNan(args[0].toTensor()) | isInf(args[0].toTensor()))); }},
      {"pow",
       [](const Args& args, const Body&) { return Arg(power(args[0].toTensor(), args[1].toTensor())); }},
      {"vdot",
       [](const Args& args, const Body& plain) { return plain({conjugate(args[0].toTensor()), args[1]}); }},
      {"sgn", [](const Args& args, const Body&) {
         const Parts z = partsOfFirst(args);
         const Tensor length = where(eq(z.magnitude(), 0), 1, z.magnitude());
         return Arg(prim::complex(z.real / length, z.imag / length));
       }}};
  const auto found = kRules.find(name);
  return found == kRules.end() ? nullptr : found->second;
}

/// Graphs keep a complex number as its Python source: `complex(1, -2.5)`, `(1-2.5j)` or `2j`.
std::optional<std::pair<double, double>> parseComplex(std::string text) {
  std::erase_if(text, [](char c) { return c == ' ' || c == '(' || c == ')'; });
  if (text.starts_with("complex")) text = text.substr(text.find('x') + 1) + "j";
  if (!text.ends_with('j')) return std::nullopt;
  std::vector<double> numbers;
  for (const char *next = text.data(), *end = &text.back(); next != end;) {
    const auto [rest, error] =
        std::from_chars(*next == ',' || *next == '+' ? next + 1 : next, end, numbers.emplace_back());
    if (error != std::errc()) return std::nullopt;
    next = rest;
  }
  if (numbers.empty() || numbers.size() > 2) return std::nullopt;
  return std::pair(numbers.size() == 2 ? numbers[0] : 0.0, numbers.back());
}

bool isComplexNumber(const Arg& arg) { return arg.is<std::string>() && parseComplex(arg.toString()); }

/// As 0-d tensors, no wider than the other arguments, so that they promote as numbers do.
Args withNumbersAsTensors(Args args) {
  bool isWide = std::ranges::count(args, Arg(DType::C128)) > 0;
  forEachTensor(args, [&](const Tensor& x) { isWide = isWide || partType(x.dtype()) == DType::F64; });
  const DType type = isWide ? DType::F64 : DType::F32;
  for (Arg& arg : args) {
    if (const auto number = arg.is<std::string>() ? parseComplex(arg.toString()) : std::nullopt)
      arg = prim::complex(prim::full({}, number->first, type), prim::full({}, number->second, type));
  }
  return args;
}

}  // namespace

void addComplexOperators(OperatorTable& table, std::set<std::string, std::less<>> generic) {
  generic.insert({"add",  "sub",   "rsub", "mul", "div",     "neg",   "reciprocal", "square",
                  "sqrt", "rsqrt", "exp",  "log", "sigmoid", "sin",   "cos",        "tan",
                  "sinh", "cosh",  "tanh", "eq",  "ne",      "where", "masked_fill"});
  for (const char* name : {"linspace", "logspace"}) generic.erase(name);
  table.changeEach([&](Operator& op) {
    const std::string_view name = plainName(op.schema.target);
    if (!op.body || op.schema.target.starts_with("prim.")) return;
    // A form that writes has called the pure one.
    const bool writes = std::ranges::any_of(op.schema.parameters, &Parameter::written);
    const Rule rule = ruleFor(name);
    op.body = [plain = std::move(op.body), rule, writes,
               isTaken = rule != nullptr || generic.contains(name)](const Args& given) {
      if (!hasComplex(given) && std::ranges::none_of(given, isComplexNumber)) return plain(given);
      if (!isTaken) fail("complex numbers are not supported in this operator");
      const Args args = withNumbersAsTensors(given);
      return rule != nullptr && !writes ? rule(args, plain) : plain(args);
    };
  });
  table.add("aten::complex(Tensor real, Tensor imag) -> Tensor",
            [](const Tensor& real, const Tensor& imag) { return Parts{real, imag}.joined(); });
  table.add("aten::polar(Tensor abs, Tensor angle) -> Tensor", [](const Tensor& length, const Tensor& angle) {
    return prim::complex(length * cos(angle), length * sin(angle));
  });
  table.add("aten::imag(Tensor(a) self) -> Tensor(a)",
            [](const Tensor& z) { return inPlaceOfView(z, prim::part(z, true)); });
  table.add("aten::_conj(Tensor(a) self) -> Tensor(a)", conjugateView);
  table.add("aten::_conj_physical(Tensor self) -> Tensor",
            [](const Tensor& z) { return fresh(conjugate(z)); });
  table.add("aten::view_as_real(Tensor(a) self) -> Tensor(a)", asPairs);
  table.add("aten::view_as_complex(Tensor(a) self) -> Tensor(a)", fromPairs);
}

}  // namespace ingot::ops
