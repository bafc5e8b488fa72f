// `guards_code`: Python conditions over the arguments, such as `L['x'].size()[0] % 2 == 0`.
#pragma once

#include <string>

#include "compiler/pt2/read/pt2_convention.h"

namespace ingot::pt2 {

/// A guard that is not understood gets the condition 0: the graph still prints, but never runs unchecked.
Guard readGuard(const std::string& code, const InputNesting& inputs);

}  // namespace ingot::pt2
