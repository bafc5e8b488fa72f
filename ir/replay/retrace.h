// Replaying a graph under the Trace key, which is how most passes build their result.
#pragma once

#include "ir/replay/replay.h"
#include "ir/replay/tracer.h"

namespace ingot {

/// Calls that it does not understand are copied with their annotations. So are calls on tensor subclasses,
/// whose own rules are not known.
class Retrace : public Replay {
 public:
  Retrace(const Graph& graph, Tracer::Level level, NodeRewriter rewriter = nullptr);

  /// May be called once.
  Graph trace();
  Tracer& tracer() { return *active_; }

 protected:
  const Graph& source() const { return *source_; }
  /// Adds the placeholders and gives their values.
  Args traceInputs();

  Tensor attribute(const Node& node, const Attribute& attribute) override;
  Arg evaluate(const Graph& owner, const Node& node, const Resolver& resolve) override;
  bool keepsValues() const override { return true; }

  /// Copies a call that is not understood, whose arguments are resolved already.
  virtual Arg copyOpaque(Node node) { return active_->record(std::move(node)); }
  /// Passes a node's name on to what replaces it.
  virtual void passName(const Node& node, const Arg& result) { active_->name(result, node.name); }

 private:
  Args traceBody(const Graph& body, const Args& inputs);
  Node withResolvedArgs(const Graph& owner, const Node& node, const Resolver& resolve);

  const Graph* source_;
  Tracer tracer_;
  /// Another one while the body of a loop is traced.
  Tracer* active_ = &tracer_;
  NodeRewriter rewriter_;
};

}  // namespace ingot
