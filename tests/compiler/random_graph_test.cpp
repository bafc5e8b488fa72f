// Seeded graphs of primitives, compiled and interpreted. INGOT_SEEDS=first:count runs other seeds.
#include <random>

#include "tests/compiler/compiled.h"
#include "tests/seeds.h"

namespace ingot::test {
namespace {

constexpr int64_t kLargestValue = 20000;

/// Values stay small whole numbers, so that comparisons and sorting cannot amplify a rounding difference.
class RandomGraph {
 public:
  RandomGraph(unsigned seed, bool dynamic)
      : random_(seed), length_(dynamic ? Sym::symbol("n", {1, 40}) : Sym(19)) {
    for (int count = between(1, 3); count > 0; --count) {
      Shape sizes;
      for (int rank = between(1, 4); rank > 0; --rank)
        sizes.push_back(someSize(sizes.size() < 2 && rank < 3));
      if (metas.empty()) sizes[between(0, std::ssize(sizes) - 1)] = length_;
      metas.push_back(f32(sizes));
    }
  }

  Args build(Tracer& tracer, const Tensors& inputs) {
    tracer_ = &tracer;
    pool_ = inputs;
    for (int steps = between(2, 14); steps > 0; --steps) {
      const Tensor value = step(pick());
      if (value.defined() && value.rank() <= 6 && bounds(value.numel()).max <= kLargestValue * 8)
        pool_.push_back(value);
    }
    // Cloned, because whether a reshape aliases the input may depend on the length, which the write would
    // show.
    Args results = {clone(pool_.back()), clone(pick())};
    if (between(0, 2) == 0) results.emplace_back(attend(pick()));
    if (between(0, 2) == 0) results.emplace_back(softmax(pick(), -1));
    if (between(0, 2) == 0) prim::write(inputs[0], update(inputs[0]));
    return results;
  }

  std::vector<TensorMeta> metas;

 private:
  int between(int64_t low, int64_t high) {
    return static_cast<int>(low + static_cast<int64_t>(random_() % (high - low + 1)));
  }
  int someDim(const Tensor& x) { return between(0, x.rank() - 1); }
  Tensor pick() {
    return pool_[pool_.size() - 1 - std::min(between(0, std::ssize(pool_) - 1), between(0, 3))];
  }

  Sym someSize(bool large) {
    const Shape sizes = {1, 2, 3, 4, 6, 7, 16, 17, 32, 50};
    return large && between(0, 4) == 0 ? length_ : sizes[between(0, large ? 9 : 5)];
  }

  /// A weight, a constant, or something cut from an earlier value.
  Tensor operand(const Shape& sizes) {
    for (const Tensor& known : pool_) {
      if (known.sizes() == sizes && between(0, 1) == 0) return known;
    }
    Shape fixed = sizes;
    for (Sym& size : fixed) size = bounds(size).max;
    Tensor weight = dense([&] { return smallIntegers(fixed, random_(), 2); });
    if (between(0, 2) == 0) weight = weight + prim::reshape(amax(pick()), {});
    for (int64_t dim = 0; dim < std::ssize(sizes); ++dim) weight = prim::slice(weight, dim, 0, sizes[dim]);
    return weight;
  }

  Tensor dense(const std::function<Tensor()>& make) {
    const auto made = [&] {
      const HandlerScope scope(denseHandler());
      return make();
    };
    return tracer_->lift(made());
  }

  static Tensor tamed(const Tensor& x) { return clamp(x, -5, 5); }

  Tensor pointwise(const Tensor& x) {
    Shape sizes = x.sizes();
    for (Sym& size : sizes) size = between(0, 3) == 0 ? 1 : size;
    const Tensor y = operand(sizes);
    switch (between(0, 5)) {
      case 0: return tamed(x * y);
      case 1: return where(lt(x, y), -x, y);
      case 2: return cast(floorDivide(cast(x, DType::I32), cast(abs(y) + 1, DType::I32)), DType::F32);
      case 3: return cast(cast(x, DType::BF16) + cast(y, DType::BF16), DType::F32);
      default: return tamed(x + y);
    }
  }

