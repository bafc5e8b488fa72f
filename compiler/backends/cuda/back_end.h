// The CUDA back end.
#pragma once

#include "compiler/backends/back_end.h"

namespace ingot::cuda {

std::unique_ptr<BackEnd> makeBackEnd(const CompileOptions& options);

}  // namespace ingot::cuda
