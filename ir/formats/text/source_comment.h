// PyTorch's `# File: model.py:12 in forward, code: return x + 2` comments.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "ir/graph/graph.h"

namespace ingot {

/// Leaves out the module, which the comment cannot say.
std::string printSourceComment(const SourceInfo& source);

/// Nothing if `comment`, which starts at its `#`, is not about the source of the nodes that follow.
std::optional<SourceInfo> parseSourceComment(std::string_view comment);

}  // namespace ingot