  Tensor view(const Tensor& x) {
    const int dim = someDim(x);
    Shape sizes = x.sizes();
    switch (between(0, 6)) {
      case 0: return transpose(x, dim, someDim(x));
      case 1: return flatten(x, dim, between(dim, x.rank() - 1));
      case 2: return prim::slice(x, dim, x.size(dim) - 1, x.size(dim), -1);
      case 3: return prim::slice(x, dim, 0, ceilDiv(x.size(dim), 2), between(1, 2));
      case 4: std::shuffle(sizes.begin(), sizes.end(), random_); return prim::reshape(x, sizes);
      case 5: sizes.insert(sizes.begin() + dim, 3); return prim::expand(unsqueeze(x, dim), sizes);
      default: {
        const Sym factor = between(0, 1) == 0 ? 2 : 16;
        const auto rest = exactDiv(sizes[dim], factor);
        if (!rest) return {};
        sizes[dim] = factor;
        sizes.insert(sizes.begin() + dim + between(0, 1), *rest);
        return prim::reshape(x, sizes);
      }
    }
  }

  Tensor reduction(const Tensor& x) {
    Dims dims = {someDim(x)};
    if (const int other = someDim(x); other > dims[0]) dims.push_back(other);
    switch (between(0, 5)) {
      case 0: return tamed(prim::reduce(x, Combiner::Sum, dims));
      case 1: return tamed(x - prim::reduce(x, Combiner::Max, dims));
      case 2: return tamed(cast(prim::reduce(x, Combiner::ArgMin, dims), DType::F32) - 3);
      case 3: return tamed(prim::scan(x, Combiner::Sum, dims[0]));
      case 4: return gather(x, dims[0], prim::sort(x, dims[0], between(0, 1) == 0));
      default: return prim::reduce(x, Combiner::Min, dims);
    }
  }

  Tensor grow(const Tensor& x) {
    if (between(0, 1) == 0) return prim::concat({x, operand(x.sizes()), -x}, someDim(x));
    Shape before(x.rank());
    Shape after(x.rank());
    for (int count = 0; count < 2; ++count) {
      before[someDim(x)] = between(0, 2);
      after[someDim(x)] = between(0, 2);
    }
    return prim::pad(x, before, after, between(-1, 1));
  }

  Tensor positions(const Sym& count, const Sym& limit) {
    return cast(operand({count}), DType::I64) % Tensor(limit);
  }

  Tensor update(const Tensor& x) {
    const int dim = someDim(x);
    Shape sizes = x.sizes();
    switch (between(0, 3)) {
      case 0: return pointwise(x);
      case 1: return x + flip(x, {dim});
      case 2:
        sizes[dim] = ceilDiv(sizes[dim], 2);
        return call("aten.slice_scatter.default", {x, operand(sizes), dim, 0, x.size(dim), 2}).toTensor();
      default:
        sizes[dim] = 5;
        return call("aten.index_add.default", {x, dim, positions(5, x.size(dim)), operand(sizes)}).toTensor();
    }
  }

  Tensor multiply(const Tensor& x) {
    if (x.rank() < 2) return {};
    Shape sizes = {x.size(-1), someSize(true)};
    if (x.rank() > 2 && between(0, 2) == 0) sizes.insert(sizes.begin(), x.size(-3));
    if (between(0, 1) == 0) return tamed(prim::matmul(x, operand(sizes)));
    std::swap(sizes.back(), sizes[sizes.size() - 2]);
    return tamed(prim::matmul(x, transpose(operand(sizes), -1, -2)));
  }

