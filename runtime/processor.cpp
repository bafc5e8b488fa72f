#include "runtime/processor.h"

#include <array>

#ifdef __x86_64__
#include <cpuid.h>
#include <sys/syscall.h>
#include <unistd.h>
#else
#include <sys/auxv.h>
#endif

namespace ingot::rt {

#ifdef __x86_64__
namespace {

enum Register : uint8_t { Eax, Ebx, Ecx, Edx };

/// The registers that the operating system must preserve, as bits of XCR0.
constexpr uint32_t kYmm = 0x06;
constexpr uint32_t kZmm = 0xe6;
constexpr uint32_t kTiles = 0x60000;

struct Feature {
  std::string_view name;
  uint32_t leaf;
  uint32_t subleaf;
  Register where;
  uint32_t bit;
  uint32_t registers = 0;
};

constexpr auto kFeatures = std::to_array<Feature>({
    {"sse3", 1, 0, Ecx, 0},
    {"ssse3", 1, 0, Ecx, 9},
    {"sse4.1", 1, 0, Ecx, 19},
    {"sse4.2", 1, 0, Ecx, 20},
    {"movbe", 1, 0, Ecx, 22},
    {"popcnt", 1, 0, Ecx, 23},
    {"lzcnt", 0x80000001, 0, Ecx, 5},
    {"bmi", 7, 0, Ebx, 3},
    {"bmi2", 7, 0, Ebx, 8},
    {"fma", 1, 0, Ecx, 12, kYmm},
    {"avx", 1, 0, Ecx, 28, kYmm},
    {"f16c", 1, 0, Ecx, 29, kYmm},
    {"avx2", 7, 0, Ebx, 5, kYmm},
    {"avxvnni", 7, 1, Eax, 4, kYmm},
    {"avx512f", 7, 0, Ebx, 16, kZmm},
    {"avx512dq", 7, 0, Ebx, 17, kZmm},
    {"avx512cd", 7, 0, Ebx, 28, kZmm},
    {"avx512bw", 7, 0, Ebx, 30, kZmm},
    {"avx512vl", 7, 0, Ebx, 31, kZmm},
    {"avx512vnni", 7, 0, Ecx, 11, kZmm},
    {"avx512bf16", 7, 1, Eax, 5, kZmm},
    {"amx-bf16", 7, 0, Edx, 22, kTiles},
    {"amx-int8", 7, 0, Edx, 25, kTiles},
});

bool cpuidBit(uint32_t leaf, uint32_t subleaf, Register where, uint32_t bit) {
  std::array<unsigned, 4> r{};
  return __get_cpuid_count(leaf, subleaf, &r[Eax], &r[Ebx], &r[Ecx], &r[Edx]) != 0 &&
         ((r[where] >> bit) & 1U) != 0;
}

uint32_t preservedRegisters() {
  constexpr uint32_t kHasXgetbv = 27;
  if (!cpuidBit(1, 0, Ecx, kHasXgetbv)) return 0;
  uint32_t low = 0;
  asm volatile("xgetbv" : "=a"(low) : "c"(0) : "edx");
  return low;
}

/// One bit for each of kFeatures.
uint64_t detectFeatures() {
  const uint32_t preserved = preservedRegisters();
  uint64_t present = 0;
  for (size_t i = 0; i < kFeatures.size(); ++i) {
    const Feature& feature = kFeatures[i];
    if ((feature.registers & ~preserved) == 0 &&
        cpuidBit(feature.leaf, feature.subleaf, feature.where, feature.bit)) {
      present |= uint64_t{1} << i;
    }
  }
  return present;
}

/// Linux gives a process the matrix registers only when it asks, since they enlarge its signal frames.
bool mayUseTiles() {
  constexpr int kRequestPermission = 0x1023;
  constexpr int kTileData = 18;
  static const bool kGranted = syscall(SYS_arch_prctl, kRequestPermission, kTileData) == 0;
  return kGranted;
}

}  // namespace

bool hasFeature(std::string_view name) {
  // In a virtual machine every CPUID instruction traps, so ask once.
  static const uint64_t kPresent = detectFeatures();
  for (size_t i = 0; i < kFeatures.size(); ++i) {
    if (kFeatures[i].name == name)
      return ((kPresent >> i) & 1U) != 0 && (kFeatures[i].registers != kTiles || mayUseTiles());
  }
  return false;
}
#else
bool hasFeature(std::string_view name) {
  if (name == "dotprod") return (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0;
  if (name == "i8mm") return (getauxval(AT_HWCAP2) & HWCAP2_I8MM) != 0;
  if (name == "bf16") return (getauxval(AT_HWCAP2) & HWCAP2_BF16) != 0;
  return name == "neon";
}
#endif

std::string missingFor(const format::Tables& tables, const format::Variant& variant) {
  const std::string_view device = tables.text(tables.devices[variant.device].type);
  if (device != "cpu") return "a runtime for " + std::string(device) + " devices";
  const std::string_view architecture = tables.text(variant.architecture);
  if (architecture != kArchitecture) return "an " + std::string(architecture) + " processor";
  std::string missing;
  for (const format::Text feature : format::part(tables.texts, variant.features)) {
    if (hasFeature(tables.text(feature))) continue;
    if (!missing.empty()) missing += ", ";
    missing += tables.text(feature);
  }
  return missing;
}

}  // namespace ingot::rt
