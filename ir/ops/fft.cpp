#include "ir/ops/fft.h"

#include <bit>
#include <cmath>
#include <numbers>

#include "ir/ops/loops.h"

namespace ingot::ops {
namespace {

/// A short transform is a matrix product, which outruns butterflies up to these lengths.
constexpr int64_t kLargestRadix = 32;
constexpr int64_t kLargestPrimeRadix = 127;

template <typename Change>
Parts onBoth(const Parts& x, const Change& change) {
  return {change(x.real), x.imag.defined() ? change(x.imag) : Tensor()};
}

/// `exp(-2 pi i * steps / period)`, or its conjugate.
Parts turns(const Tensor& steps, const Tensor& period, bool inverse, DType type) {
  const Tensor angle =
      convert(steps % period, DType::F64) / period * (2 * std::numbers::pi * (inverse ? 1 : -1));
  // At a quarter turn, the rounding of pi would leave a trace in place of a zero.
  const auto cleaned = [&](const Tensor& value) {
    return convert(where(lt(abs(value), 1e-15), 0, value), type);
  };
  return {cleaned(cos(angle)), cleaned(sin(angle))};
}

Parts table(const Tensor& like, int64_t rows, int64_t columns, int64_t period, bool inverse) {
  return turns(along(arange(rows, like.device()), 0, 2) * arange(columns, like.device()), period, inverse,
               like.dtype());
}

Parts direct(const Parts& x, int64_t length, bool inverse) {
  const Parts matrix = table(x.real, length, length, length, inverse);
  const auto times = [](const Tensor& a, const Tensor& b) {
    return reshaped(prim::exactMatmul(withRank(a, 2), b), a.sizes());
  };
  if (!x.imag.defined()) return {times(x.real, matrix.real), times(x.real, matrix.imag)};
  return {times(x.real, matrix.real) - times(x.imag, matrix.imag),
          times(x.real, matrix.imag) + times(x.imag, matrix.real)};
}

/// The factor that the first stage takes, or 1 if all are too large. Stages should be about equally long.
int64_t radixOf(int64_t length) {
  if (length <= 2 * kLargestRadix) return length;
  const double stages = std::ceil(std::log(static_cast<double>(length)) / std::log(kLargestRadix + 0.5));
  const double wanted = std::pow(static_cast<double>(length), 1 / stages);
  int64_t best = 1;
  for (int64_t radix = 2; radix <= kLargestPrimeRadix && (best == 1 || radix <= kLargestRadix); ++radix) {
    if (length % radix == 0 && static_cast<double>(best) < wanted - 0.5) best = radix;
  }
  return best;
}

/// Stockham's butterflies as a loop, for a length of `2^stages` that is known only in the call.
Parts butterflies(const Parts& x, const Tensor& stages, bool inverse) {
  const Tensors result =
      loopFor(stages, {x.real, x.imag}, {}, [inverse](const Tensor& stage, const Tensors& v) {
        const auto shifted = [](ScalarOp op, const Tensor& a, const Tensor& b) {
          return prim::map(op, {a, b}, DType::I64);
        };
        const Tensor places = arange(v[0].size(-1), v[0].device());
        const Tensor run = shifted(ScalarOp::Shl, 1, stage);
        const Tensor first = (shifted(ScalarOp::Shr, places, stage + 1) * run) + (places & (run - 1));
        const auto at = [&](const Tensor& index) {
          return Parts{indexSelect(v[0], -1, index), indexSelect(v[1], -1, index)};
        };
        const Tensor angle =
            convert(places & ((2 * run) - 1), v[0].dtype()) / run * (std::numbers::pi * (inverse ? 1 : -1));
        const Parts odd = at(first + floorDiv(v[0].size(-1), 2)) * Parts{cos(angle), sin(angle)};
        const Parts even = at(first);
        return Tensors{even.real + odd.real, even.imag + odd.imag};
      });
  return {result[0], result[1]};
}

// Recursion ends because each stage shortens the length, and Bluestein's method asks for a power of two.
// NOLINTBEGIN(misc-no-recursion)

/// Bluestein's method: any length as a circular convolution with a chirp, whose length is a power of two.
Parts byChirps(const Parts& x, bool inverse) {
  const Sym length = x.real.size(-1);
  const DType type = x.real.dtype();
  Tensor stages;
  Sym padded;
  if (length.isConstant()) {
    padded = std::bit_ceil(static_cast<uint64_t>((2 * length.value()) - 1));
  } else {
    constexpr int kMostStages = 62;
    const Tensor powers = prim::map(ScalarOp::Shl, {1, arange(kMostStages, x.real.device())}, DType::I64);
    stages = sum(lt(powers, (2 * length) - 1));
    padded = prim::readSize(prim::map(ScalarOp::Shl, {1, stages}, DType::I64), {.min = 1});
  }
  const auto transform = [&](const Parts& z, bool backwards) {
    return stages.defined() ? butterflies(z, stages, backwards) : fourierTransform(z, backwards);
  };
  const Tensor places = arange(length, x.real.device());
  const Parts chirp = turns(places * places, 2 * length, inverse, type);
  const Tensor ring = arange(padded, x.real.device());
  const Tensor distances = minimum(ring, padded - ring);
  const Parts kernel = turns(distances * distances, 2 * length, !inverse, type);
  const Parts signal = onBoth((x.imag.defined() ? x : Parts::of(x.real)) * chirp, [&](const Tensor& part) {
    const Shape none(part.rank());
    return prim::pad(part, none, replaced(none, part.rank() - 1, padded - length), 0);
  });
  const Parts convolved = transform(transform(signal, false) * transform(kernel, false), true);
  return onBoth(convolved, [&](const Tensor& part) { return narrow(part, -1, 0, length) / padded; }) * chirp;
}

}  // namespace

Parts fourierTransform(const Parts& x, bool inverse) {
  if (!x.real.size(-1).isConstant()) return byChirps(x, inverse);
  const int64_t length = x.real.size(-1).value();
  const int64_t radix = radixOf(length);
  if (radix == length) return direct(x, length, inverse);
  if (radix == 1) return byChirps(x, inverse);
  // Cooley and Tukey: transform the columns of a matrix, turn each element, and transform the rows.
  const int64_t rest = length / radix;
  const auto transposed = [](const Tensor& part) { return transpose(part, -2, -1); };
  const Parts columns = onBoth(x, [&](const Tensor& part) {
    return transposed(reshaped(part, joined(leadingSizes(part, part.rank() - 1), {radix, rest})));
  });
  const Parts turned = direct(columns, radix, inverse) * table(x.real, rest, radix, length, inverse);
  return onBoth(fourierTransform(onBoth(turned, transposed), inverse),
                [&](const Tensor& part) { return reshaped(transposed(part), x.real.sizes()); });
}

// NOLINTEND(misc-no-recursion)

}  // namespace ingot::ops
