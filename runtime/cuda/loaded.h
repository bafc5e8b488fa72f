// A program's code and weights on a GPU.
#pragma once

#include <optional>
#include <vector>

#include "runtime/cuda/device.h"
#include "runtime/manifest.h"

namespace ingot::rt::cuda {

struct Function {
  void* handle = nullptr;
  unsigned threads = 0;
  unsigned sharedBytes = 0;
};

/// Throws Failure.
class Loaded {
 public:
  /// Uploads the stored weights, and gives their addresses in `weights`.
  Loaded(const Manifest& manifest, std::span<const std::byte> file, std::span<std::byte*> weights);
  ~Loaded();

  /// Gives the addresses of the weights that preparations compute.
  void placePreparedWeights(std::span<std::byte*> weights);

  const Device& device() const { return device_; }
  const format::Variant& variant() const { return *variant_; }
  const Function& function(size_t kernel) const { return functions_[kernel]; }
  /// Null if the program has no such kernel.
  const Function* failureReport() const;

 private:
  void chooseVariant();
  void loadModules(std::span<const std::byte> image);

  const Manifest& manifest_;
  Device device_;
  /// Set while the members below are made and destroyed.
  std::optional<Device::Scope> scope_;
  const format::Variant* variant_ = nullptr;
  std::vector<Handle> modules_;
  std::vector<Function> functions_;
  DeviceMemory stored_;
  DeviceMemory prepared_;
};

}  // namespace ingot::rt::cuda
