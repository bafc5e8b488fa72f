// The scalar map. Operands pass through small buffers of one type, so each function is compiled three times
// rather than once for each dtype and layout.
#include <algorithm>
#include <cmath>

#include "ir/kernels/elements.h"
#include "ir/kernels/kernels.h"
#include "ir/kernels/loop_nest.h"

namespace ingot::kernels {
namespace {

constexpr int64_t kChunk = 512;

/// Up to three operands. Results replace the first.
template <typename T>
struct Chunk {
  std::array<std::array<T, kChunk>, 3> operands{};
  int64_t count = 0;

  template <typename Function>
  void apply(Function function) {
    auto& [a, b, c] = operands;
    const int64_t end = count;
    for (int64_t i = 0; i < end; ++i) {
      if constexpr (std::is_invocable_v<Function, T>) {
        a[i] = static_cast<T>(function(a[i]));
      } else if constexpr (std::is_invocable_v<Function, T, T>) {
        a[i] = static_cast<T>(function(a[i], b[i]));
      } else {
        a[i] = static_cast<T>(function(a[i], b[i], c[i]));
      }
    }
  }
};

template <typename T>
auto libraryFunction(ScalarOp op) -> T (*)(T) {
  using enum ScalarOp;
  switch (op) {
    case Floor: return [](T x) { return std::floor(x); };
    case Ceil: return [](T x) { return std::ceil(x); };
    case Trunc: return [](T x) { return std::trunc(x); };
    case Round: return [](T x) { return std::nearbyint(x); };
    case Sqrt: return [](T x) { return std::sqrt(x); };
    case Exp: return [](T x) { return std::exp(x); };
    case Expm1: return [](T x) { return std::expm1(x); };
    case Log: return [](T x) { return std::log(x); };
    case Log1p: return [](T x) { return std::log1p(x); };
    case Sin: return [](T x) { return std::sin(x); };
    case Cos: return [](T x) { return std::cos(x); };
    case Tan: return [](T x) { return std::tan(x); };
    case Asin: return [](T x) { return std::asin(x); };
    case Acos: return [](T x) { return std::acos(x); };
    case Atan: return [](T x) { return std::atan(x); };
    case Sinh: return [](T x) { return std::sinh(x); };
    case Cosh: return [](T x) { return std::cosh(x); };
    case Tanh: return [](T x) { return std::tanh(x); };
    case Asinh: return [](T x) { return std::asinh(x); };
    case Acosh: return [](T x) { return std::acosh(x); };
    case Atanh: return [](T x) { return std::atanh(x); };
    case Erf: return [](T x) { return std::erf(x); };
    case Erfc: return [](T x) { return std::erfc(x); };
    case Lgamma: return [](T x) { return std::lgamma(x); };
    default: bug("{} is not defined for floats", name(op));
  }
}

template <std::floating_point T>
void applyTyped(ScalarOp op, DType /*dtype*/, Chunk<T>& chunk) {
  using enum ScalarOp;
  switch (op) {
    case Neg: chunk.apply([](T a) { return -a; }); break;
    case Abs: chunk.apply([](T a) { return std::abs(a); }); break;
    case Sub: chunk.apply([](T a, T b) { return a - b; }); break;
    case Div: chunk.apply([](T a, T b) { return a / b; }); break;
    case Rem: chunk.apply([](T a, T b) { return std::fmod(a, b); }); break;
    case Pow: chunk.apply([](T a, T b) { return std::pow(a, b); }); break;
    case Atan2: chunk.apply([](T a, T b) { return std::atan2(a, b); }); break;
    case CopySign: chunk.apply([](T a, T b) { return std::copysign(a, b); }); break;
    case Fma: chunk.apply([](T a, T b, T c) { return a * b + c; }); break;
    default: chunk.apply(libraryFunction<T>(op));
  }
}

int64_t negate(int64_t a) { return multiply<int64_t>(a, -1); }

int64_t nonZero(int64_t divisor) {
  if (divisor == 0) fail("integer division by zero");
  return divisor;
}

void applyTyped(ScalarOp op, DType dtype, Chunk<int64_t>& chunk) {
  using enum ScalarOp;
  using T = int64_t;
  switch (op) {
    case Neg: chunk.apply(negate); break;
    case Abs: chunk.apply([](T a) { return a < 0 ? negate(a) : a; }); break;
    case Not: chunk.apply([all = dtype == DType::Bool ? 1 : -1](T a) { return a ^ all; }); break;
    case Sub: chunk.apply([](T a, T b) { return add(a, negate(b)); }); break;
    case Div: chunk.apply([](T a, T b) { return b == -1 ? negate(a) : a / nonZero(b); }); break;
    case Rem: chunk.apply([](T a, T b) { return b == -1 ? 0 : a % nonZero(b); }); break;
    case And: chunk.apply([](T a, T b) { return a & b; }); break;
    case Or: chunk.apply([](T a, T b) { return a | b; }); break;
    case Xor: chunk.apply([](T a, T b) { return a ^ b; }); break;
    case Shl: chunk.apply([](T a, T b) { return b < 0 || b > 63 ? 0 : a << b; }); break;
    case Shr: chunk.apply([](T a, T b) { return a >> (b < 0 || b > 63 ? 63 : b); }); break;
    default: bug("{} is not defined for integers", name(op));
  }
}

template <typename T>
void applyOp(ScalarOp op, DType dtype, Chunk<T>& chunk) {
  using enum ScalarOp;
  switch (op) {
    case Cast: break;
    case Add: chunk.apply([](T a, T b) { return add(a, b); }); break;
    case Mul: chunk.apply([](T a, T b) { return multiply(a, b); }); break;
    case Max: chunk.apply([](T a, T b) { return maximum(a, b); }); break;
    case Min: chunk.apply([](T a, T b) { return minimum(a, b); }); break;
    case Eq: chunk.apply([](T a, T b) { return a == b; }); break;
    case Ne: chunk.apply([](T a, T b) { return a != b; }); break;
    case Lt: chunk.apply([](T a, T b) { return a < b; }); break;
    case Le: chunk.apply([](T a, T b) { return a <= b; }); break;
    case Where: chunk.apply([](T a, T b, T c) { return a != 0 ? b : c; }); break;
    default: applyTyped(op, dtype, chunk);
  }
}

/// `tensors` are the result and then the operands.
template <typename T>
void mapAs(ScalarOp op, DType dtype, const std::vector<Tensor>& tensors) {
  std::array<DType, kMaxOperands> dtypes{};
  std::ranges::transform(tensors, dtypes.begin(), &Tensor::dtype);
  LoopNest nest(tensors);
  const Loop row = nest.takeInnermost();
  Chunk<T> chunk;
  nest.run([&](const Pointers& at) {
    for (int64_t first = 0; first < row.size; first += kChunk) {
      chunk.count = std::min(kChunk, row.size - first);
      for (size_t i = 1; i < tensors.size(); ++i) {
        load(dtypes[i], at[i] + first * row.steps[i], row.steps[i], chunk.count,
             chunk.operands[i - 1].data());
      }
      applyOp(op, dtype, chunk);
      store(dtypes[0], chunk.operands[0].data(), chunk.count, at[0] + first * row.steps[0], row.steps[0]);
    }
  });
}

}  // namespace

void map(const Tensor& result, ScalarOp op, const std::vector<Tensor>& operands, DType dtype) {
  if (op == ScalarOp::Bitcast) {
    TensorMeta retyped = operands[0].meta();
    retyped.dtype = dtype;
    copy(result, Tensor::fromStorage(std::move(retyped), operands[0].storage()));
    return;
  }
  std::vector<Tensor> tensors = {result};
  for (const Tensor& operand : operands) {
    const DType numberType = op == ScalarOp::Where && tensors.size() == 1 ? DType::Bool : mathType(dtype);
    tensors.push_back(operand.isNumber() ? scalarTensor(operand.number(), numberType) : operand);
  }
  switch (mathType(op == ScalarOp::Cast ? tensors[1].dtype() : dtype)) {
    case DType::F32: mapAs<float>(op, dtype, tensors); break;
    case DType::F64: mapAs<double>(op, dtype, tensors); break;
    default: mapAs<int64_t>(op, dtype, tensors);
  }
}

}  // namespace ingot::kernels
