// libFuzzer's entry points. INGOT_FUZZ_TARGET names the target, and without it the program lists them.
#include <cstdint>
#include <cstdio>
#include <cstdlib>

#include "tests/instrumented/targets.h"

namespace {
const ingot::test::FuzzTarget* chosen = nullptr;
}  // namespace

extern "C" int LLVMFuzzerInitialize(int* /*argc*/, char*** /*argv*/) {
  const char* name = std::getenv("INGOT_FUZZ_TARGET");
  for (const ingot::test::FuzzTarget& target : ingot::test::fuzzTargets()) {
    if (name == nullptr) std::printf("%.*s\n", static_cast<int>(target.name.size()), target.name.data());
    if (name != nullptr && target.name == name) chosen = &target;
  }
  if (chosen != nullptr) return 0;
  if (name != nullptr) std::fprintf(stderr, "there is no fuzz target named %s\n", name);
  std::exit(name == nullptr ? 0 : 2);
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  ingot::test::accepts(*chosen, {reinterpret_cast<const char*>(data), size});
  return 0;
}