  Tensor convolve(const Tensor& x) {
    if (x.rank() < 3 || x.rank() > 5 || !x.size(1).isConstant()) return {};
    const int64_t channels = x.size(1).value();
    const int64_t groups = std::array<int64_t, 3>{1, channels, channels % 2 == 0 ? 2 : 1}[between(0, 2)];
    Shape sizes = {groups * (groups > 2 ? between(1, 2) : between(1, 40)), channels / groups};
    Shape padding(2);
    Dims stride;
    Dims dilation;
    for (int64_t dim = 2; dim < x.rank(); ++dim) {
      sizes.emplace_back(between(1, 3));
      stride.push_back(between(1, 2));
      dilation.push_back(between(1, 2));
      padding.push_back(ceilDiv((sizes.back() - 1) * dilation.back(), 2));
    }
    return tamed(
        prim::convolution(prim::pad(x, padding, padding, 0), operand(sizes), stride, dilation, groups));
  }

  Tensor attend(Tensor query) {
    while (query.rank() < 4) query = unsqueeze(query, 0);
    query = flatten(query, 0, query.rank() - 4);
    const Sym groups = between(0, 1) == 0 ? query.size(1) : 1;
    const Sym keys = between(0, 3) == 0 ? Sym(101) : someSize(true);
    const Tensor bias =
        between(0, 1) == 0 ? Tensor() : operand({1, 1, between(0, 1) == 0 ? query.size(2) : 1, keys});
    if (bounds(query.numel() * keys).max > kLargestValue * 50) return query;
    return prim::attention(query, operand({query.size(0), groups, keys, query.size(3)}),
                           operand({query.size(0), groups, keys, someSize(true)}), bias, 0.03125,
                           between(0, 1) == 0);
  }

  Tensor step(const Tensor& x) {
    if (bounds(x.numel()).max > kLargestValue) return view(x);
    switch (between(0, 10)) {
      case 0:
      case 1: return pointwise(x);
      case 2: return reduction(x);
      case 3: return grow(x);
      case 4: return update(x);
      case 5: return multiply(x);
      case 6: return convolve(x);
      case 7: {
        const int dim = someDim(x);
        return indexSelect(x, dim, positions(someSize(false), x.size(dim)));
      }
      default: return view(x);
    }
  }

  std::mt19937 random_;
  Sym length_;
  Tracer* tracer_ = nullptr;
  Tensors pool_;
};

void checkSeed(unsigned seed, const std::string& cpu) {
  const bool dynamic = seed % 2 == 1;
  RandomGraph generator(seed, dynamic);
  const Graph graph =
      traceOf(generator.metas, [&](Tracer& tracer, const Tensors& x) { return generator.build(tracer, x); });
  Compiled compiled(graph, cpu);
  for (const int64_t length : dynamic ? Dims{1, 16, 37} : Dims{0}) {
    Tensors inputs;
    for (const TensorMeta& meta : generator.metas) {
      Shape sizes = meta.sizes;
      for (Sym& size : sizes) size = size.isConstant() ? size : length;
      inputs.push_back(smallIntegers(sizes, seed + inputs.size()));
    }
    Tensors results;
    try {
      results = compiled(inputs);
    } catch (const runtime::Error& error) {
      // One artifact cannot be both the view and the copy, so it refuses this size (ir/ops/uncertain_copy.h).
      if (length != 1 ||
          std::string_view(error.what()).find("a view rather than a copy") == std::string::npos)
        throw;
      continue;
    }
    ASSERT_TRUE(agree(results, interpreted(graph, inputs), 1e-5, 1e-4)) << "length " << length << "\n"
                                                                        << emit(graph, EmitStage::Loops);
  }
}

TEST(RandomGraphs, CompiledCodeMatchesTheInterpreter) {
  const std::vector<std::string> cpus = runnableCpus();
  for (const unsigned seed : seeds(150)) {
    SCOPED_TRACE(fmt::format("seed {}", seed));
    EXPECT_NO_THROW(checkSeed(seed, cpus[seed % cpus.size()]));
  }
}

}  // namespace
}  // namespace ingot::test
