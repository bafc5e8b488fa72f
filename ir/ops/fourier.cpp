// `torch.fft`, and the short-time Fourier transform.
#include "ir/ops/factory.h"
#include "ir/ops/fft.h"
#include "ir/ops/loops.h"

namespace ingot::ops {
namespace {

/// What is real, if anything. The other side then holds only half of its last dimension.
enum class Real : uint8_t { Neither, Input, Output };
/// As ATen numbers them.
enum class Scaling : uint8_t { None, Root, Length };

struct Transform {
  Real real = Real::Neither;
  bool inverse = false;
  Scaling scaling = Scaling::None;
  Dims dims;
  /// The signal's length along each of `dims`.
  Shape lengths;

  Tensor operator()(const Tensor& self) const {
    if (real == Real::Input && isComplex(self.dtype()))
      fail("the input must be real but is {}", torchName(self.dtype()));
    const Tensor x = convert(self, floatType(self.dtype()));
    if (isHalf(x.dtype())) fail("a Fourier transform of {} is not supported", torchName(x.dtype()));
    Parts z = isComplex(x.dtype()) || dims.empty() ? Parts::of(x) : Parts{x, {}};
    for (size_t step = 0; step < dims.size(); ++step) {
      const size_t i = real == Real::Input ? dims.size() - 1 - step : step;
      require(isLess(0, lengths[i]), "a Fourier transform needs at least one point but has {}",
              lengths[i].str());
      z = alongOne(z, dims[i], lengths[i], i + 1 == dims.size() ? real : Real::Neither);
    }
    if (scaling != Scaling::None) {
      const Tensor count = convert(product(lengths), DType::F64);
      const Tensor factor = convert(1 / (scaling == Scaling::Root ? sqrt(count) : count), z.real.dtype());
      z = {z.real * factor, z.imag * factor};
    }
    return inFormat(real == Real::Output ? z.real : z.joined());
  }

 private:
  Parts alongOne(Parts z, int64_t dim, const Sym& length, Real side) const {
    const Sym half = floorDiv(length, 2) + 1;
    const Tensor places = arange(length, z.real.device());
    for (Tensor* part : {&z.real, &z.imag}) {
      if (!part->defined()) continue;
      const Tensor rows = moveDim(*part, dim, -1);
      const Shape none(rows.rank());
      *part = padOrCrop(
          rows, none, replaced(none, rows.rank() - 1, (side == Real::Output ? half : length) - rows.size(-1)),
          0);
      if (side == Real::Output) *part = indexSelect(*part, -1, minimum(places, length - places));
    }
    if (side == Real::Output && z.imag.defined()) z.imag = where(lt(places, half), z.imag, -z.imag);
    const bool isReal = !z.imag.defined();
    z = fourierTransform(z, inverse);
    // These bins are real, and a rounding error in their other part would flip their phase.
    if (isReal) z.imag = where(eq(places, 0) | eq(2 * places, length), 0, z.imag);
    for (Tensor* part : {&z.real, &z.imag})
      *part = moveDim(side == Real::Input ? narrow(*part, -1, 0, half) : *part, -1, dim);
    return z;
  }
};

Scaling scalingOf(const Arg& norm, bool inverse) {
  const std::string name = norm.isNone() ? "backward" : norm.toString();
  if (name == "ortho") return Scaling::Root;
  if (name != "backward" && name != "forward")
    fail("norm must be 'backward', 'forward' or 'ortho' but is '{}'", name);
  return (name == "backward") == inverse ? Scaling::Length : Scaling::None;
}

Args asList(const Arg& value) { return value.is<Arg::List>() ? value.toList() : Args{value}; }

Tensor transformAsAsked(Transform transform, const Args& args) {
  const Tensor self = args[0].toTensor();
  const Shape given = args[1].isNone() ? Shape() : Arg(asList(args[1])).toShape();
  transform.scaling = scalingOf(args[3], transform.inverse);
  transform.dims = args[2].isNone()
                       ? dimRange(args[1].isNone() ? 0 : self.rank() - std::ssize(given), self.rank())
                       : Arg(asList(args[2])).toDims();
  if (!transform.dims.empty()) requireMinRank(self, 1);
  transform.dims = wrapDims(transform.dims, self.rank());
  if (!args[1].isNone() && given.size() != transform.dims.size())
    fail("there are {} lengths for {} dimensions", given.size(), transform.dims.size());
  if (transform.dims.empty() && transform.real != Real::Neither)
    fail("there must be a dimension to transform");
  for (size_t i = 0; i < transform.dims.size(); ++i) {
    const Sym& size = self.size(transform.dims[i]);
    const bool isHalved = transform.real == Real::Output && i + 1 == transform.dims.size();
    const Sym natural = isHalved ? 2 * (size - 1) : size;
    transform.lengths.push_back(given.empty() || given[i] == -1 ? natural : given[i]);
  }
  return transform(self);
}

Transform overDims(const Tensor& self, Real real, bool inverse, const Dims& dims, int64_t scaling) {
  if (scaling < 0 || scaling > 2) fail("the normalization must be 0, 1 or 2 but is {}", scaling);
  return {real, inverse, static_cast<Scaling>(scaling), wrapDims(dims, self.rank()), sizesAt(self, dims)};
}

template <bool kInverse>
Tensor shiftToCenter(const Tensor& self, const std::optional<Dims>& given) {
  const Dims dims = given.value_or(dimRange(0, self.rank()));
  Shape shifts;
  for (const Sym& size : sizesAt(self, dims)) shifts.push_back(floorDiv(size + (kInverse ? 1 : 0), 2));
  return call("aten.roll.default", {self, shifts, dims}).toTensor();
}

Tensor padLast(const Tensor& x, const Sym& before, const Sym& after) {
  const Shape none(x.rank());
  return padOrCrop(x, replaced(none, x.rank() - 1, before), replaced(none, x.rank() - 1, after), 0);
}

/// The frames of a short-time transform.
struct Framing {
  Framing(const Tensor& self, int64_t size, std::optional<int64_t> givenHop, std::optional<int64_t> width,
          const Tensor& given)
      : hop(givenHop.value_or(size / 4)), margin((size - width.value_or(size)) / 2) {
    if (hop < 1 || width.value_or(size) < 1 || width > size)
      fail("a hop of {} and a window of {} do not suit n_fft={}", hop, width.value_or(size), size);
    window = given.defined() ? given
                             : prim::full({width.value_or(size)}, 1, partType(self.dtype()), self.device());
    requireSizes(window, {width.value_or(size)}, "the window");
    window = padLast(window, margin, size - window.size(0) - margin);
  }

