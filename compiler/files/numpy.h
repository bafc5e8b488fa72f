// NumPy's formats: .npy is one array, and .npz a zip of them.
#pragma once

#include <string>

#include "compiler/files/tensor_file.h"

namespace ingot {

/// Takes either byte order, and C or Fortran order.
Tensor readNpy(const InputFile& file);
NamedTensors readNpz(const InputFile& file);

std::string encodeNpy(const Tensor& tensor);
void writeNpz(OutputFile& file, const NamedTensors& tensors);

}  // namespace ingot
