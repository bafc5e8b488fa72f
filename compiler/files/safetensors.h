// The safetensors format: a length, a JSON index, and row-major little-endian data.
#pragma once

#include "compiler/files/tensor_file.h"

namespace ingot {

NamedTensors readSafetensors(const InputFile& file);
void writeSafetensors(OutputFile& file, const NamedTensors& tensors);

}  // namespace ingot
