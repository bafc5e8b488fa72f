// Rewrites, each of which is a pattern and what replaces it.
#pragma once

#include "ir/replay/retrace.h"
#include "passes/analysis/matcher.h"

namespace ingot {

/// The trace of the new graph, as a replacement sees it.
struct Builder {
  Tracer& tracer;
  const Resolver& resolve;

  /// What a tensor of the old graph has become. Undefined for None.
  Tensor operator()(const Arg& value) const { return resolve(value).toTensor(); }
};

using CallRewriter = std::function<std::optional<Arg>(const Node&, const Builder&)>;

/// `rewrite`, for replacements that add attributes.
Graph rebuild(const Graph& graph, const CallRewriter& rewriter);

/// Computes the value that takes the place of a match.
using Replacement = std::function<Tensor(const Builder&)>;

struct Rule {
  const Graph& pattern;
  /// Gives null to decline.
  std::function<Replacement(Matcher&, const Match&)> propose;
  /// Whether both the match and its replacement give new memory, so that later writes to that do no harm.
  bool givesNewMemory = false;
};

/// Replaces each call by the first proposal for it, and leaves dead code. Nothing if there is no proposal.
std::optional<Graph> applyRules(const Graph& graph, const std::vector<Rule>& rules,
                                int64_t elementLimit = 1 << 20);

/// With leading dimensions of size 1, if there are fewer than `rank`.
Shape paddedTo(int64_t rank, Shape sizes);

}  // namespace ingot
