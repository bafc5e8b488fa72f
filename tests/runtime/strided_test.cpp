#include <sys/mman.h>

#include <cstring>
#include <numeric>

#include "tests/runtime/handmade.h"

namespace ingot::test {
namespace {

using artifact::Space;
using runtime::Context;
using testing::ElementsAre;
using testing::HasSubstr;
using Pair = std::array<int64_t, 2>;

void bind(Context& context, void* first, Pair sizes, Pair strides) {
  context.bindInput(0, {first, INGOT_F32, 2, sizes.data()}, strides.data());
}

std::vector<float> runStrided(Context& context, void* first, int64_t rows, Pair strides) {
  bind(context, first, {rows, 2}, strides);
  context.run();
  return elements(context.output(0));
}

/// x += [1, 2], and out = x + [10, 20].
Context addingInPlace() {
  artifact::Contents contents = addTwice();
  artifact::EntryPoint& entry = contents.entryPoints[0];
  entry.inputs[0].written = true;
  entry.steps[0].buffers[2] = entry.steps[1].buffers[0] = {Space::Input};
  return Context(artifact::load(contents));
}

TEST(StridedInput, MayBeTransposedSlicedReversedOrBroadcast) {
  Context context(artifact::load(addTwice()));
  std::vector<float> x = {0, 100, 200, 300, 400, 500};
  EXPECT_THAT(runStrided(context, x.data(), 3, {1, 3}), ElementsAre(11, 322, 111, 422, 211, 522));
  EXPECT_THAT(runStrided(context, &x[1], 2, {3, 1}), ElementsAre(111, 222, 411, 522));
  EXPECT_THAT(runStrided(context, &x[5], 2, {-2, -1}), ElementsAre(511, 422, 311, 222));
  EXPECT_THAT(runStrided(context, &x[1], 2, {0, 0}), ElementsAre(111, 122, 111, 122));
  EXPECT_THAT(runStrided(context, x.data(), 2, {2, 1}), ElementsAre(11, 122, 211, 322));
}

TEST(StridedInput, IsReadAgainInEachCallAndForgottenWhenRebound) {
  Context context(artifact::load(addTwice()));
  std::vector<float> x = {0, 100, 200, 300};
  runStrided(context, x.data(), 2, {1, 2});
  x[2] = 900;
  context.run();
  EXPECT_THAT(elements(context.output(0)), ElementsAre(11, 922, 111, 322));
  give(context, "x", x.data(), {2, 2});
  context.run();
  EXPECT_THAT(elements(context.output(0)), ElementsAre(11, 122, 911, 322));
}

TEST(StridedInput, MayHaveNoElements) {
  Context context(artifact::load(addTwice(Sym::symbol("s0", {.min = 0, .max = 8}))));
  EXPECT_THAT(runStrided(context, nullptr, 0, {1, 7}), ElementsAre());
}

TEST(StridedInput, MayBeUnalignedAndReadOnly) {
  constexpr size_t kPage = 4096;
  auto* page = static_cast<std::byte*>(mmap(nullptr, kPage, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  const std::array<float, 4> x = {0, 100, 200, 300};
  std::memcpy(page + 1, x.data(), sizeof x);
  std::memcpy(page + 64, x.data(), sizeof x);
  ASSERT_EQ(mprotect(page, kPage, PROT_READ), 0);
  Context context(artifact::load(addTwice()));
  for (std::byte* first : {page + 1, page + 64}) {
    give(context, "x", first, {2, 2});
    context.run();
    EXPECT_THAT(elements(context.output(0)), ElementsAre(11, 122, 211, 322));
    EXPECT_THAT(runStrided(context, first, 2, {1, 2}), ElementsAre(11, 222, 111, 322));
  }
  munmap(page, kPage);
}

TEST(StridedInput, GetsWritesBackAndKeepsWhatLiesBetween) {
  Context context = addingInPlace();
  std::vector<float> x(6);
  EXPECT_THAT(runStrided(context, &x[4], 2, {-3, 1}), ElementsAre(11, 22, 11, 22));
  EXPECT_THAT(x, ElementsAre(0, 1, 2, 0, 1, 2));

  alignas(float) std::array<std::byte, 1 + (2 * sizeof(float))> bytes{};
  give(context, "x", &bytes[1], {1, 2});
  context.run();
  context.run();
  std::memcpy(x.data(), &bytes[1], 2 * sizeof(float));
  EXPECT_THAT(x, ElementsAre(2, 4, 2, 0, 1, 2));
}

TEST(StridedInput, ThatIsWrittenMustNotOverlapItselfOrAnOutput) {
  Context context = addingInPlace();
  std::vector<float> x(16);
  for (const Pair strides : {Pair{0, 1}, Pair{1, 1}, Pair{1, -1}})
    EXPECT_THAT(refusal([&] { bind(context, &x[8], {2, 2}, strides); }), HasSubstr("may share memory"));
  EXPECT_THAT(refusal([&] { context.run(); }), HasSubstr("input 'x' is missing"));
  bind(context, &x[8], {2, 2}, {-8, 1});
  context.bindOutput(0, std::as_writable_bytes(std::span(x).first(4)));
  EXPECT_THAT(refusal([&] { context.run(); }), HasSubstr("overlaps"));
}

TEST(StridedInput, IsRefusedIfItsStridesOverflow) {
  Context context(artifact::load(addTwice()));
  std::vector<float> x(6);
  for (const int64_t stride : {INT64_MAX, INT64_MIN, INT64_MAX / 4})
    EXPECT_THAT(refusal([&] { runStrided(context, x.data(), 3, {stride, 1}); }), HasSubstr("overflow"));
}

}  // namespace
}  // namespace ingot::test
