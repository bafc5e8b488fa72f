#include <gtest/gtest.h>

#include <filesystem>

#include "compiler/files/input_file.h"
#include "tests/instrumented/targets.h"

namespace ingot::test {
namespace {

// What a fuzzer once found is kept in tests/fixtures/findings, and may be refused.
TEST(FuzzTargets, ReadTheirSeedsAndSurviveOldFindings) {
  for (const FuzzTarget& target : fuzzTargets()) {
    int seeds = 0;
    for (const auto& entry : std::filesystem::recursive_directory_iterator("tests/fixtures")) {
      const std::filesystem::path& path = entry.path();
      if (path.extension() != "." + std::string(target.name)) continue;
      const bool isAccepted = accepts(target, InputFile::open(path).text());
      // A CUDA artifact loads only beside a driver.
      if (path.parent_path().filename() == "findings" || path.parent_path().filename() == "cuda") continue;
      EXPECT_TRUE(isAccepted) << path;
      ++seeds;
    }
    EXPECT_GT(seeds, 0) << target.name;
  }
}

}  // namespace
}  // namespace ingot::test
