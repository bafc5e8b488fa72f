// Files of named tensors: safetensors, .npz and .npy.
#pragma once

#include <string>
#include <vector>

#include "compiler/files/input_file.h"
#include "compiler/files/output_file.h"
#include "ir/tensor/tensor.h"

namespace ingot {

struct NamedTensor {
  /// Empty for the lone tensor of a .npy file.
  std::string name;
  Tensor tensor;
};
using NamedTensors = std::vector<NamedTensor>;

/// Content decides the format. The tensors are dense and contiguous, and may share the file's bytes.
NamedTensors readTensors(const InputFile& file);

/// Writes .npy or .npz if the path ends so, and otherwise safetensors. The tensors may have any strides.
void writeTensors(const std::string& path, const NamedTensors& tensors);

}  // namespace ingot
