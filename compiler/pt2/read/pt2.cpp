#include "compiler/pt2/read/pt2.h"

#include <algorithm>

#include "compiler/pt2/read/pt2_archive.h"
#include "compiler/pt2/read/pt2_assignments.h"
#include "compiler/pt2/read/pt2_convention.h"
#include "compiler/pt2/read/pt2_graph.h"
#include "compiler/pt2/read/pt2_guards.h"
#include "ir/support/error_context.h"

namespace ingot {
namespace {

/// Reads the top graph, whose signature says what each input and output is.
class ProgramReader {
 public:
  using Loader = std::function<Attribute(const std::string& name, Attribute::Kind kind,
                                         const TensorMeta& recorded, pt2::SizeReader& sizes)>;

  ProgramReader(Json program, Loader load)
      : load_(std::move(load)),
        program_(std::move(program)),
        module_(program_["graph_module"]),
        sizes_(program_["range_constraints"]),
        reader_(module_["graph"], sizes_, graph_) {}

  Graph read() {
    const pt2::InputNesting inputs = pt2::readInputNesting(module_, readInputs());
    graph_.convention.inputTree = inputs.tree;
    graph_.guards = sizes_.guards();
    for (const Json& code : program_.itemsOf("guards_code")) {
      Guard guard = pt2::readGuard(code.toString(), inputs);
      if (guard.condition != 1) graph_.guards.push_back(std::move(guard));
    }
    for (const Json& guard : program_.itemsOf("size_guards")) addSizeGuard(guard);
    reader_.addCalls();
    readOutputs();
    reader_.addUnusedAttributes();
    for (Guard& guard : pt2::guardsForDroppedAssignments(graph_)) graph_.guards.push_back(std::move(guard));
    return std::move(graph_);
  }

 private:
  /// Ingot's own capture adds these, for the branches that export settles without a guard.
  void addSizeGuard(const Json& guard) {
    const Annotation parsed = sizes_.scalar(guard["condition"]);
    const Sym condition = parsed.kind == Annotation::Kind::Bool ? parsed.scalar : 0;
    if (condition != 1 && std::ranges::count(graph_.guards, condition, &Guard::condition) == 0)
      graph_.guards.push_back({condition, guard["message"].toString()});
  }

  /// Pairs each of the signature's specs with the graph's argument at its position.
  std::vector<std::pair<Json, Json>> specified(std::string_view specKey, std::string_view argumentKey) const {
    const std::vector<Json> specs = module_["signature"][specKey].items();
    const std::vector<Json> arguments = module_["graph"][argumentKey].items();
    if (specs.size() != arguments.size())
      fail("the graph has {} {}, but its signature lists {}", arguments.size(), argumentKey, specs.size());
    std::vector<std::pair<Json, Json>> pairs;
    for (size_t i = 0; i < specs.size(); ++i) pairs.emplace_back(specs[i].onlyMember(), arguments[i]);
    return pairs;
  }

  /// Gives the caller's flattened arguments.
  Args readInputs() {
    Args leaves;
    for (const auto& [spec, argument] : specified("input_specs", "inputs")) {
      const std::string_view kind = spec.key();
      if (kind == "user_input" || kind == "constant_input") {
        leaves.push_back(reader_.addInput(argument));
      } else if (kind == "parameter") {
        addAttribute(spec, spec["parameter_name"].toString(), Attribute::Kind::Parameter);
      } else if (kind == "buffer") {
        addAttribute(spec, spec["buffer_name"].toString(), Attribute::Kind::Buffer);
      } else if (kind == "tensor_constant") {
        addAttribute(spec, spec["tensor_constant_name"].toString(), Attribute::Kind::Constant);
      } else if (kind == "token") {
        addAttribute(spec, spec["arg"]["name"].toString(), Attribute::Kind::Constant);
      } else if (kind != "custom_obj") {
        fail("inputs of the kind {} are not known", kind);
      }
    }
    return leaves;
  }

