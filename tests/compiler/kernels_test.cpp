// The corners of generated kernels that random graphs seldom reach.
#include <limits>
#include <sstream>

#include "tests/compiler/compiled.h"

namespace ingot::test {
namespace {

using testing::HasSubstr;

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();

Tensor floatsOfEveryMagnitude() {
  Values values = {0.0,   -0.0,   kInfinity, -kInfinity, kNaN,  88.72,
                   88.73, -103.9, 65504,     65519.9,    65520, 3.4e38};
  for (int step = -149 * 8; step < 127 * 8; ++step)
    values.insert(values.end(), {std::exp2(step / 8.0), -std::exp2(step / 8.0)});
  for (int step = -2000; step < 2000; ++step) values.push_back(step * 0.0503);
  return tensorOf({values.size()}, values);
}

std::string faultOf(const Graph& graph, const Tensors& inputs) {
  try {
    Compiled{graph}(inputs);
  } catch (const runtime::Error& error) {
    return error.what();
  }
  return "(no error)";
}

TEST(Kernels, TranscendentalsAreAccurateEverywhere) {
  for (const ScalarOp op : {ScalarOp::Exp, ScalarOp::Log, ScalarOp::Expm1, ScalarOp::Log1p, ScalarOp::Tanh,
                            ScalarOp::Erf, ScalarOp::Sin, ScalarOp::Cos, ScalarOp::Atan}) {
    SCOPED_TRACE(name(op));
    expectAgreement(
        {floatsOfEveryMagnitude()}, [&](const Tensors& x) { return Args{prim::map(op, x, DType::F32)}; },
        6e-7, 3e-45);
  }
}

TEST(Kernels, CastsRoundAsTheInterpreterDoes) {
  expectAgreement({floatsOfEveryMagnitude()}, [](const Tensors& x) {
    Args results;
    for (const DType dtype :
         {DType::F16, DType::BF16, DType::I64, DType::I8, DType::U8, DType::Bool, DType::F64}) {
      results.insert(results.end(), {cast(x[0], dtype), cast(cast(x[0], dtype), DType::F32)});
    }
    return results;
  });
}

TEST(Kernels, IntegerOperationsWrapAndNeverTrap) {
  for (const DType dtype : {DType::U8, DType::I8, DType::I32, DType::I64}) {
    const double lowest =
        dtype == DType::U8 ? 255 : -std::exp2(8.0 * static_cast<double>(byteSize(dtype)) - 1);
    const Tensor a = tensorOf({7, 1}, {lowest, 127, 0, 1, 7, 64, 100}, dtype);
    const Tensor b = cast(tensorOf({7}, {-1, 1, 3, -3, 8, 64, 100}, DType::I64), dtype);
    expectAgreement({a, b}, [&](const Tensors& x) {
      Args results;
      for (const ScalarOp op : {ScalarOp::Mul, ScalarOp::Div, ScalarOp::Rem, ScalarOp::Shl, ScalarOp::Shr,
                                ScalarOp::Max, ScalarOp::Le}) {
        results.emplace_back(prim::map(op, x, dtype));
      }
      return results;
    });
  }
}

TEST(Kernels, NaNWinsExtremaAndSortsLast) {
  Values values = valuesOf(smallIntegers({3, 70}, 1));
  values[5] = values[69] = values[100] = kNaN;
  values[150] = -kInfinity;
  expectAgreement({tensorOf({3, 70}, values)}, [](const Tensors& x) {
    return Args{amax(x[0], {1}),          amin(x[0], {0}), argmax(x[0], 1),
                argmax(x[0], 0),          relu(x[0]),      prim::sort(x[0], 1, false),
                prim::sort(x[0], 1, true)};
  });
}

TEST(Kernels, LongSumsKeepTheirAccuracy) {
  const Tensor tenths = tensorOf({3'000'000}, Values(3'000'000, 0.1));
  expectAgreement(
      {tenths}, [](const Tensors& x) { return Args{sum(x[0]), sum(reshape(x[0], {-1, 3}), {0})}; }, 1e-6);
}

TEST(Kernels, LongReductionsAreSharedOut) {
  const Tensor input = smallIntegers({3, 7, 30011, 2}, 1);
  const auto reduce = [](const Tensors& x) {
    return Args{sum(x[0]), amax(x[0], {1, 2}), sum(flatten(x[0], 1, 3), {1})};
  };
  expectAgreement({input}, reduce);
  const Graph graph = traceOf({f32({1 << 20})}, [](Tracer&, const Tensors& x) { return Args{sum(x[0])}; });
  EXPECT_GT(compile(graph).entryPoints[0].steps[0].tiles.value(), 1);
  const Tensors values = {smallIntegers({1 << 20}, 2)};
  EXPECT_TRUE(agree(Compiled(graph)(values), interpreted(graph, values), 0, 0));
}

TEST(Kernels, MatmulCoversEveryRemainder) {
  for (const auto& [rows, depth, columns] :
       {std::tuple(1, 300, 1000), {5, 1, 17}, {131, 3072, 70}, {400, 17, 130}, {9, 2053, 200}}) {
    const Tensor weight = smallIntegers({depth, columns}, 2);
    expectAgreement({smallIntegers({rows, depth}, 1), weight}, [&](const Tensors& x) {
      return Args{relu(prim::matmul(x[0], weight) + 1), prim::matmul(x[0], x[1])};
    });
  }
}

TEST(Kernels, ConvolutionAndWindowShareAKernel) {
  struct Case {
    int64_t batch, channels, side, window, stride;
    bool pools;
  };
  for (const auto [batch, channels, side, window, stride, pools] :
       {Case{1, 192, 14, 3, 1, false}, Case{3, 32, 56, 3, 1, false}, Case{1, 96, 60, 5, 2, false},
        Case{2, 48, 63, 3, 2, true}}) {
    const auto body = [&](const Tensors& x) {
      const Dims strides = {stride, stride};
      const Dims padding = {window / 2, 1};
      const Arg wide =
          relu(call("aten.conv2d.default", {x[0], smallIntegers({channels, 4, 1, 1}, 1)}).toTensor()) - 1;
      if (pools) return Args{call("aten.max_pool2d.default", {wide, Dims{window, window}, strides, padding})};
      return Args{
          call("aten.conv2d.default",
               {wide, smallIntegers({channels, 1, window, window}, 2), {}, strides, padding, 1, channels})};
    };
    const Shape sizes = {batch, 4, side, side - 3};
    expectAgreement({smallIntegers(sizes, 3)}, body);
    const Graph graph = traceOf({f32(sizes)}, [&](Tracer&, const Tensors& x) { return body(x); });
    EXPECT_THAT(emit(graph, EmitStage::Loops, {.cpus = {"x86-64-v3"}}), testing::HasSubstr("local b"))
        << channels;
  }
}

TEST(Kernels, RegisterTilesDoNotSpill) {
  const Graph graph = traceOf({f32({49, 960})}, [](Tracer&, const Tensors& x) {
    Args results;
    for (const int64_t columns : {16, 160, 96, 256})
      results.emplace_back(gelu(prim::matmul(x[0], smallIntegers({960, columns}, 1))));
    return results;
  });
  // Linking must not change what later compiles generate.
  const std::string before = emit(graph, EmitStage::Asm);
  compile(graph);
  EXPECT_TRUE(emit(graph, EmitStage::Asm) == before);
  for (const char* cpu : {"x86-64-v3", "x86-64-v4", "znver4"}) {
    std::istringstream assembly(emit(graph, EmitStage::Asm, {.cpus = {cpu}}));
    bool inTile = false;
    int products = 0;
    for (std::string line; std::getline(assembly, line);) {
      if (line.starts_with("contraction")) inTile = line.find(".part") != std::string::npos;
      if (!inTile) continue;
      products += line.find("vfmadd") != std::string::npos ? 1 : 0;
      ASSERT_FALSE(line.find("mm") != std::string::npos && line.find("(%rsp)") != std::string::npos)
          << cpu << line;
    }
    EXPECT_GT(products, 100) << cpu;
  }
}

TEST(Kernels, MatmulServesAnyNumberOfRows) {
  const Tensor weight = smallIntegers({2400, 90}, 2);
  const Graph graph = traceOf({f32({Sym::symbol("rows"), 2400})},
                              [&](Tracer&, const Tensors& x) { return Args{prim::matmul(x[0], weight)}; });
  Compiled compiled(graph);
  for (const int64_t rows : {0, 1, 2, 3, 4, 5, 6, 7, 8, 13, 211}) {
    const Tensors inputs = {smallIntegers({rows, 2400}, 1)};
    EXPECT_TRUE(agree(compiled(inputs), interpreted(graph, inputs), 0, 0)) << rows;
  }
}

TEST(Kernels, WinogradMatchesTheDirectMethodOnAnyImage) {
  // Weights with few bits or many zeros would go direct.
  const Tensor weight = (smallIntegers({48, 48, 3, 3}, 2) + 0.1) / 33;
  const auto block = [&](const Tensors& x) {
    const auto convolve = [&](const Tensor& input) {
      return prim::convolution(prim::pad(input, {0, 0, 1, 1}, {0, 0, 1, 1}, 0), weight, {1, 1}, {1, 1}, 1);
    };
    return Args{relu(convolve(relu(convolve(x[0]) + 1)) + x[0])};
  };
  for (const Shape& sizes : {Shape{1, 48, 6, 5}, Shape{2, 48, 13, 18}})
    expectAgreement({smallIntegers(sizes, 1)}, block, 0, 5e-5);

  const Graph graph = traceOf({f32({1, 48, Sym::symbol("h", {1, 40}), Sym::symbol("w", {1, 40})})},
                              [&](Tracer&, const Tensors& x) { return block(x); });
  EXPECT_THAT(emit(graph, EmitStage::Loops, {.cpus = {"x86-64-v3"}}), HasSubstr("contraction (i0 < 36"));
  Compiled compiled(graph);
  for (const Shape& sizes : {Shape{1, 48, 1, 1}, Shape{1, 48, 8, 3}, Shape{1, 48, 10, 9}}) {
    const Tensors inputs = {smallIntegers(sizes, 1)};
    EXPECT_TRUE(agree(compiled(inputs), interpreted(graph, inputs), 0, 5e-5));
  }
}

TEST(Kernels, WinogradKeepsOutliersToTheirWindows) {
  const Tensor weight = (smallIntegers({48, 48, 3, 3}, 2) + 0.1) / 33;
  const auto convolve = [&](Tracer&, const Tensors& x) {
    return Args{prim::convolution(x[0], weight, {1, 1}, {1, 1}, 1)};
  };
  const Shape sizes = {2, 48, 8, 12};
  // With AVX2, the first has tiles of 2, and the second of 4.
  for (const Sym& height : {sizes[2], Sym::symbol("h", {3, 100})}) {
    const Graph graph = traceOf({f32({2, 48, height, sizes[3]})}, convolve);
    EXPECT_THAT(emit(graph, EmitStage::Loops, {.cpus = {"x86-64-v3"}}), HasSubstr(" where "));
    for (const std::string& cpu : runnableCpus()) {
      Compiled compiled(graph, cpu);
      int64_t place = 0;
      for (const float outlier : {NAN, INFINITY, -INFINITY, -9999999.0F, 3e38F, 1e30F}) {
        for (int trial = 0; trial < 4; ++trial) {
          const Tensors inputs = {smallIntegers(sizes, 1)};
          place = (place + 2477) % product(sizes).value();
          inputs[0].data<float>()[place] = outlier;
          EXPECT_TRUE(agree(compiled(inputs), interpreted(graph, inputs), 1e-5, 5e-5)) << cpu << " " << place;
        }
      }
    }
  }
}

TEST(Kernels, DepthwiseWindowsOfEverySize) {
  for (const auto& [window, stride, width] :
       {std::tuple(3, 1, 8), {3, 2, 14}, {5, 1, 14}, {7, 1, 11}, {9, 1, 6}}) {
    const Tensor mix = smallIntegers({40, 4, 1, 1}, 2);
    const Tensor weight = smallIntegers({40, 1, window, window}, 3);
    expectAgreement({smallIntegers({2, 4, 5, width}, 1)}, [&](const Tensors& x) {
      const Shape padding = {0, 0, window / 2, window / 2};
      const Tensor padded = prim::pad(prim::convolution(x[0], mix, {1, 1}, {1, 1}, 1), padding, padding, 0);
      return Args{amax(prim::convolution(padded, weight, {stride, stride}, {1, 1}, 40), {1})};
    });
  }
}

TEST(Kernels, AttentionHandlesMaskedRowsAndNaN) {
  Values bias(size_t{70} * 110);
  std::fill_n(bias.begin(), 110 + 60, -kInfinity);
  bias[500] = kNaN;
  const Tensors inputs = {smallIntegers({2, 4, 70, 24}, 1), smallIntegers({2, 2, 110, 24}, 2),
                          smallIntegers({2, 2, 110, 40}, 3), tensorOf({1, 1, 70, 110}, bias)};
  expectAgreement(
      inputs,
      [](const Tensors& x) {
        const Tensor one = prim::slice(x[0], 2, 0, 1);
        return Args{prim::attention(x[0], x[1], x[2], x[3], 0.25, false),
                    prim::attention(x[0], x[1], x[2], {}, 0.25, true),
                    prim::attention(one, x[1], x[2], prim::slice(x[3], 2, 0, 1), 0.25, false),
                    prim::attention(one, x[1], x[2], prim::slice(x[3], 2, 1, 1), 0.25, false)};
      },
      1e-5, 1e-5);
}

TEST(Kernels, FaultsNameTheValue) {
  const Tensor table = counting({10, 4});
  const TensorMeta ids = TensorMeta::contiguous(DType::I64, {3});
  const Graph lookup =
      traceOf({ids}, [&](Tracer&, const Tensors& x) { return Args{embedding(table, x[0])}; });
  EXPECT_THAT(faultOf(lookup, {tensorOf({3}, {1, 12, 3}, DType::I64)}),
              HasSubstr("index 12 is out of range for dimension 0 of size 10"));
  EXPECT_THAT(faultOf(lookup, {tensorOf({3}, {1, 2, -1}, DType::I64)}),
              HasSubstr("index -1 is out of range"));
  const Graph divide = traceOf({ids}, [](Tracer&, const Tensors& x) { return Args{floorDivide(7, x[0])}; });
  EXPECT_THAT(faultOf(divide, {tensorOf({3}, {1, 0, 3}, DType::I64)}), HasSubstr("integer division by zero"));
  EXPECT_EQ(faultOf(divide, {tensorOf({3}, {1, 2, 3}, DType::I64)}), "(no error)");
}

TEST(Kernels, NothingIsStoredThroughABadIndex) {
  for (const int64_t columns : {1, 40}) {
    const Graph graph =
        traceOf({f32({4, columns}), TensorMeta::contiguous(DType::I64, {2})}, [](Tracer&, const Tensors& x) {
          call("aten.index_fill_.int_Scalar", {x[0], 0, x[1], 1});
          return Args{};
        });
    Compiled compiled(graph);
    const Tensors inputs = {Tensor::allocate(DType::F32, {4, columns}), tensorOf({2}, {9, 2}, DType::I64)};
    EXPECT_THROW(compiled.runInPlace(inputs), runtime::Error);
    EXPECT_THAT(valuesOf(select(inputs[0], 0, 0)), testing::Each(0));
  }
}

TEST(Kernels, OneArtifactHoldsSeveralInstructionSets) {
  const Tensor weight = smallIntegers({64, 200}, 2);
  const Graph graph = traceOf({f32({300, 64})}, [&](Tracer&, const Tensors& x) {
    return Args{softmax(prim::matmul(x[0], weight), 1)};
  });
  const artifact::Contents contents =
      compile(graph, {.cpus = {"x86-64-v2", "x86-64-v4", "aarch64", "x86-64-v3"}});
  ASSERT_EQ(contents.variants.size(), 4U);
  EXPECT_EQ(contents.variants.front().cpu, "x86-64-v4");
  EXPECT_EQ(contents.weights.size(), 1U);
  EXPECT_THAT(errorOf([&] { compile(graph, {.cpus = {"abacus"}}); }),
              HasSubstr("unknown processor 'abacus'"));
}

}  // namespace
}  // namespace ingot::test
