#include <atomic>
#include <cfenv>
#include <cfloat>
#include <cmath>
#include <cstdlib>
#include <new>

#include "tests/runtime/handmade.h"

namespace {
std::atomic<int64_t> allocations{0};
}  // namespace

void* operator new(size_t size, const std::nothrow_t& /*tag*/) noexcept {
  ++allocations;
  return std::malloc(std::max<size_t>(size, 1));
}
void* operator new(size_t size) {
  if (void* memory = operator new(size, std::nothrow)) return memory;
  throw std::bad_alloc();
}
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, size_t /*size*/) noexcept { std::free(memory); }

namespace ingot::test {
namespace {

using artifact::Space;
using runtime::Context;
using testing::Each;
using testing::ElementsAre;

TEST(Call, RunsStepsInOrder) {
  Context context(artifact::load(addTwice()));
  std::vector<float> x = {0, 0, 100, 200};
  give(context, "x", x.data(), {2, 2});
  context.run();
  EXPECT_THAT(elements(context.output("out")), ElementsAre(11, 22, 111, 222));
}

TEST(Call, FollowsSizesUpAndDown) {
  Context context(artifact::load(addTwice()));
  for (const int64_t rows : {3, 1, 100000, 7}) {
    std::vector<float> x(2 * rows, 1);
    give(context, "x", x.data(), {rows, 2});
    context.run();
    const std::vector<float> out = elements(context.output(0));
    ASSERT_EQ(out.size(), x.size());
    EXPECT_EQ(std::ranges::count(out, 12.0F), rows);
    EXPECT_EQ(out.back(), 23);
  }
}

TEST(Call, ReportsOutputSizesBeforehandAndFillsTheCallersBuffer) {
  Context context(artifact::load(addTwice()));
  std::vector<float> x(6);
  give(context, "x", x.data(), {3, 2});
  EXPECT_TRUE(std::ranges::equal(runtime::sizes(context.output(0)), std::array{3, 2}));
  EXPECT_EQ(context.output(0).data, nullptr);

  std::vector<float> out(7, -1);
  context.bindOutput("out", std::as_writable_bytes(std::span(out).first(5)));
  EXPECT_EQ(refusal([&] { context.run(); }), "output 'out' needs 24 bytes, but its buffer holds 20");
  context.bindOutput("out", std::as_writable_bytes(std::span(out)));
  context.run();
  EXPECT_THAT(out, ElementsAre(11, 22, 11, 22, 11, 22, -1));
}

TEST(Call, AllocatesNothingWhenRepeated) {
  Context context(artifact::load(addTwice()));
  context.setThreads(3);
  std::vector<float> x(64);
  const auto call = [&](size_t offset, int64_t rows) {
    const std::array<int64_t, 2> sizes = {rows, 2};
    context.bindInput(0, {.data = &x[offset], .dtype = INGOT_F32, .rank = 2, .sizes = sizes.data()});
    context.run();
    return context.output(0).data;
  };
  void* const out = call(0, 16);
  const int64_t before = allocations;
  const std::array later = {call(0, 16), call(2, 16), call(0, 5)};
  EXPECT_EQ(allocations, before);
  EXPECT_THAT(later, Each(out));
}

TEST(Call, NamesWhatIsWrongWithAnInput) {
  Context context(artifact::load(addTwice()));
  std::vector<float> x(8);
  const auto call = [&](const char* name, void* data, const std::vector<int64_t>& sizes,
                        ingot_dtype dtype = INGOT_F32) {
    return refusal([&] {
      give(context, name, data, sizes, dtype);
      context.run();
    });
  };
  EXPECT_EQ(refusal([&] { context.run(); }), "input 'x' is missing");
  EXPECT_EQ(call("y", x.data(), {1, 2}), "there is no input named 'y'; the inputs are: x");
  EXPECT_EQ(call("x", x.data(), {1, 2}, INGOT_I64), "input 'x' has dtype i64, but must have dtype f32");
  EXPECT_EQ(call("x", x.data(), {2}), "input 'x' has rank 1, but must have rank 2: f32[s0, 2]");
  EXPECT_EQ(call("x", x.data(), {1, 3}), "dimension 1 of input 'x' is 3, but must be 2");
  EXPECT_EQ(call("x", x.data(), {-1, 2}), "dimension 0 of input 'x' is -1, but must be at least 1");
  EXPECT_EQ(call("x", x.data(), {100001, 2}),
            "dimension 0 of input 'x' is 100001, but must be at most 100000");
  EXPECT_EQ(call("x", nullptr, {1, 2}), "the data of input 'x' is null");
  EXPECT_EQ(call("x", x.data(), {1, 2}), "(no error)");
  EXPECT_THAT(call("x", x.data(), {2}), testing::HasSubstr("has rank 1"));
  EXPECT_EQ(refusal([&] { context.run(); }), "input 'x' is missing");
  EXPECT_EQ(refusal([&] { context.output(1); }), "there is no output 1; the entry point has 1");
}

TEST(Call, ChecksDerivedSizesAndGuards) {
  const Sym n = Sym::symbol("n");
  Context context(artifact::load(withKernels(
      {}, {.inputs = {{.name = "a", .sizes = {(2 * n) + 1}}, {.name = "b", .sizes = {n}}},
           .outputs = {{.name = "out", .sizes = {floorDiv(12, n), max(n - 2, 0), floorDiv(1 - n, 2) + 2}}},
           .guards = {{.condition = 1 - isEqual(n, 0), .message = "n != 0"}}})));
  std::vector<float> data(16);
  const auto call = [&](int64_t a, int64_t b) {
    give(context, "a", data.data(), {a});
    give(context, "b", data.data(), {b});
    return refusal([&] { context.run(); });
  };
  EXPECT_EQ(call(8, 3), "dimension 0 of input 'a' is 8, but must have the form 2*n + 1");
  EXPECT_EQ(call(7, 4),
            "dimension 0 of input 'b' is 4, but must be n = 3 (n comes from dimension 0 of input 'a')");
  EXPECT_EQ(call(1, 0), "the inputs' sizes break a condition of the program: n != 0");
  EXPECT_EQ(call(15, 7), "the inputs' sizes give output 'out' a negative size");
  EXPECT_EQ(call(9, 4), "(no error)");
  EXPECT_TRUE(std::ranges::equal(runtime::sizes(context.output(0)), std::array{3, 2, 0}));
}

TEST(Call, RefusesSizesThatOverflowOrCannotBeAllocated) {
  const Sym n = Sym::symbol("n");
  Context context(
      artifact::load(withKernels({}, {.inputs = {{.name = "x", .sizes = {0, n}}}, .arenaBytes = n * n})));
  give(context, "x", nullptr, {0, int64_t{1} << 40});
  EXPECT_THAT(refusal([&] { context.run(); }), testing::HasSubstr("overflows 64 bits"));
  give(context, "x", nullptr, {0, int64_t{1} << 31});
  EXPECT_THAT(refusal([&] { context.run(); }, INGOT_ERROR_MEMORY), testing::StartsWith("cannot allocate"));
  give(context, "x", nullptr, {0, 8});
  EXPECT_NO_THROW(context.run());
}

TEST(Call, RefusesOverlapOnlyWithWhatIsWritten) {
  Context context(artifact::load(withKernels({}, {.inputs = {{.name = "a", .sizes = {8}},
                                                             {.name = "b", .sizes = {2}},
                                                             {.name = "w", .sizes = {2}, .written = true}},
                                                  .outputs = {{.name = "out", .sizes = {2}}}})));
  std::vector<float> data(16);
  const auto call = [&](size_t b, size_t w, size_t out) {
    give(context, "a", data.data(), {8});
    give(context, "b", &data[b], {2});
    give(context, "w", &data[w], {2});
    context.bindOutput(0, std::as_writable_bytes(std::span(data).subspan(out)));
    return refusal([&] { context.run(); });
  };
  EXPECT_EQ(call(1, 8, 10), "(no error)");
  EXPECT_EQ(call(1, 7, 10), "input 'w' is written by the call, but overlaps input 'a' in memory");
  EXPECT_EQ(call(11, 8, 10), "output 'out' is written by the call, but overlaps input 'b' in memory");
}

TEST(Call, RefusesItsOwnOutputAsAnInput) {
  Context context(artifact::load(addTwice()));
  std::vector<float> x(2);
  give(context, "x", x.data(), {1, 2});
  context.run();
  give(context, "x", context.output(0).data, {1, 2});
  EXPECT_THAT(refusal([&] { context.run(); }), testing::HasSubstr("overlaps input 'x'"));
}

TEST(Call, ReportsTheSameFaultWhateverTheThreadsAndStops) {
  const abi::Kernel check = [](const abi::KernelCall* call, int64_t tile, void*) {
    const int64_t id = buffer<int64_t>(call, 0)[tile];
    if (id >= 10) call->helpers->fault(call, 1, id, 10);
  };
  const abi::Kernel mark = [](const abi::KernelCall* call, int64_t, void*) {
    *buffer<int64_t>(call, 0) = -1;
  };
  Context context(artifact::load(withKernels(
      {check, mark}, {.inputs = {{.name = "ids", .dtype = DType::I64, .sizes = {64}, .written = true}},
                      .steps = {{.tiles = 64,
                                 .buffers = {{Space::Input}},
                                 .faults = {"unused", "index {value} is not below {limit}"}},
                                {.kernel = 1, .tiles = 1, .buffers = {{Space::Input}}}}})));
  std::vector<int64_t> ids(64, 99);
  ids[40] = 12;
  give(context, "ids", ids.data(), {64}, INGOT_I64);
  for (const int threads : {1, 2, 5}) {
    context.setThreads(threads);
    EXPECT_EQ(refusal([&] { context.run(); }, INGOT_ERROR_FAULT), "index 12 is not below 10");
    EXPECT_EQ(ids[0], 99);
  }
  std::ranges::fill(ids, 0);
  context.run();
  EXPECT_EQ(ids[0], -1);
}

TEST(Call, KeepsStatePerContextAndSharesItBetweenEntryPoints) {
  const auto add = [](size_t state) {
    return artifact::KernelStep{
        .tiles = 1, .buffers = {{Space::State, state}, {Space::Weight}, {Space::State, state}}, .sizes = {2}};
  };
  artifact::Contents contents = withKernels({addRow}, {.steps = {add(0), add(1)}});
  contents.entryPoints.push_back({.name = "twice", .steps = {add(0), add(0)}});
  contents.weights = {floats("step", {1, 2})};
  contents.states = {floats("zeros", {0, 0}), floats("start", {5, 5})};
  Context context(artifact::load(contents));
  Context other(context.program());
  context.run();
  context.select("twice");
  context.run();
  EXPECT_THAT(elements(context.state(0)), ElementsAre(3, 6));
  EXPECT_THAT(elements(context.state(1)), ElementsAre(6, 7));
  EXPECT_THAT(elements(other.state(1)), ElementsAre(5, 5));
  context.reset();
  EXPECT_THAT(elements(context.state(0)), ElementsAre(0, 0));
  EXPECT_THAT(elements(context.state(1)), ElementsAre(5, 5));
  EXPECT_EQ(refusal([&] { context.select("x"); }),
            "there is no entry point named 'x'; the entry points are: forward, twice");
}

TEST(Call, SurvivesAnotherEntryPointGrowingTheArena) {
  artifact::Contents contents = addTwice();
  contents.entryPoints.push_back({.name = "large", .arenaBytes = 1 << 22});
  Context context(artifact::load(contents));
  std::vector<float> x(1 << 16);
  give(context, "x", x.data(), {1 << 15, 2});
  for (const char* entry : {"forward", "large", "forward"}) {
    x[0] += 1;
    context.select(entry);
    context.run();
  }
  EXPECT_EQ(elements(context.output(0))[0], 14);
}

TEST(Call, RunsInTheDefaultFloatModeAndRestoresTheCallers) {
  const abi::Kernel compute = [](const abi::KernelCall* call, int64_t tile, void*) {
    const volatile float tiny = FLT_MIN;
    buffer(call, 0)[2 * tile] = 1 + tiny;
    buffer(call, 0)[(2 * tile) + 1] = tiny / 2;
  };
  Context context(
      artifact::load(withKernels({compute}, {.outputs = {{.name = "out", .sizes = {2000}}},
                                             .steps = {{.tiles = 1000, .buffers = {{Space::Output}}}}})));
  std::fesetround(FE_UPWARD);
  std::feclearexcept(FE_ALL_EXCEPT);
#ifdef __x86_64__
  _MM_SET_FLUSH_ZERO_MODE(_MM_FLUSH_ZERO_ON);
  const unsigned mode = _mm_getcsr();
  context.run();
  EXPECT_EQ(_mm_getcsr(), mode);
#endif
  context.run();
  EXPECT_EQ(std::fetestexcept(FE_ALL_EXCEPT), 0);
  EXPECT_EQ(std::fegetround(), FE_UPWARD);
  std::fesetenv(FE_DFL_ENV);
  EXPECT_THAT(elements(context.output(0)), Each(testing::AnyOf(1.0F, FLT_MIN / 2)));
}

TEST(Call, OffersMathFunctionsInTheAbisOrder) {
  constexpr auto kCount = static_cast<int64_t>(abi::MathFunction::Count);
  const abi::Kernel apply = [](const abi::KernelCall* call, int64_t tile, void*) {
    const bool needsMoreThanOne = tile == static_cast<int64_t>(abi::MathFunction::Acosh);
    buffer<double>(call, 0)[tile] = call->helpers->math[tile](needsMoreThanOne ? 2 : 0.5, 0.3);
  };
  Context context(artifact::load(
      withKernels({apply}, {.outputs = {{.name = "out", .dtype = DType::F64, .sizes = {kCount}}},
                            .steps = {{.tiles = kCount, .buffers = {{Space::Output}}}}})));
  context.run();
  const double x = 0.5;
  const std::vector expected = {exp(x),    expm1(x),    log(x),        log1p(x),    sin(x),  cos(x),
                                tan(x),    asin(x),     acos(x),       atan(x),     sinh(x), cosh(x),
                                tanh(x),   asinh(x),    acosh(2.0),    atanh(x),    erf(x),  erfc(x),
                                lgamma(x), pow(x, 0.3), atan2(x, 0.3), fmod(x, 0.3)};
  EXPECT_THAT(elements<double>(context.output(0)), testing::Pointwise(testing::DoubleEq(), expected));
}

TEST(Call, ProfilesOnlyWhileAsked) {
  Context context(artifact::load(addTwice()));
  std::vector<float> x(6);
  give(context, "x", x.data(), {3, 2});
  for (const bool enabled : {true, true, false}) {
    context.setProfiling(enabled);
    context.run();
    context.run();
  }
  const std::vector<ingot_step_info> steps = context.profile();
  ASSERT_EQ(steps.size(), 2);
  EXPECT_STREQ(steps[1].label, "add_1");
  EXPECT_STREQ(steps[1].kernel, "kernel0");
  EXPECT_EQ(steps[1].tiles, 3);
  EXPECT_EQ(steps[1].calls, 2);
}

TEST(CApi, RefusesNullArguments) {
  ingot_program* program = nullptr;
  std::array<char, 12> message{};
  EXPECT_EQ(ingot_program_load(nullptr, 0, &program, message.data(), message.size()), INGOT_ERROR_ARGUMENT);
  EXPECT_STREQ(message.data(), "the path ar");
  EXPECT_EQ(ingot_program_load_memory(nullptr, 9, 0, &program, nullptr, 9), INGOT_ERROR_ARGUMENT);
  EXPECT_EQ(ingot_context_create(nullptr, nullptr), INGOT_ERROR_ARGUMENT);
  EXPECT_EQ(ingot_run(nullptr), INGOT_ERROR_ARGUMENT);

  const Context context(artifact::load(addTwice()));
  EXPECT_EQ(ingot_bind_input(context.get(), 0, nullptr), INGOT_ERROR_ARGUMENT);
  EXPECT_EQ(ingot_bind_output_named(context.get(), nullptr, nullptr, 0), INGOT_ERROR_ARGUMENT);
  EXPECT_EQ(ingot_context_set_threads(context.get(), -1), INGOT_ERROR_ARGUMENT);
}

TEST(CApi, KeepsAProgramAliveForItsContexts) {
  ingot_program* program = nullptr;
  ingot_context* context = nullptr;
  {
    const std::vector<std::byte> bytes = artifact::serialize(addTwice());
    ASSERT_EQ(ingot_program_load_memory(bytes.data(), bytes.size(), 0, &program, nullptr, 0), INGOT_OK);
  }
  ASSERT_EQ(ingot_context_create(program, &context), INGOT_OK);
  ingot_program_free(program);
  std::array<float, 2> x{};
  const std::array<int64_t, 2> sizes = {1, 2};
  ingot_tensor tensor = {.data = x.data(), .dtype = INGOT_F32, .rank = 2, .sizes = sizes.data()};
  EXPECT_EQ(ingot_bind_input(context, 0, &tensor), INGOT_OK);
  EXPECT_EQ(ingot_run(context), INGOT_OK);
  ASSERT_EQ(ingot_get_output(context, 0, &tensor), INGOT_OK);
  EXPECT_THAT(elements(tensor), ElementsAre(11, 22));
  ingot_context_free(context);
}

}  // namespace
}  // namespace ingot::test
