// Shared by the files that lower primitives.
#pragma once

#include <map>
#include <set>
#include <unordered_map>

#include "ir/graph/graph.h"
#include "ir/loop/program.h"
#include "ir/primitives/primitives.h"
#include "passes/analysis/arguments.h"
#include "passes/analysis/users.h"
#include "passes/loop/options.h"

namespace ingot::loop {

/// A tensor as an expression of its indices: a load, or something that needs no memory.
class Lowered {
 public:
  Lowered() = default;
  Lowered(Shape sizes, const std::function<Expr(const Shape& indices)>& element);

  const Shape& sizes() const { return sizes_; }
  DType dtype() const { return element_->dtype; }
  const Expr& element() const { return element_; }
  /// Broadcasts: surplus leading indices, and those of dimensions of size 1, are ignored.
  Expr at(const Shape& indices) const;
  /// The buffer of which this is exactly the whole.
  std::optional<BufferId> wholeBuffer(const Program& program) const;

 private:
  Shape sizes_;
  Shape axes_;
  Expr element_;
};

/// A product's first operand in the words of a dot product. The optional values take the operand's indices,
/// with the group in place of the depth.
struct Staged {
  BufferId buffer = 0;
  /// A value is `(level - zero) * step`.
  std::optional<Lowered> step;
  std::optional<Lowered> zero;
  /// What undoes the offset of unsigned weights in a group's sum.
  std::optional<Lowered> start;
};

struct KeyRange {
  Lowered from;
  Lowered to;
};

/// Where nests are added while one node is lowered.
class Lowering {
 public:
  Program program;
  Options options;
  std::unordered_map<const Node*, Lowered> values;
  /// Attention biases with queries innermost, which the layers of a model share.
  std::unordered_map<const Node*, Lowered> transposedBiases;
  std::unordered_map<const Node*, KeyRange> seenKeys;
  /// What a gather's buffer was filled with, for a product that would rather read the source in place.
  std::map<BufferId, Lowered> gathered;
  /// By node and by how they were converted, since several products often share an operand.
  std::map<std::pair<const Node*, std::string>, Staged> staged;
  /// Large images that only convolutions and residual sums read.
  std::set<const Node*> shortcuts;
  /// Those that a gather reads, as an embedding does.
  std::set<const Storage*> gatheredWeights;
  /// The first node of each host call, with the buffers of all its results.
  std::vector<std::pair<const Node*, std::vector<BufferId>>> hostCalls;
  std::optional<Users> users;
  const Node* node = nullptr;

  const Lowered& valueOf(const Arg& arg) const { return values.at(arg.toNode()); }
  /// The current node's argument, and the value of one that is a tensor.
  const Arg& argument(std::string_view name) const { return ingot::argument(*node, name); }
  const Lowered& operand(std::string_view name) const { return valueOf(argument(name)); }
  bool isWeight(const Lowered& value) const;

  BufferId temporary(DType dtype, const Shape& sizes);
  Lowered contentsOf(BufferId buffer) const;
  /// Drops axes of extent 1, and the whole nest if it is empty.
  void add(Nest nest);
  /// Adds a pointwise nest over `extents`.
  void addStore(const Shape& extents, const std::function<Store(const Shape& axes)>& store);
  /// Computes each element into a new buffer.
  BufferId compute(DType dtype, const Shape& sizes, const std::function<Expr(const Shape& indices)>& element);
  BufferId copy(const Lowered& value);
  /// `value` as a load of the given dtype.
  Lowered inMemory(const Lowered& value, DType dtype);
  /// Combines `element` over `reducedExtents`, for each point of `sizes`, into a new buffer.
  Lowered reduce(DType dtype, const Shape& sizes, const Shape& reducedExtents, Combiner combiner,
                 const std::function<Expr(const Shape& indices, const Shape& reduced)>& element);
  /// Registers a run-time error of the current node.
  int fault(std::string_view message);
};

Expr toMathType(const Expr& value);

Lowered lowerPad(Lowering& lowering);
Lowered lowerView(Lowering& lowering, Primitive view);
Lowered lowerConcat(Lowering& lowering);
Lowered lowerOverwrite(Lowering& lowering);
Lowered lowerGather(Lowering& lowering);
Lowered lowerScatter(Lowering& lowering);
Lowered lowerSort(Lowering& lowering);
Lowered lowerMatmul(Lowering& lowering);
/// A matmul whose rows each choose one of several weights, as in a mixture of experts. Nothing for any other.
std::optional<Lowered> lowerGroupedMatmul(Lowering& lowering);
Lowered lowerConvolution(Lowering& lowering);
/// Nothing where the direct method is as quick, or the convolution is not a plain 3x3 one with fixed weights.
std::optional<Lowered> lowerWinograd(Lowering& lowering);
Lowered lowerAttention(Lowering& lowering);
Lowered lowerHostCall(Lowering& lowering);

}  // namespace ingot::loop
