// The Trace key: calls are recorded as nodes.
#pragma once

#include <memory>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include <set>
#include "ir/dispatch/dispatcher.h"
#include "ir/graph/graph.h"

namespace ingot {

/// Meta tensors and Syms for a value that is known only by its annotation, with `unknown` where that says too
/// little.
Arg describedBy(const Annotation& annotation, const Arg& unknown);

class Tracer : public Handler {
 public:
  /// What becomes a node: each operator as it is called, the built-in ones that a user's operator comes down
  /// to, or only primitives.
  enum class Level : uint8_t { Operators, BuiltIn, Primitives };

  explicit Tracer(Level level) : level_(level) {}

  /// The graph being built, for its attributes, subgraphs, outputs and convention. It has no nodes yet.
  Graph& graph() { return graph_; }
  Level level() const { return level_; }
  void unrollSequences() { unrollsSequences_ = true; }
  /// Marks the nodes recorded from now on.
  void setSource(SourceInfo source) { source_ = std::move(source); }

  /// The names that sizes read from data take first, and those that they must not take.
  void suggestSymbols(std::vector<std::string> names) { suggestedSymbols_ = std::move(names); }
  void reserveSymbols(const std::set<std::string>& names) {
    takenSymbols_.insert(names.begin(), names.end());
  }

  Tensor input(const std::string& name, TensorMeta meta);
  /// Adds the attribute if the graph lacks it, under another name if `name` is taken.
  Tensor attribute(const std::string& name, const Attribute& attribute);
  /// A traced tensor as it is, and a plain one as a constant attribute.
  Tensor lift(const Tensor& tensor, const std::string& name = "constant");
  /// A get_attr node, to pass to `record`.
  Node* subgraph(const std::string& name, const std::shared_ptr<const Graph>& subgraph);
  /// Records a node without understanding it. Its arguments may be tensors. Gives what its annotation
  /// describes, with the node itself standing for a value of which nothing is known.
  Arg record(Node node);
  /// Names the node that gave a traced tensor or a list of them, unless it has a name already.
  void name(const Arg& value, const std::string& name);

  /// `results` match `graph().outputs`. The tracer must not be used afterwards.
  Graph finish(const Args& results);

  Arg call(const Operator& op, const Args& args) override;
  bool addGuard(const Guard& guard) override;
  std::optional<std::string> newSymbol() override;
  std::vector<Tensor> loop(std::vector<Tensor> carried, const std::vector<Tensor>& operands,
                           const LoopBody& body) override;
  bool unrollsSequences() const override { return unrollsSequences_; }
  Tensor generator() override;
  Tensor withStrides(const Tensor& fresh, const Shape& strides) override;

 protected:
  /// Records a call whose tensors belong to this trace, and gives its result.
  Arg recordCall(const Operator& op, const Args& args, const Probe& found);
  /// The node that gives a tensor, after lifting it.
  virtual Node* nodeOf(const Tensor& tensor);
  /// The traced form of `result`, which is made of meta tensors, as `node` gives it.
  virtual Arg valueOf(Node* node, const Arg& result, bool fresh);
  Node* add(Node node);

 private:
  Arg withNodes(const Arg& value);
  void dropGuardsOnInnerSymbols();
  Node* traceApart(const std::string& name, const std::vector<Tensor>& inputs, const LoopBody& body);

  Level level_;
  bool unrollsSequences_ = false;
  Graph graph_;
  SourceInfo source_;
  /// Kept out of the graph until the end, when it is known which names are free.
  std::vector<std::unique_ptr<Node>> nodes_;
  std::unordered_map<std::string, Tensor> attributes_;
  std::unordered_map<const TensorImpl*, Tensor> constants_;
  /// Tracing a write must not count as a write to the real storage.
  std::unordered_map<const Storage*, std::shared_ptr<Storage>> standIns_;
  std::unordered_set<Sym, SymHash> guarded_;
  std::vector<std::string> suggestedSymbols_;
  std::set<std::string> takenSymbols_;
  std::set<std::string> madeSymbols_;
};

}  // namespace ingot
