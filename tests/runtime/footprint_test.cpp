#include "runtime/footprint.h"

#include <gtest/gtest.h>

namespace ingot::rt {
namespace {

constexpr size_t kLarge = size_t{1} << 30U;

bool releasesAfter(Footprint& footprint, size_t bytes) {
  footprint.use(bytes);
  return footprint.endCall();
}

TEST(Footprint, ReleasesOnceAfterAMuchSmallerCall) {
  Footprint footprint;
  EXPECT_FALSE(releasesAfter(footprint, kLarge));
  EXPECT_FALSE(releasesAfter(footprint, kLarge / 2));
  EXPECT_TRUE(releasesAfter(footprint, 100));
  EXPECT_FALSE(releasesAfter(footprint, 1));
  EXPECT_FALSE(footprint.reset());
}

TEST(Footprint, StopsReleasingWhenSizesAlternate) {
  Footprint footprint;
  int releases = 0;
  for (int call = 0; call < 100; ++call)
    releases += releasesAfter(footprint, call % 2 == 0 ? kLarge : 100) ? 1 : 0;
  EXPECT_EQ(releases, 1);
  EXPECT_TRUE(footprint.reset());
}

}  // namespace
}  // namespace ingot::rt
