// Checks that a graph means something. Neither check needs weights, and calls that are not known pass.
#pragma once

#include <string>
#include <vector>

#include "ir/graph/graph.h"

namespace ingot {

/// Throws Error unless the nodes are in order, each value is defined before its use, every attribute and
/// written input exists, and the arguments of known operators bind to their schemas.
void verifyStructure(const Graph& graph);

struct AnnotationReport {
  size_t checkedCalls = 0;
  /// The operator is not known, or nothing is known of an argument.
  size_t skippedCalls = 0;
  /// Recorded strides win over inferred ones, so a difference is worth knowing but is not an error.
  std::vector<std::string> strideDifferences;
};

/// Throws Error if a call refuses its arguments' metadata, or gives another dtype or other sizes than its
/// annotation. The structure must have been verified.
AnnotationReport verifyAnnotations(const Graph& graph);

}  // namespace ingot
