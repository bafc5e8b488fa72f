// One graph of the export schema: its values, nodes and subgraphs.
#pragma once

#include <functional>
#include <string>
#include <unordered_map>

#include "compiler/pt2/read/pt2_values.h"

namespace ingot::pt2 {

/// Fills `graph`. The caller decides what each input is, then adds the calls, then the output node.
class GraphReader {
 public:
  /// Gives the attribute, from the metadata that the graph records for it.
  using AttributeLoader = std::function<Attribute(const TensorMeta& recorded)>;

  GraphReader(Json serialized, SizeReader& sizes, Graph& graph, int depth = 0)
      : serialized_(std::move(serialized)), sizes_(sizes), graph_(graph), depth_(depth) {}

  /// Adds a placeholder for an Argument that names a value, and gives the constant for any other.
  Arg addInput(const Json& argument);
  /// Makes the value `name` stand for the attribute `target`, which is loaded when it is first used.
  void addAttribute(const std::string& name, std::string target, AttributeLoader load);
  void addCalls();
  /// Loads the attributes that nothing has looked up.
  void addUnusedAttributes();
  /// An Argument.
  Arg arg(const Json& argument);
  /// The node of a named value.
  Node* lookUp(const std::string& name);

 private:
  struct PendingAttribute {
    std::string target;
    AttributeLoader load;
  };
  struct Value {
    std::string name;
    Annotation annotation;
  };

  Arg tagged(std::string_view tag, const Json& value);
  Node* subgraph(const Json& argument);
  Value describe(std::string_view tag, const Json& value);
  Value describe(const Json& argument);
  void addCall(const Json& serialized);
  void addItem(Node* list, size_t index, std::string_view tag, const Json& value);
  void addItems(Node* list, std::string_view tag, const Json& value);
  Node* define(Node node);

  Json serialized_;
  SizeReader& sizes_;
  Graph& graph_;
  int depth_;
  std::unordered_map<std::string, Node*> scope_;
  std::unordered_map<std::string, PendingAttribute> pending_;
  /// Of the call being read, for the get_attr nodes that it brings in.
  SourceInfo source_;
};

}  // namespace ingot::pt2
