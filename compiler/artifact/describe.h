// What an artifact says about itself, read without running its code or mapping it as executable.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "ir/sym/sym.h"
#include "ir/tensor/dtype.h"

namespace ingot::artifact {

struct Description {
  struct Size {
    /// "128", "s0", "2*s0 + 1".
    std::string formula;
    Range range;
  };
  /// An input, output, weight or state tensor.
  struct Value {
    std::string name;
    DType dtype = DType::F32;
    std::vector<Size> sizes;
    bool written = false;
    /// Of a weight.
    uint64_t bytes = 0;
    /// The number format of a packed weight.
    std::string encoding;
  };
  struct Entry {
    std::string name;
    std::vector<Value> inputs;
    std::vector<Value> outputs;
    /// Each guard's message, and its condition if the artifact records that.
    std::vector<std::string> guards;
    std::vector<std::string> conditions;
    /// A formula.
    std::string arenaBytes;
    size_t steps = 0;
  };
  struct Variant {
    std::string architecture;
    std::string cpu;
    std::vector<std::string> features;
    uint64_t codeBytes = 0;
    bool runsHere = false;
  };

  uint32_t formatVersion = 0;
  /// The version of Ingot that wrote the artifact.
  std::string producer;
  uint64_t fileBytes = 0;
  uint64_t weightBytes = 0;
  std::vector<std::string> devices;
  std::vector<Entry> entries;
  std::vector<Variant> variants;
  std::vector<std::string> kernels;
  /// For each of those, what it multiplies if it is tiled.
  std::vector<std::string> arithmetic;
  /// The kernels that the application must register.
  std::vector<std::string> hostKernels;
  std::vector<Value> weights;
  std::vector<Value> states;
  /// What the application gives at load.
  std::vector<Value> externalWeights;
  std::map<std::string, std::string> metadata;
  std::map<std::string, std::string> provenance;
};

/// The bytes that one call takes beside the weights.
struct CallMemory {
  int64_t inputs = 0;
  int64_t outputs = 0;
  int64_t state = 0;
  int64_t arena = 0;
};

/// Whether the bytes begin as an artifact does.
bool looksLikeArtifact(std::span<const std::byte> bytes);

/// Throws Error for a damaged artifact or one in a newer format. The weights are read only to check them.
Description describe(std::span<const std::byte> bytes, bool checkWeights = false);

/// For a public entry point, given each input's sizes. Throws Error if it does not take those.
CallMemory memoryOfCall(std::span<const std::byte> bytes, size_t entry,
                        const std::vector<std::vector<int64_t>>& inputSizes);

/// Each variant's code.
std::vector<std::span<const std::byte>> codeOf(std::span<const std::byte> bytes);

}  // namespace ingot::artifact
