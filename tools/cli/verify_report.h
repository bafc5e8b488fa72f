// What `ingot verify` found, as text and as JSON.
#pragma once

#include "compiler/debug/comparison.h"
#include "compiler/debug/divergence.h"
#include "compiler/debug/module_errors.h"
#include "ir/replay/verifier.h"
#include "tools/cli/report.h"

namespace ingot::cli {

struct Place {
  std::string node;
  /// The operator, or which input or weight this is.
  std::string what;
  SourceInfo source;

  static Place of(const Node& node);
};

struct VerifyReport {
  AnnotationReport graph;
  /// Compiled code against the interpreter.
  std::vector<debug::Comparison> outputs;
  /// The first call that rounding decided otherwise than in the interpreter.
  std::optional<Place> closeCall;
  /// Against saved values, and the first node among them that differs.
  std::vector<debug::Comparison> saved;
  std::optional<Place> firstDifference;
  /// With the number of NaNs there.
  std::optional<std::pair<Place, int64_t>> firstNan;
  std::optional<debug::Divergence> divergence;
  std::string reproducerFile;
  std::vector<debug::ModuleError> modules;

  std::string asText() const;
  JsonMembers asJson() const;
};

}  // namespace ingot::cli