  int64_t hop;
  /// The zeros before the window.
  int64_t margin;
  Tensor window;
};

using MaybeInt = std::optional<int64_t>;
using MaybeBool = std::optional<bool>;

Tensor shortTime(const Tensor& self, int64_t size, MaybeInt hop, MaybeInt width, const Tensor& window,
                 bool normalized, MaybeBool oneSided, MaybeBool returnsComplex, MaybeBool alignsToWindow) {
  requireRank(withRank(self, 2), 2);
  const Framing framing(self, size, hop, width, window);
  const Tensor signal = alignsToWindow.value_or(false) ? padLast(self, framing.margin, framing.margin) : self;
  const Tensor frames =
      call("aten.unfold.default", {signal, -1, size, framing.hop}).toTensor() * framing.window;
  const Real real = oneSided.value_or(!isComplex(frames.dtype())) ? Real::Input : Real::Neither;
  Tensor spectrum = transpose(overDims(frames, real, false, {-1}, normalized ? 1 : 0)(frames), -2, -1);
  if (returnsComplex.value_or(isComplex(frames.dtype()))) return spectrum;
  return stack({prim::part(spectrum, false), prim::part(spectrum, true)}, -1);
}

Tensor overlapAndAdd(const Tensor& frames, int64_t hop) {
  const Sym length = ((frames.size(-2) - 1) * hop) + frames.size(-1);
  Tensors places = {(coordinate(frames, -2) * hop) + coordinate(frames, -1)};
  if (frames.rank() == 3) places.insert(places.begin(), coordinate(frames, 0));
  const Tensor zeros = prim::full(joined(leadingSizes(frames, frames.rank() - 2), {length}), 0,
                                  frames.dtype(), frames.device());
  return prim::scatter(zeros, places, frames, Combiner::Sum, false);
}

Tensor inverseShortTime(const Tensor& self, int64_t size, MaybeInt hop, MaybeInt width, const Tensor& window,
                        bool centers, bool normalized, MaybeBool oneSided, const std::optional<Sym>& length,
                        bool returnsComplex) {
  requireRank(withRank(self, 3), 3);
  if (!isComplex(self.dtype())) fail("the spectrogram must be complex but is {}", torchName(self.dtype()));
  const Framing framing(self, size, hop, width, window);
  const Sym bins = oneSided.value_or(self.size(-2) != size) ? (size / 2) + 1 : size;
  require(isEqual(self.size(-2), bins), "expected {} frequencies but got {}", bins.str(),
          self.size(-2).str());
  const Transform inverse{returnsComplex ? Real::Neither : Real::Output,
                          true,
                          normalized ? Scaling::Root : Scaling::Length,
                          {self.rank() - 1},
                          {size}};
  const Tensor signal = overlapAndAdd(inverse(transpose(self, -2, -1)) * framing.window, framing.hop);
  const Tensor envelope =
      overlapAndAdd(expanded(framing.window * framing.window, {self.size(-1), size}), framing.hop);
  const int64_t start = centers ? size / 2 : 0;
  const Sym wanted = length.value_or(signal.size(-1) - (2 * start));
  const Sym known = min(wanted, signal.size(-1) - start);
  const Tensor weights = narrow(envelope, -1, start, known);
  prim::assertTrue(~anyOf(lt(abs(weights), 1e-11)), "the windows do not overlap enough to be inverted");
  return padLast(narrow(signal, -1, start, known) / weights, 0, wanted - known);
}

void addTransforms(OperatorTable& table) {
  const std::array<std::pair<std::string_view, Transform>, 6> kinds = {{{"fft", {Real::Neither, false}},
                                                                        {"ifft", {Real::Neither, true}},
                                                                        {"rfft", {Real::Input, false}},
                                                                        {"ihfft", {Real::Input, true}},
                                                                        {"hfft", {Real::Output, false}},
                                                                        {"irfft", {Real::Output, true}}}};
  for (const auto& [name, kind] : kinds) {
    for (const std::string_view form :
         {"(Tensor self, SymInt? n=None, int dim=-1", "2(Tensor self, SymInt[1]? s=None, int[1] dim=[-2, -1]",
          "n(Tensor self, SymInt[1]? s=None, int[1]? dim=None"}) {
      table.addUntyped(fmt::format("aten::fft_{}{}, str? norm=None) -> Tensor", name, form),
                       [kind](const Args& args) { return transformAsAsked(kind, args); });
    }
  }
  table.add("aten::_fft_c2c(Tensor self, SymInt[] dim, int normalization, bool forward) -> Tensor",
            [](const Tensor& x, const Dims& dims, int64_t scaling, bool forward) {
              return overDims(x, Real::Neither, !forward, dims, scaling)(x);
            });
  table.add("aten::_fft_r2c(Tensor self, int[] dim, int normalization, bool onesided) -> Tensor",
            [](const Tensor& x, const Dims& dims, int64_t scaling, bool oneSided) {
              return overDims(x, oneSided ? Real::Input : Real::Neither, false, dims, scaling)(x);
            });
  table.add("aten::_fft_c2r(Tensor self, int[] dim, int normalization, SymInt last_dim_size) -> Tensor",
            [](const Tensor& x, const Dims& dims, int64_t scaling, const Sym& length) {
              if (dims.empty()) fail("there must be a dimension to transform");
              Transform transform = overDims(x, Real::Output, true, dims, scaling);
              transform.lengths.back() = length;
              return transform(x);
            });
}

}  // namespace

void addFourierOperators(OperatorTable& table) {
  addTransforms(table);
  table.add("aten::fft_fftshift(Tensor self, int[1]? dim=None) -> Tensor", shiftToCenter<false>);
  table.add("aten::fft_ifftshift(Tensor self, int[1]? dim=None) -> Tensor", shiftToCenter<true>);
  for (const bool isReal : {false, true}) {
    addFactory(table, isReal ? "fft_rfftfreq(int n, float d=1." : "fft_fftfreq(int n, float d=1.",
               [isReal](const Args& args, const Options& options) {
                 const Sym count = args[0].toSym();
                 const Tensor bins = arange(isReal ? floorDiv(count, 2) + 1 : count, options.device);
                 const Tensor signedBins = isReal ? bins : where(lt(2 * bins, count), bins, bins - count);
                 return convert(convert(signedBins, DType::F64) / count / args[1].toTensor(),
                                options.dtype.value_or(DType::F32));
               });
  }
  table.add(
      "aten::stft(Tensor self, int n_fft, int? hop_length=None, int? win_length=None, Tensor? window=None, "
      "bool normalized=False, bool? onesided=None, bool? return_complex=None, bool? align_to_window=None) -> "
      "Tensor",
      shortTime);
  table.add(
      "aten::istft(Tensor self, int n_fft, int? hop_length=None, int? win_length=None, Tensor? window=None, "
      "bool center=True, bool normalized=False, bool? onesided=None, int? length=None, bool "
      "return_complex=False) -> Tensor",
      inverseShortTime);
}

}  // namespace ingot::ops
