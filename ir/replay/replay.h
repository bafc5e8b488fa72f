// Running a graph through the dispatcher. The keys of the tensors decide what that means: computing,
// propagating shapes, or tracing a new graph.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <unordered_map>

#include <set>
#include "ir/graph/graph.h"

namespace ingot {

struct Operator;

/// Turns an argument of the graph being replayed into the value that it has in this run.
using Resolver = std::function<Arg(const Arg&)>;

/// Gives the value that replaces a call node, or nothing to call its operator as written.
using NodeRewriter = std::function<std::optional<Arg>(const Node& node, const Resolver& resolve)>;

/// Traces `graph` anew, letting `rewriter` replace calls. New nodes take the source of the node they replace,
/// and a dense tensor becomes an attribute. The rewriter may resolve any earlier node.
Graph rewrite(const Graph& graph, const NodeRewriter& rewriter);

/// Calls a node's operator and checks the result against the annotation. Where an operator other than a
/// primitive gives a fresh result, the recorded strides win.
Arg callNode(const Node& node, const Resolver& resolve);
/// The same for an operator that need not be built in.
Arg callNode(const Operator& op, const Node& node, const Resolver& resolve);
/// Likewise, but runs the body of `op`, so that a trace records its calls in place of the node.
Arg inlineNode(const Operator& op, const Node& node, const Resolver& resolve);

/// The subgraph of a call that replaying inlines, such as `wrap_with_set_grad_enabled`; otherwise null.
const Graph* inlinedSubgraph(const Graph& graph, const Node& node);

/// Whether `callNode` knows the node's operator.
bool isKnownCall(const Node& node);

/// Says which node an error came from, what its arguments were, and where it stands in the user's source.
[[noreturn]] void failAt(const Node& node, std::string_view message);

/// Walks a graph in order. Subclasses say what attributes and calls are.
class Replay {
 public:
  Replay() = default;
  Replay(const Replay&) = delete;
  Replay& operator=(const Replay&) = delete;
  virtual ~Replay() = default;

 protected:
  /// Takes a value for each placeholder and gives one for each output. Checks the guards, but stores no
  /// write-back.
  Args run(const Graph& graph, const Args& inputs);

  virtual Tensor attribute(const Node& node, const Attribute& attribute) = 0;
  /// A get_attr of one of `owner`'s subgraphs resolves to that node itself.
  virtual Arg evaluate(const Graph& owner, const Node& node, const Resolver& resolve) = 0;
  /// Whether a value must outlive its last use.
  virtual bool keepsValues() const = 0;

  /// Sees each value as soon as it is known.
  virtual void observe(const Node& /*node*/, const Arg& /*value*/) {}

  /// Runs a branch or a loop's body, whose inputs bind its symbols only while it runs.
  Args runApart(const Graph& subgraph, const Args& inputs);
  /// Gives a size symbol a value for the rest of the run.
  void bind(const std::string& symbol, const Sym& value);
  Sym withBindings(const Sym& value) const;
  /// The symbols that the node's result is the first to have as sizes. They depend on data.
  std::vector<std::string> newSymbolsOf(const Node& node) const;

 private:
  struct Scope {
    std::set<std::string> known;
    /// A known symbol without one stands for itself.
    std::unordered_map<std::string, Sym> values;
  };

  Arg valueOf(const Graph& graph, Node& node, const Resolver& resolve);
  /// Returns whether there were any.
  bool learnSymbols(const Node& node, const Arg& value);
  /// Takes out those whose symbols are known.
  void checkGuards(std::vector<Guard>& pending) const;

  Scope scope_;
};

}  // namespace ingot
