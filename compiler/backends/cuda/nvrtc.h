// NVIDIA's run-time compiler, which needs no GPU. It is opened on first use.
#pragma once

#include <string>
#include <string_view>

namespace ingot::cuda {

struct Compiled {
  std::string cubin;
  std::string ptx;
};

/// The number in a name such as "sm_80". Throws Error unless both Ingot and NVRTC support it.
int architectureNamed(std::string_view name);
/// Differs between any two releases of NVRTC. Throws Error if it is not installed.
std::string nvrtcIdentity();
/// Throws Error if NVRTC is not installed.
Compiled compileModule(const std::string& source, int architecture);

}  // namespace ingot::cuda
