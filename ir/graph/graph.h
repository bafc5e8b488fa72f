// The FX-like graph.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "ir/support/source_info.h"
#include "ir/tensor/arg.h"

namespace ingot {

class Graph;

/// What a node is recorded to yield.
struct Annotation {  // NOLINT(misc-no-recursion)
  enum class Kind : uint8_t { Unknown, None, Tensor, Int, Bool, Float, List };
  Kind kind = Kind::Unknown;
  TensorMeta tensor;
  /// False where the source gave none; `tensor` then holds contiguous strides that bind nothing.
  bool stridesKnown = true;
  /// The value of an Int or a Bool.
  Sym scalar;
  std::vector<Annotation> items;
  /// What a tensor's subclass says of itself, such as a DTensor's placements. For people: no pass reads it.
  std::string detail;

  static Annotation of(TensorMeta meta);
  /// Describes a call's result.
  static Annotation of(const Arg& value);
  bool operator==(const Annotation&) const = default;
};

struct Node {
  enum class Kind : uint8_t { Placeholder, GetAttr, CallFunction, Output };
  Kind kind = Kind::CallFunction;
  /// Unique in its graph, and a Python identifier.
  std::string name;
  /// A placeholder's input name, a get_attr's attribute or subgraph, or a call's operator: "aten.add.Tensor",
  /// "prim.map", "operator.getitem", "torch.sym_max", "higher_order.cond".
  std::string target;
  /// The output node has one argument for each of the graph's `outputs`.
  Args args;
  Keywords keywords;
  Annotation annotation;
  SourceInfo source;

  /// Throws Error unless annotated as a tensor.
  const TensorMeta& meta() const;
  /// Visits each use, so a node may be visited twice.
  void forEachInput(const std::function<void(Node*)>& visit) const;
  void replaceInputs(const std::function<Node*(Node*)>& replacement);
};

/// The operator that takes one item of a node's list of results.
inline constexpr std::string_view kGetItem = "operator.getitem";

/// A tensor that the graph owns. Tied weights share a storage.
struct Attribute {
  enum class Kind : uint8_t { Parameter, Buffer, Constant };
  Kind kind = Kind::Constant;
  /// Has no data where the model came without.
  Tensor tensor;
  /// Why there is no data and what to do about it, for the error when it is needed.
  std::string whyMissing;
  /// False for a buffer that the module's `state_dict` leaves out. Text and JSON do not store it.
  bool persistent = true;
  /// If there are any, the tensor has no data, and an artifact takes it at load under one of these names.
  std::vector<std::string> externalNames;
};

struct OutputSpec {
  /// A write is the final value of an input or attribute, stored into it when the call ends.
  enum class Kind : uint8_t { Result, InputWrite, AttributeWrite };
  Kind kind = Kind::Result;
  /// "out", "out.logits", or the target of the placeholder or get_attr that is written.
  std::string name;
  bool operator==(const OutputSpec&) const = default;
};

/// How a Python caller nests arguments and results, as JSON (docs/formats.md). Empty means flat.
struct CallingConvention {
  std::string inputTree;
  std::string outputTree;
  bool operator==(const CallingConvention&) const = default;
};

/// Nodes in execution order: placeholders first and the output node last.
class Graph {
 public:
  Graph() = default;
  Graph(Graph&&) = default;
  Graph& operator=(Graph&&) = default;
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;
  ~Graph() = default;

  /// Shares weights and subgraphs with the original.
  Graph clone() const;

  /// Makes the node's name a unique identifier, deriving one from its target if it has none.
  Node* append(Node node);
  /// The remaining nodes must not use the erased ones.
  void eraseIf(const std::function<bool(const Node&)>& unwanted);

  const std::vector<std::unique_ptr<Node>>& nodes() const { return nodes_; }
  std::vector<Node*> placeholders() const;
  /// Throws Error if the graph does not end in an output node.
  Node& output() const;

  std::map<std::string, Attribute> attributes;
  /// What an exported module holds but this graph never uses, which checkpoints and other entry points may
  /// name. Passes, text and JSON drop them.
  std::map<std::string, Attribute> unusedAttributes;
  /// Reached through get_attr, as in FX. A subgraph has only `Result` outputs.
  std::map<std::string, std::shared_ptr<const Graph>> subgraphs;
  std::vector<OutputSpec> outputs;
  /// What calls must meet beyond the ranges that size symbols carry.
  std::vector<Guard> guards;
  CallingConvention convention;

 private:
  std::string uniqueName(std::string_view wanted);

  std::vector<std::unique_ptr<Node>> nodes_;
  /// Each name in use, with the next suffix to try after it.
  std::unordered_map<std::string, int> names_;
};

}  // namespace ingot
