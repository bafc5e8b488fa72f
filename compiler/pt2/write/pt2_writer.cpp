#include "compiler/pt2/write/pt2_writer.h"

#include <algorithm>

#include "compiler/files/file_kind.h"
#include "compiler/files/output_file.h"
#include "compiler/files/strided_copy.h"
#include "compiler/files/zip_archive.h"
#include "compiler/pt2/read/pt2_archive.h"
#include "compiler/pt2/write/pt2_convention.h"
#include "compiler/pt2/write/pt2_graph.h"
#include "ir/graph/stored_graph.h"
#include "ir/support/error.h"
#include "passes/aten/calls.h"
#include "passes/aten/passes.h"

namespace ingot {
namespace {

using pt2::tagged;

constexpr std::string_view kSampleInputs = "data/sample_inputs/model.pt";

// Recursion is bounded by Json::kMaxDepth.
void collectParameters(const Json& graph, Pt2Origin& origin) {
  for (const Json& node : graph["nodes"].items()) {
    std::vector<std::string>& names = origin.parameters[node["target"].toString()];
    const std::vector<Json> inputs = node["inputs"].items();
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (const auto subgraph = inputs[i]["arg"].find("as_graph"))
        collectParameters((*subgraph)["graph"], origin);
      const auto kind = inputs[i].find("kind");
      if (i == names.size() && (!kind || kind->toInt() == 1)) names.push_back(inputs[i]["name"].toString());
    }
  }
}

class ProgramWriter {
 public:
  ProgramWriter(const Graph& graph, const Pt2Origin& origin)
      : graph_(graph),
        origin_(origin),
        convention_(pt2::describeConvention(graph)),
        sizes_(graph),
        writer_(graph, sizes_, origin) {}

  std::vector<ZipEntry> write() {
    addAttributes();
    addInputs();
    writer_.addCalls();
    addOutputs();
    const std::string module = jsonObject(
        {{"graph", writer_.finish(inputs_, outputs_)},
         {"signature",
          jsonObject({{"input_specs", jsonArray(inputSpecs_)}, {"output_specs", jsonArray(outputSpecs_)}})},
         {"module_call_graph",
          jsonArray({jsonObject(
              {{"fqn", jsonString("")},
               {"signature", origin_.signature.empty() ? convention_.signature : origin_.signature}})})},
         {"metadata", "{}"},
         {"treespec_namedtuple_fields",
          origin_.signature.empty() ? convention_.namedTuples : origin_.namedTuples}});
    // The training dialect is the one that admits all of ATen.
    add("models/model.json", jsonObject({{"graph_module", module},
                                         {"opset_version", R"({"aten": 10})"},
                                         {"range_constraints", sizes_.ranges()},
                                         {"schema_version", R"({"major": 8, "minor": 14})"},
                                         {"verifiers", R"(["TRAINING"])"},
                                         {"guards_code", "[]"}}));
    add("data/weights/model_weights_config.json", tagged("config", jsonObject(weights_)));
    add("data/constants/model_constants_config.json", tagged("config", jsonObject(constants_)));
    add(std::string(kSampleInputs), origin_.sampleInputs);
    for (const auto& [name, content] : origin_.extraFiles) add("extra/" + name, content);
    add("archive_format", "pt2");
    add("archive_version", "0");
    add(".data/version", "6\n");
    add("byteorder", "little");
    return std::move(entries_);
  }

 private:
  void add(const std::string& name, std::string content) {
    entries_.push_back({"model/" + name, std::move(content)});
  }

  bool isWritten(OutputSpec::Kind kind, const std::string& name) const {
    return std::ranges::count(graph_.outputs, OutputSpec{kind, name}) > 0;
  }

  /// PyTorch writes back to no constant, so such a one becomes a buffer outside the `state_dict`.
  Attribute::Kind kindOf(const std::string& name) const {
    const Attribute::Kind kind = graph_.attributes.at(name).kind;
    return kind == Attribute::Kind::Constant && isWritten(OutputSpec::Kind::AttributeWrite, name)
               ? Attribute::Kind::Buffer
               : kind;
  }

  void addPayload(const std::string& name, const Attribute& attribute, bool isWeight) {
    const Tensor& tensor = attribute.tensor;
    if (!tensor.hasData())
      fail("the weight {} has no data: {}", name,
           attribute.whyMissing.empty() ? "the model names no weights file; --random-weights makes some up"
                                        : attribute.whyMissing);
    // PyTorch reads each payload as one dtype.
    std::string& path = payloads_[{tensor.storage().get(), isWeight, tensor.dtype()}];
    if (path.empty()) {
      path = fmt::format("{}_{}", isWeight ? "weight" : "tensor", payloads_.size() - 1);
      const std::span<const std::byte> bytes = tensor.storage()->bytes;
      add(fmt::format("data/{}/{}", isWeight ? "weights" : "constants", path),
          {reinterpret_cast<const char*>(bytes.data()),
           bytes.size() - bytes.size() % byteSize(tensor.dtype())});
    }
    (isWeight ? weights_ : constants_)
        .emplace_back(name, jsonObject({{"path_name", jsonString(path)},
                                        {"is_param", jsonBool(attribute.kind == Attribute::Kind::Parameter)},
                                        {"use_pickle", "false"},
                                        {"tensor_meta", sizes_.tensor(tensor.meta())}}));
  }

