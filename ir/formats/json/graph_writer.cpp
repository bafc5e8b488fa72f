#include <cmath>

#include "ir/formats/json/graph_json.h"
#include "ir/formats/json/json.h"
#include "ir/formats/spelling.h"
#include "ir/support/error.h"

// Recursion is safe because readers bound the depth of arguments, annotations and subgraphs.
namespace ingot {
namespace {

template <typename Items, typename Write>
std::vector<std::string> writeEach(const Items& items, const Write& write) {
  std::vector<std::string> written;
  written.reserve(items.size());
  for (const auto& item : items) written.push_back(write(item));
  return written;
}

void addString(JsonMembers& members, const char* key, std::string_view value) {
  if (!value.empty()) members.emplace_back(key, jsonString(value));
}

void addBlock(JsonMembers& members, const char* key, const std::vector<std::string>& items) {
  if (!items.empty()) members.emplace_back(key, jsonArrayBlock(items));
}

std::string tagged(const char* tag, std::string_view value) { return jsonObject({{tag, jsonString(value)}}); }

std::string writeSym(const Sym& value) { return value.isConstant() ? value.str() : jsonString(value.str()); }

std::string writeArg(const Arg& arg) {
  if (arg.isNone()) return "null";
  if (arg.is<Node*>()) return tagged("node", arg.toNode()->name);
  if (arg.is<bool>()) return jsonBool(arg.toBool());
  if (const Sym* value = arg.getIf<Sym>())
    return value->isConstant() ? value->str() : tagged("sym", value->str());
  if (const double* value = arg.getIf<double>())
    return std::isfinite(*value) ? jsonFloat(*value) : jsonObject({{"float", jsonFloat(*value)}});
  if (arg.is<std::string>()) return jsonString(arg.toString());
  if (arg.is<DType>()) return tagged("dtype", shortName(arg.toDType()));
  if (arg.is<Device>()) return tagged("device", arg.toDevice().str());
  if (arg.is<MemoryFormat>()) return tagged("memory_format", kMemoryFormatNames[arg.toMemoryFormat()]);
  if (arg.is<Layout>()) return tagged("layout", kLayoutNames[arg.toLayout()]);
  if (arg.is<Arg::List>()) return jsonArray(writeEach(arg.toList(), writeArg));
  bug("a graph's argument holds a tensor");
}

std::string writeAnnotation(const Annotation& annotation) {
  JsonMembers members = {{"kind", jsonString(kAnnotationKindNames[annotation.kind])}};
  if (annotation.kind == Annotation::Kind::Tensor) {
    const TensorMeta& meta = annotation.tensor;
    addString(members, "dtype", shortName(meta.dtype));
    members.emplace_back("sizes", jsonArray(writeEach(meta.sizes, writeSym)));
    if (annotation.stridesKnown)
      members.emplace_back("strides", jsonArray(writeEach(meta.strides, writeSym)));
    if (meta.offset != 0) members.emplace_back("offset", writeSym(meta.offset));
    addString(members, "device", meta.device.str());
    addString(members, "subclass", meta.subclass);
    addString(members, "detail", annotation.detail);
  } else if (annotation.kind == Annotation::Kind::Int || annotation.kind == Annotation::Kind::Bool) {
    members.emplace_back("value", writeSym(annotation.scalar));
  } else if (annotation.kind == Annotation::Kind::List) {
    members.emplace_back("items", jsonArray(writeEach(annotation.items, writeAnnotation)));
  }
  return jsonObject(members);
}

std::string writeSource(const SourceInfo& source) {
  JsonMembers members;
  addString(members, "file", source.file);
  if (source.line != 0) members.emplace_back("line", std::to_string(source.line));
  addString(members, "function", source.function);
  addString(members, "code", source.code);
  addString(members, "module", source.module);
  return jsonObject(members);
}

std::string writeNode(const std::unique_ptr<Node>& node) {
  JsonMembers members = {{"op", jsonString(kNodeKindNames[node->kind])}, {"name", jsonString(node->name)}};
  addString(members, "target", node->target);
  if (!node->args.empty()) members.emplace_back("args", writeArg(node->args));
  const auto writeKeyword = [](const Keyword& keyword) {
    return jsonArray({jsonString(keyword.name), writeArg(keyword.value)});
  };
  if (!node->keywords.empty())
    members.emplace_back("kwargs", jsonArray(writeEach(node->keywords, writeKeyword)));
  if (node->annotation.kind != Annotation::Kind::Unknown)
    members.emplace_back("yields", writeAnnotation(node->annotation));
  if (node->source != SourceInfo()) members.emplace_back("source", writeSource(node->source));
  return jsonObject(members);
}

std::vector<std::string> writeAttributes(const Graph& graph) {
  const std::map<std::string, std::string> tied = tiedAttributes(graph);
  std::vector<std::string> items;
  for (const auto& [name, attribute] : graph.attributes) {
    JsonMembers members = {{"name", jsonString(name)},
                           {"kind", jsonString(kAttributeKindNames[attribute.kind])},
                           {"tensor", writeAnnotation(Annotation::of(attribute.tensor.meta()))}};
    if (tied.contains(name)) members.emplace_back("tied_to", jsonString(tied.at(name)));
    items.push_back(jsonObject(members));
  }
  return items;
}

std::string writeGraph(const Graph& graph, JsonMembers members) {
  addBlock(
      members, "guards", writeEach(graph.guards, [](const Guard& guard) {
        return jsonObject({{"condition", writeSym(guard.condition)}, {"message", jsonString(guard.message)}});
      }));
  addString(members, "input_tree", graph.convention.inputTree);
  addString(members, "output_tree", graph.convention.outputTree);
  addBlock(members, "attributes", writeAttributes(graph));
  addBlock(members, "nodes", writeEach(graph.nodes(), writeNode));
  addBlock(members, "outputs", writeEach(graph.outputs, [](const OutputSpec& spec) {
             return jsonObject(
                 {{"kind", jsonString(kOutputKindNames[spec.kind])}, {"name", jsonString(spec.name)}});
           }));
  std::vector<std::string> subgraphs;
  for (const auto& [name, subgraph] : graph.subgraphs)
    subgraphs.push_back(writeGraph(*subgraph, {{"name", jsonString(name)}}));
  addBlock(members, "subgraphs", subgraphs);
  return jsonObjectBlock(members);
}

}  // namespace

std::string printJson(const Graph& graph, std::string_view weightsFile) {
  JsonMembers members = {{"format", jsonString(kGraphJsonFormat)},
                         {"version", std::to_string(kGraphFormatVersion)}};
  addString(members, "weights", weightsFile);
  std::vector<std::string> symbols;
  for (const auto& [name, range] : sizeSymbols(graph)) {
    JsonMembers symbol = {{"name", jsonString(name)}};
    if (range.min != -kUnbounded) symbol.emplace_back("min", std::to_string(range.min));
    if (range.max != kUnbounded) symbol.emplace_back("max", std::to_string(range.max));
    symbols.push_back(jsonObject(symbol));
  }
  addBlock(members, "sizes", symbols);
  return writeGraph(graph, std::move(members)) + "\n";
}

}  // namespace ingot
