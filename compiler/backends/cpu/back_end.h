// The CPU back end.
#pragma once

#include "compiler/backends/back_end.h"

namespace ingot::cpu {

/// `options` must outlive the result.
std::unique_ptr<BackEnd> makeBackEnd(const CompileOptions& options);

}  // namespace ingot::cpu
