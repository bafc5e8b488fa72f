#include <fmt/format.h>

#include <algorithm>

#include "compiler/artifact/describe.h"
#include "compiler/model/model_file.h"
#include "ir/formats/text/annotation_syntax.h"
#include "ir/graph/control_flow.h"
#include "ir/replay/replay.h"
#include "ir/support/error_context.h"
#include "tools/cli/call_memory.h"
#include "tools/cli/report.h"
#include "tools/cli/shared_flags.h"

namespace ingot::cli {
namespace {

using artifact::Description;

/// The same facts for people and as JSON.
struct Report {
  Table rows;
  JsonMembers members;
};

std::string formatRange(const std::string& formula, Range range) {
  return range.max == kUnbounded ? fmt::format("{} >= {}", formula, range.min)
                                 : fmt::format("{} <= {} <= {}", range.min, formula, range.max);
}

/// Adds a row for each value, and gives them all as JSON.
std::string addValues(Table& rows, const std::string& role, const std::vector<Description::Value>& values) {
  std::vector<std::string> items;
  for (const Description::Value& value : values) {
    std::vector<std::string> formulas;
    std::vector<std::string> sizes;
    std::vector<std::string> notes;
    for (const auto& [formula, range] : value.sizes) {
      formulas.push_back(formula);
      if (range.min == range.max) {
        sizes.push_back(std::to_string(range.min));
        continue;
      }
      notes.push_back(formatRange(formula, range));
      sizes.push_back(jsonObject({{"formula", jsonString(formula)},
                                  {"min", std::to_string(range.min)},
                                  {"max", range.max == kUnbounded ? "null" : std::to_string(range.max)}}));
    }
    if (value.written) notes.emplace_back("changed in place");
    rows.push_back({role, value.name,
                    fmt::format("{}[{}]", shortName(value.dtype), fmt::join(formulas, ", ")),
                    fmt::format("{}", fmt::join(notes, ", "))});
    items.push_back(jsonObject({{"name", jsonString(value.name)},
                                {"dtype", jsonString(shortName(value.dtype))},
                                {"sizes", jsonArray(sizes)},
                                {"written", jsonBool(value.written)}}));
  }
  return jsonArrayBlock(items);
}

std::string addEntry(Table& rows, const Description::Entry& entry) {
  rows.push_back({"entry", fmt::format("{}: {} steps, an arena of {} bytes", entry.name, entry.steps,
                                       entry.arenaBytes)});
  const JsonMembers members = {{"name", jsonString(entry.name)},
                               {"inputs", addValues(rows, "input", entry.inputs)},
                               {"outputs", addValues(rows, "output", entry.outputs)},
                               {"guards", jsonStrings(entry.guards)},
                               {"conditions", jsonStrings(entry.conditions)},
                               {"steps", std::to_string(entry.steps)},
                               {"arena_bytes", jsonString(entry.arenaBytes)}};
  for (const std::string& guard : entry.conditions) rows.push_back({"guard", guard});
  return jsonObjectBlock(members);
}

/// Adds a row for each format, or with `verbose` for each weight, and gives every weight as JSON.
std::string addWeights(Table& rows, const Description& artifact, bool verbose) {
  std::map<std::string, std::pair<size_t, uint64_t>> totals;
  std::vector<std::string> items;
  for (const Description::Value& weight : artifact.weights) {
    const std::string encoding =
        weight.encoding.empty() ? std::string(shortName(weight.dtype)) : weight.encoding;
    ++totals[encoding].first;
    totals[encoding].second += weight.bytes;
    if (verbose)
      rows.push_back({"weight", fmt::format("{}: {}, {}", weight.name, encoding, formatBytes(weight.bytes))});
    items.push_back(jsonObject({{"name", jsonString(weight.name)},
                                {"encoding", jsonString(encoding)},
                                {"bytes", std::to_string(weight.bytes)}}));
  }
  for (const auto& [encoding, total] : totals)
    rows.push_back(
        {"encoding", fmt::format("{}: {} in {} tensors", encoding, formatBytes(total.second), total.first)});
  return jsonArrayBlock(items);
}

/// The same for the kernels that multiply tiles.
std::string addArithmetic(Table& rows, const Description& artifact, bool verbose) {
  std::map<std::string, size_t> counts;
  std::vector<std::string> items;
  for (size_t i = 0; i < artifact.kernels.size(); ++i) {
    if (artifact.arithmetic[i].empty()) continue;
    ++counts[artifact.arithmetic[i]];
    if (verbose)
      rows.push_back({"kernel", fmt::format("{}: {}", artifact.kernels[i], artifact.arithmetic[i])});
    items.push_back(jsonObject(
        {{"kernel", jsonString(artifact.kernels[i])}, {"arithmetic", jsonString(artifact.arithmetic[i])}}));
  }
  for (const auto& [arithmetic, count] : counts)
    rows.push_back({"arithmetic", fmt::format("{}: {} kernels", arithmetic, count)});
  return jsonArrayBlock(items);
}

/// A row shows the start of a long value, and JSON all of it.
std::string addNotes(Table& rows, const std::string& role, const std::map<std::string, std::string>& notes) {
  constexpr size_t kShown = 200;
  JsonMembers members;
  for (const auto& [key, value] : notes) {
    const std::string rest = value.size() > kShown ? fmt::format(" ... ({})", formatBytes(value.size())) : "";
    const std::string name = fmt::format("{:?}", key);
    if (!value.empty() || role == "metadata")
      rows.push_back(
          {role, fmt::format("{} = {:?}{}", name.substr(1, name.size() - 2), value.substr(0, kShown), rest)});
    members.emplace_back(key, jsonString(value));
  }
  return jsonObject(members);
}

Report describeArtifact(const Description& artifact, bool verbose) {
  Table rows = {
      {"artifact", fmt::format("{}, format {}, written by Ingot {}", formatBytes(artifact.fileBytes),
                               artifact.formatVersion, artifact.producer)},
      {"weights",
       fmt::format("{} in {} tensors", formatBytes(artifact.weightBytes), artifact.weights.size())}};
  const std::string provenance = addNotes(rows, "source", artifact.provenance);
  const std::string metadata = addNotes(rows, "metadata", artifact.metadata);
  const std::string weights = addWeights(rows, artifact, verbose);
  const std::string arithmetic = addArithmetic(rows, artifact, verbose);
  std::vector<std::string> variants;
  for (const Description::Variant& variant : artifact.variants) {
    rows.push_back(
        {"code", fmt::format("{} in {} kernels for {} {}, which {} on this machine",
                             formatBytes(variant.codeBytes), artifact.kernels.size(), variant.architecture,
                             variant.cpu, variant.runsHere ? "runs" : "does not run")});
    variants.push_back(jsonObject({{"architecture", jsonString(variant.architecture)},
                                   {"cpu", jsonString(variant.cpu)},
                                   {"features", jsonStrings(variant.features)},
                                   {"code_bytes", std::to_string(variant.codeBytes)},
                                   {"runs_here", jsonBool(variant.runsHere)}}));
  }
  for (const std::string& name : artifact.hostKernels) rows.push_back({"calls", name});
  std::vector<std::string> entries;
  for (const Description::Entry& entry : artifact.entries) entries.push_back(addEntry(rows, entry));
  JsonMembers members = {{"kind", jsonString("artifact")},
                         {"format_version", std::to_string(artifact.formatVersion)},
                         {"producer", jsonString(artifact.producer)},
                         {"provenance", provenance},
                         {"metadata", metadata},
                         {"file_bytes", std::to_string(artifact.fileBytes)},
                         {"weight_bytes", std::to_string(artifact.weightBytes)},
                         {"weights", weights},
                         {"arithmetic", arithmetic},
                         {"devices", jsonStrings(artifact.devices)},
                         {"kernels", std::to_string(artifact.kernels.size())},
                         {"host_kernels", jsonStrings(artifact.hostKernels)},
                         {"variants", jsonArrayBlock(variants)},
                         {"entries", jsonArrayBlock(entries)},
                         {"states", addValues(rows, "state", artifact.states)},
                         {"external_weights", addValues(rows, "external", artifact.externalWeights)}};
  return {std::move(rows), std::move(members)};
}

/// A value that is not a tensor is described as the tensor without dimensions that stands for it in files.
Description::Value describeValue(const std::string& name, const Annotation& annotation) {
  Description::Value value{.name = name, .dtype = annotation.tensor.dtype};
  if (annotation.kind == Annotation::Kind::Int) value.dtype = DType::I64;
  if (annotation.kind == Annotation::Kind::Bool) value.dtype = DType::Bool;
  if (annotation.kind == Annotation::Kind::Float) value.dtype = DType::F64;
  for (const Sym& size : annotation.tensor.sizes) {
    const Range range = bounds(size);
    value.sizes.push_back({size.str(), {std::max<int64_t>(range.min, 0), range.max}});
  }
  return value;
}

struct CallCount {
  size_t count = 0;
  bool isSupported = false;
};

// Recursion is safe because readers bound the depth of subgraphs.
void countCalls(const Graph& graph, std::map<std::string, CallCount>& counts) {
  for (const auto& node : graph.nodes()) {
    if (node->kind != Node::Kind::CallFunction) continue;
    CallCount& entry = counts[node->target];
    entry = {entry.count + 1,
             isKnownCall(*node) || isControlFlow(*node) || inlinedSubgraph(graph, *node) != nullptr};
  }
  for (const auto& [name, subgraph] : graph.subgraphs) countCalls(*subgraph, counts);
}

uint64_t weightBytes(const Graph& graph) {
  uint64_t total = 0;
  for (const std::vector<std::string>& group : attributesByStorage(graph)) {
    const Tensor& tensor = graph.attributes.at(group[0]).tensor;
    total += static_cast<uint64_t>((tensor.numel() * byteSize(tensor.dtype())).value());
  }
  return total;
}

Report describeModel(const Graph& graph) {
  std::vector<Description::Value> inputs;
  std::vector<Description::Value> outputs;
  std::vector<std::string> unannotated;
  const auto add = [&](std::vector<Description::Value>& values, const std::string& name,
                       const Annotation& annotation) {
    if (printAnnotation(annotation).empty() || annotation.kind == Annotation::Kind::None) {
      unannotated.push_back(name);
    } else {
      values.push_back(describeValue(name, annotation));
    }
  };
  for (const Node* input : graph.placeholders()) add(inputs, input->target, input->annotation);
  for (size_t i = 0; i < graph.outputs.size(); ++i) {
    const Arg& value = graph.output().args[i];
    if (graph.outputs[i].kind != OutputSpec::Kind::Result) continue;
    add(outputs, graph.outputs[i].name,
        value.is<Node*>() ? value.toNode()->annotation : Annotation::of(value));
  }
  Table rows = {
      {"model", fmt::format("{} nodes", graph.nodes().size())},
      {"weights", fmt::format("{} in {} tensors", formatBytes(weightBytes(graph)), graph.attributes.size())}};
  JsonMembers members = {{"kind", jsonString("model")},
                         {"nodes", std::to_string(graph.nodes().size())},
                         {"weight_bytes", std::to_string(weightBytes(graph))},
                         {"inputs", addValues(rows, "input", inputs)},
                         {"outputs", addValues(rows, "output", outputs)},
                         {"unannotated", jsonStrings(unannotated)}};
  for (const std::string& name : unannotated) rows.push_back({"unannotated", name});
  std::vector<std::string> guards;
  for (const Guard& guard : graph.guards) rows.push_back({"guard", guards.emplace_back(guard.message)});
  members.emplace_back("guards", jsonStrings(guards));
  return {std::move(rows), std::move(members)};
}

void addOperators(Report& report, const Graph& graph) {
  std::map<std::string, CallCount> counts;
  countCalls(graph, counts);
  std::vector<std::string> items;
  for (const auto& [target, calls] : counts) {
    report.rows.push_back({"operator", fmt::format("{:>4} x {}{}", calls.count, target,
                                                   calls.isSupported ? "" : " (not supported)")});
    items.push_back(jsonObject({{"name", jsonString(target)},
                                {"count", std::to_string(calls.count)},
                                {"supported", jsonBool(calls.isSupported)}}));
  }
  report.members.emplace_back("operators", jsonArrayBlock(items));
}

Report describeFile(const InputFile& file, const Options& options) {
  const bool checkWeights = options.check;
  if (artifact::looksLikeArtifact(file.bytes())) {
    return withContext(file.name(), [&] {
      const Description artifact = artifact::describe(file.bytes(), checkWeights);
      Report report = describeArtifact(artifact, options.verbose);
      if (!options.sizes.empty())
        report.members.emplace_back("memory",
                                    addCallMemory(report.rows, file.bytes(), artifact, options.sizes));
      return report;
    });
  }
  if (!options.sizes.empty()) throw UsageError("--sizes needs an artifact; compile the model first");
  const Graph graph = loadModel(file, checkWeights ? WeightPolicy::Load : WeightPolicy::Skip).graph;
  for (const auto& [name, attribute] : graph.attributes) {
    if (checkWeights && !attribute.tensor.hasData())
      fail("{}: the weight {} has no data: {}", file.name(), name, attribute.whyMissing);
  }
  Report report = describeModel(graph);
  addOperators(report, graph);
  return report;
}

void inspectCommand(const Options& options) {
  const Report report = describeFile(InputFile::open(options.file), options);
  options.json ? printResult(report.members) : printResult(formatTable(report.rows));
}

}  // namespace

void declareInspect(Subcommand& command) {
  command.describe("Describe an artifact or a model without running any of it",
                   {"ingot inspect model.ingot --check"});
  auto& options = command.keep<Options>();
  addModelOrArtifact(command, options);
  command.addSwitch("--check", options.check, "Also read the weights and verify their checksums");
  command.addSwitch("-v,--verbose", options.verbose,
                    "List each weight's encoding and each kernel's arithmetic");
  command.addList("--sizes", options.sizes,
                  "Show the memory that a call needs at these sizes, such as batch=8");
  addJson(command, options);
  command.onRun([&options] { inspectCommand(options); });
}

}  // namespace ingot::cli
