// The casts that an enabled `torch.autocast` block makes without showing them.
#pragma once

#include "ir/graph/graph.h"

namespace ingot {

/// Where a call is recorded with another float type than its operator gives, casts its float arguments to
/// the recorded one. So the annotations stand in for PyTorch's lists of operators, which change with each
/// release and device. Throws Error for a call that has none.
Graph spellOutAutocast(const Graph& block);

}  // namespace ingot
