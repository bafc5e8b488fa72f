// Artifacts whose kernels are C++ functions of the test program, so the runtime is tested without a compiler.
#pragma once

#include <gmock/gmock.h>

#include <algorithm>
#include <array>
#include <functional>
#include <string>
#include <vector>

#include "compiler/artifact/writer.h"
#include "runtime/kernel_abi.h"
#include "runtime/processor.h"

namespace ingot::test {

/// Code that jumps to each function.
inline artifact::CodeVariant jumpsTo(const std::vector<abi::Kernel>& kernels, std::string cpu = "test") {
#ifdef __x86_64__
  // jmp [rip + 2], and padding
  constexpr std::array<uint8_t, 8> kJump = {0xff, 0x25, 0x02, 0x00, 0x00, 0x00, 0xcc, 0xcc};
#else
  // ldr x16, .+8; br x16
  constexpr std::array<uint8_t, 8> kJump = {0x50, 0x00, 0x00, 0x58, 0x00, 0x02, 0x1f, 0xd6};
#endif
  artifact::CodeVariant variant = {.architecture = rt::kArchitecture, .cpu = std::move(cpu)};
  for (const abi::Kernel& kernel : kernels) {
    variant.kernelOffsets.push_back(variant.image.size());
    std::ranges::copy(std::as_bytes(std::span(kJump)), std::back_inserter(variant.image));
    std::ranges::copy(std::as_bytes(std::span(&kernel, 1)), std::back_inserter(variant.image));
  }
  return variant;
}

inline artifact::Contents withKernels(const std::vector<abi::Kernel>& kernels, artifact::EntryPoint entry) {
  artifact::Contents contents = {.entryPoints = {std::move(entry)}, .variants = {jumpsTo(kernels)}};
  for (size_t i = 0; i < kernels.size(); ++i) contents.kernelNames.push_back("kernel" + std::to_string(i));
  return contents;
}

inline artifact::Data floats(std::string name, const std::vector<float>& values) {
  const Tensor tensor = Tensor::allocate(DType::F32, {Sym(values.size())});
  std::ranges::copy(values, tensor.data<float>());
  return {.name = std::move(name), .tensor = tensor};
}

template <typename T = float>
T* buffer(const abi::KernelCall* call, size_t index) {
  return static_cast<T*>(call->buffers[index]);
}

/// buffers[2] = buffers[0] + buffers[1], the second broadcast over rows of sizes[0] elements; a row a tile.
inline void addRow(const abi::KernelCall* call, int64_t tile, void* /*scratch*/) {
  const int64_t length = call->sizes[0];
  for (int64_t i = 0; i < length; ++i) {
    buffer(call, 2)[(tile * length) + i] = buffer(call, 0)[(tile * length) + i] + buffer(call, 1)[i];
  }
}

/// out = x + first + second, for x: f32[rows, 2], by way of the arena.
inline artifact::Contents addTwice(const Sym& rows = Sym::symbol("s0", {.min = 1, .max = 100000})) {
  using artifact::Space;
  const artifact::BufferRef middle = {.space = Space::Arena, .offset = 64};
  artifact::Contents contents =
      withKernels({addRow}, {.inputs = {{.name = "x", .sizes = {rows, 2}}},
                             .outputs = {{.name = "out", .sizes = {rows, 2}}},
                             .arenaBytes = (rows * 8) + 64,
                             .steps = {{.tiles = rows,
                                        .buffers = {{Space::Input}, {Space::Weight, 0}, middle},
                                        .sizes = {2},
                                        .label = "add"},
                                       {.tiles = rows,
                                        .buffers = {middle, {Space::Weight, 1}, {Space::Output}},
                                        .sizes = {2},
                                        .label = "add_1"}}});
  contents.weights = {floats("first", {1, 2}), floats("second", {10, 20})};
  return contents;
}

inline void give(runtime::Context& context, const std::string& name, void* data,
                 const std::vector<int64_t>& sizes, ingot_dtype dtype = INGOT_F32) {
  context.bindInput(name, {.data = data, .dtype = dtype, .rank = sizes.size(), .sizes = sizes.data()});
}

template <typename T = float>
std::vector<T> elements(const ingot_tensor& tensor) {
  const auto* first = static_cast<const T*>(tensor.data);
  return {first, first + (runtime::byteSize(tensor) / sizeof(T))};
}

/// The message of the error that `action` throws, whose status must be `status`.
inline std::string refusal(const std::function<void()>& action, ingot_status status = INGOT_ERROR_ARGUMENT) {
  try {
    action();
  } catch (const runtime::Error& error) {
    EXPECT_EQ(error.status(), status) << error.what();
    return error.what();
  }
  return "(no error)";
}

}  // namespace ingot::test
