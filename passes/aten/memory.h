// Which ATen calls surely give new memory, and which of them can work in place.
#pragma once

#include "ir/dispatch/operator.h"
#include "ir/graph/graph.h"

namespace ingot::aten {

/// Whether PyTorch gives a new tensor whatever the arguments' strides are. That is not so for `reshape`,
/// `contiguous` or `dropout`, even where they copy the example.
bool givesNewMemory(const Node& node);

/// `add_.Tensor` for `add.Tensor`. Null unless that stores the same values in its first argument.
const Operator* inPlaceFormOf(std::string_view target);
/// Whether the call is such a form.
bool isPlainWrite(const Node& call);

}  // namespace ingot::aten
