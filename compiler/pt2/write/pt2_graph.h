// Writing the nodes of one graph in the export schema. Functions give JSON.
#pragma once

#include <set>
#include <unordered_map>

#include "compiler/pt2/write/pt2_sizes.h"
#include "compiler/pt2/write/pt2_writer.h"

namespace ingot::pt2 {

/// The schema has no symbolic arguments and no guards, so both become calls that compute with sizes.
class GraphWriter {
 public:
  GraphWriter(const Graph& graph, SizeWriter& sizes, const Pt2Origin& origin);

  std::string freshName(const std::string& wanted);
  /// Gives the name of the value that stands for the attribute.
  std::string addAttribute(const std::string& target);
  /// These give an Argument.
  std::string addInput(const Node& placeholder);
  std::string addCopy(const Node& tensor);
  std::string argument(const Arg& value, std::string_view type = {});
  std::string result(const Arg& value);
  void addCalls();
  /// Gives the Graph.
  std::string finish(const std::vector<std::string>& inputs, const std::vector<std::string>& outputs,
                     bool returnsTensor = false) const;

 private:
  using Inputs = std::vector<std::string>;

  std::string declare(const std::string& name, const Annotation& annotation);
  void declareResults(const Node& node, Inputs& outputs);
  void addCall(const Node& node);
  void emit(const std::string& target, const std::string& name, const Inputs& inputs, const Inputs& outputs,
            std::string_view more = {});
  Inputs inputsOf(const Node& node, const std::string& target);
  std::string list(const Args& items, std::string_view type);
  std::string subgraph(const std::string& name);

  std::string compute(const std::string& target, const Inputs& operands, const Sym& value,
                      bool isCondition = false);
  std::string size(const Sym& value);
  std::string size(const Atom& atom, const Sym& value);
  std::string symbol(const Atom& atom, const Sym& value);
  std::string condition(const Sym& value);
  void addGuards();

  const Graph& graph_;
  SizeWriter& sizes_;
  const Pt2Origin& origin_;
  std::set<std::string> names_;
  std::unordered_map<const Node*, Inputs> items_;
  std::unordered_map<const Node*, std::string> arguments_;
  std::map<std::string, std::string> attributes_;
  /// For each symbol, a size that determines it, and the tensor and dimension that have that size, if any
  /// does.
  struct Source {
    Sym size;
    std::string value;
    int64_t dim = -1;
  };
  std::map<std::string, Source> sources_;
  std::unordered_map<Sym, std::string, SymHash> computed_;
  std::vector<Guard> guards_;
  SourceInfo source_;
  Inputs nodes_;
  JsonMembers tensors_;
  JsonMembers integers_;
  JsonMembers conditions_;
  JsonMembers floats_;
};

}  // namespace ingot::pt2
