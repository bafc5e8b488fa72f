// The user's own rewrites: reading them, checking them and applying them.
#pragma once

#include "compiler/files/input_file.h"
#include "ir/graph/graph.h"

namespace ingot {

struct UserRule {
  /// For messages: "rules.fx:12".
  std::string name;
  /// Each has one result. The replacement's inputs are among the pattern's, by name.
  Graph pattern;
  Graph replacement;
};

/// Graph text with a pattern and its replacement in turn. Checks each rule whose inputs are annotated.
std::vector<UserRule> readRules(const InputFile& file);

/// Throws Error, with the counterexample, if the two sides differ on random inputs of these types. There is
/// one for each of the pattern's inputs: a tensor without data, or a number that is passed as it is.
void checkRule(const UserRule& rule, const Args& types);

/// Runs one side of a rule on values for the pattern's inputs, under whatever keys they have.
Tensor runRule(const UserRule& rule, const Graph& side, const Args& values);

/// One pass over the graph, in which the first rule that matches a call wins. Also checks each rule on the
/// types that it meets. Adds the number of each rule's matches to `counts`.
Graph applyUserRules(const Graph& graph, const std::vector<UserRule>& rules, std::vector<size_t>& counts);

}  // namespace ingot