  void addAttribute(const Json& spec, const std::string& target, Attribute::Kind kind) {
    const std::string name = spec["arg"]["name"].toString();
    valueOfAttribute_[target] = name;
    const std::optional<Json> flag = spec.find("persistent");
    const bool persistent = !flag || flag->toBool();
    reader_.addAttribute(name, target, [this, target, kind, persistent](const TensorMeta& recorded) {
      Attribute attribute = withContext(fmt::format("weight {}", target),
                                        [&] { return load_(target, kind, recorded, sizes_); });
      attribute.persistent = persistent;
      return attribute;
    });
  }

  OutputSpec attributeWrite(const std::string& target) {
    const auto value = valueOfAttribute_.find(target);
    if (value == valueOfAttribute_.end())
      fail("the signature writes to {}, which is no parameter or buffer", target);
    // A buffer that is overwritten without being read is still state.
    reader_.lookUp(value->second);
    return {OutputSpec::Kind::AttributeWrite, target};
  }

  std::optional<OutputSpec> sideOutput(const Json& spec) {
    const std::string_view kind = spec.key();
    if (kind == "buffer_mutation") return attributeWrite(spec["buffer_name"].toString());
    if (kind == "parameter_mutation") return attributeWrite(spec["parameter_name"].toString());
    if (kind == "user_input_mutation")
      return OutputSpec{OutputSpec::Kind::InputWrite, spec["user_input_name"].toString()};
    if (kind == "gradient_to_parameter")
      return OutputSpec{.name = "grad." + spec["parameter_name"].toString()};
    if (kind == "gradient_to_user_input")
      return OutputSpec{.name = "grad." + spec["user_input_name"].toString()};
    if (kind != "token") fail("outputs of the kind {} are not known", kind);
    return std::nullopt;
  }

  void readOutputs() {
    Args leaves;
    std::vector<std::pair<OutputSpec, Arg>> others;
    for (const auto& [spec, argument] : specified("output_specs", "outputs")) {
      if (spec.key() == "user_output" || spec.key() == "loss_output") {
        leaves.push_back(reader_.arg(argument));
      } else if (std::optional<OutputSpec> output = sideOutput(spec)) {
        others.emplace_back(std::move(*output), reader_.arg(argument));
      }
    }
    const pt2::OutputNesting nesting = pt2::readOutputNesting(module_, leaves);
    graph_.convention.outputTree = nesting.tree;
    Node output{.kind = Node::Kind::Output};
    for (size_t i = 0; i < leaves.size(); ++i) {
      if (!leaves[i].is<Node*>()) continue;
      graph_.outputs.push_back({.name = nesting.names[i]});
      output.args.push_back(leaves[i]);
    }
    for (const auto& [spec, value] : others) {
      graph_.outputs.push_back(spec);
      output.args.push_back(value);
    }
    graph_.append(std::move(output));
  }

  Loader load_;
  Json program_;
  Json module_;
  pt2::SizeReader sizes_;
  Graph graph_;
  pt2::GraphReader reader_;
  std::map<std::string, std::string> valueOfAttribute_;
};

}  // namespace

Graph readPt2(const InputFile& file, bool readWeights) {
  pt2::Archive archive(file, readWeights);
  return ProgramReader(archive.program(), std::bind_front(&pt2::Archive::attribute, &archive)).read();
}

Graph readExportedProgram(std::string_view json, const std::map<std::string, LentWeight>& weights) {
  const auto load = [&](const std::string& name, Attribute::Kind kind, const TensorMeta& recorded,
                        pt2::SizeReader& /*sizes*/) -> Attribute {
    const auto found = weights.find(name);
    const LentWeight weight =
        found != weights.end() ? found->second : std::string("the program does not hold it");
    if (const auto* why = std::get_if<std::string>(&weight))
      return {.kind = kind, .tensor = Tensor::withoutData(recorded), .whyMissing = *why};
    const auto& tensor = std::get<Tensor>(weight);
    if (tensor.dtype() != recorded.dtype || tensor.sizes() != recorded.sizes)
      fail("it is {}, but the graph expects {}", tensor.meta().str(), recorded.str());
    return {.kind = kind, .tensor = tensor};
  };
  return ProgramReader(Json::parse(json), load).read();
}

}  // namespace ingot