  void addAttributes() {
    using enum Attribute::Kind;
    for (const Attribute::Kind kind : {Parameter, Buffer, Constant}) {
      for (const auto& [name, attribute] : graph_.attributes) {
        if (kindOf(name) != kind) continue;
        const bool isWeight =
            attribute.kind == Parameter || (attribute.kind == Buffer && attribute.persistent);
        addPayload(name, attribute, isWeight);
        const std::string value = tagged("name", jsonString(writer_.addAttribute(name)));
        const std::string tag = kind == Parameter ? "parameter"
                                : kind == Buffer  ? "buffer"
                                                  : "tensor_constant";
        JsonMembers spec = {{"arg", value}, {tag + "_name", jsonString(name)}};
        if (kind == Buffer) spec.emplace_back("persistent", jsonBool(isWeight));
        inputs_.push_back(tagged("as_tensor", value));
        inputSpecs_.push_back(tagged(tag, jsonObject(spec)));
      }
    }
  }

  void addInputs() {
    const std::vector<Node*> placeholders = graph_.placeholders();
    for (const pt2::Leaf& leaf : convention_.inputs) {
      if (leaf.name.empty()) {
        inputs_.push_back(writer_.argument(leaf.constant));
        inputSpecs_.push_back(tagged(
            "constant_input",
            jsonObject({{"name", jsonString(writer_.freshName("frozen"))}, {"value", inputs_.back()}})));
        continue;
      }
      const auto found = std::ranges::find(placeholders, leaf.name, &Node::target);
      if (found == placeholders.end())
        fail("the calling convention names the input {}, which the graph lacks", leaf.name);
      inputs_.push_back(writer_.addInput(**found));
      inputSpecs_.push_back(tagged("user_input", tagged("arg", inputs_.back())));
    }
  }

  /// PyTorch stores write-backs one by one and tells them apart by their nodes, so a value that another one
  /// overwrites or repeats needs a copy.
  std::string outputValue(const Arg& value, bool isWrite) {
    if (metaOf(value) == nullptr) return writer_.result(value);
    const Node* root = aten::rootOf(*value.toNode());
    const bool isOverwritten =
        root->kind != Node::Kind::CallFunction &&
        isWritten(root->kind == Node::Kind::Placeholder ? OutputSpec::Kind::InputWrite
                                                        : OutputSpec::Kind::AttributeWrite,
                  root->target);
    const bool isRepeated = isWrite && !writtenBack_.insert(value.toNode()).second;
    return isOverwritten || isRepeated ? writer_.addCopy(*value.toNode()) : writer_.result(value);
  }

  void addOutputs() {
    const Args& values = graph_.output().args;
    for (size_t i = 0; i < values.size(); ++i) {
      const auto& [kind, name] = graph_.outputs[i];
      if (kind == OutputSpec::Kind::Result) continue;
      const std::string tag = kind == OutputSpec::Kind::InputWrite         ? "user_input"
                              : kindOf(name) == Attribute::Kind::Parameter ? "parameter"
                                                                           : "buffer";
      const std::vector<Node*> inputs = graph_.placeholders();
      const std::string target = kind == OutputSpec::Kind::InputWrite
                                     ? (*std::ranges::find(inputs, name, &Node::target))->name
                                     : name;
      outputs_.push_back(outputValue(values[i], true));
      outputSpecs_.push_back(
          tagged(tag + "_mutation", jsonObject({{"arg", Json::parse(outputs_.back()).onlyMember().dump()},
                                                {tag + "_name", jsonString(target)}})));
    }
    for (const pt2::Leaf& leaf : convention_.results) {
      const auto found = std::ranges::find(graph_.outputs, OutputSpec{.name = leaf.name});
      if (!leaf.name.empty() && found == graph_.outputs.end())
        fail("the calling convention names the result {}, which the graph lacks", leaf.name);
      outputs_.push_back(
          outputValue(leaf.name.empty() ? leaf.constant : values[found - graph_.outputs.begin()], false));
      outputSpecs_.push_back(tagged("user_output", tagged("arg", outputs_.back())));
    }
  }

  const Graph& graph_;
  const Pt2Origin& origin_;
  pt2::Convention convention_;
  pt2::SizeWriter sizes_;
  pt2::GraphWriter writer_;
  std::vector<ZipEntry> entries_;
  std::map<std::tuple<const Storage*, bool, DType>, std::string> payloads_;
  JsonMembers weights_;
  JsonMembers constants_;
  std::vector<std::string> inputs_;
  std::vector<std::string> inputSpecs_;
  std::vector<std::string> outputs_;
  std::vector<std::string> outputSpecs_;
  NodeSet writtenBack_;
};

}  // namespace

Pt2Origin Pt2Origin::of(const InputFile& file) {
  Pt2Origin origin;
  if (identify(file) != FileKind::Pt2) return origin;
  const pt2::Archive archive(file, false);
  origin.extraFiles = archive.extraFiles();
  const Json module = archive.program()["graph_module"];
  for (const Json& entry : module["module_call_graph"].items()) {
    if (entry["fqn"].toString().empty()) origin.signature = entry["signature"].dump();
  }
  if (const auto fields = module.find("treespec_namedtuple_fields")) origin.namedTuples = fields->dump();
  collectParameters(module["graph"], origin);
  const ZipArchive zip(file);
  for (const std::string& name : zip.names()) {
    if (name.ends_with(kSampleInputs)) origin.sampleInputs = zip.read(name).text();
  }
  return origin;
}

void writePt2(const Graph& graph, const std::string& path, const Pt2Origin& origin) {
  const auto lacksAnnotation = [](const auto& node) {
    return node->kind == Node::Kind::CallFunction && node->annotation.kind == Annotation::Kind::Unknown;
  };
  const Graph spelled = aten::recompose(
      std::ranges::any_of(graph.nodes(), lacksAnnotation) ? rewrite(graph, nullptr) : graph.clone());
  const std::vector<ZipEntry> entries = ProgramWriter(spelled, origin).write();
  OutputFile file(path);
  writeZip(file, entries);
  file.commit();
}

}  // namespace ingot
