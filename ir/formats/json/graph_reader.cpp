#include <unordered_map>

#include "ir/formats/json/graph_json.h"
#include "ir/formats/json/json.h"
#include "ir/formats/spelling.h"
#include "ir/formats/text/sym_syntax.h"
#include "ir/support/error_context.h"

// Recursion is bounded by Json::kMaxDepth.
namespace ingot {
namespace {

template <typename T>
T known(const std::optional<T>& value, const Json& name) {
  if (!value) fail("{} is not a known \"{}\"", name.dump(), name.key());
  return *value;
}

template <typename Enum, size_t N>
Enum readEnum(const Spelling<Enum, N>& spelling, const Json& name) {
  return known(spelling.find(name.toString()), name);
}

DType readDType(const Json& name) { return known(dtypeFromShortName(name.toString()), name); }

SourceInfo readSource(const Json& source) {
  const std::optional<Json> line = source.find("line");
  return {.file = source.stringOr("file"),
          .line = line ? static_cast<int>(line->toInt()) : 0,
          .function = source.stringOr("function"),
          .code = source.stringOr("code"),
          .module = source.stringOr("module")};
}

std::string readTree(const Json& graph, std::string_view key) {
  std::string tree = graph.stringOr(key);
  if (!tree.empty()) withContext(key, [&] { Json::parse(tree); });
  return tree;
}

class GraphReader {
 public:
  GraphReader(SymbolTable& symbols, int depth) : symbols_(symbols), depth_(depth) {
    if (depth > kMaxSubgraphDepth) fail("subgraphs nest deeper than {} levels", kMaxSubgraphDepth);
  }

  Graph read(const Json& serialized) {
    for (const Json& guard : serialized.itemsOf("guards"))
      graph_.guards.push_back({sym(guard["condition"]), guard.stringOr("message")});
    graph_.convention = {readTree(serialized, "input_tree"), readTree(serialized, "output_tree")};
    for (const Json& attribute : serialized.itemsOf("attributes")) {
      declareAttribute(graph_, attribute["name"].toString(), readEnum(kAttributeKindNames, attribute["kind"]),
                       tensor(attribute["tensor"]).tensor, attribute.stringOr("tied_to"));
    }
    for (const Json& node : serialized["nodes"].items())
      withContext("node " + node["name"].toString(), [&] { addNode(node); });
    for (const Json& spec : serialized.itemsOf("outputs")) {
      graph_.outputs.push_back({readEnum(kOutputKindNames, spec["kind"]), spec["name"].toString()});
    }
    if (graph_.output().args.size() != graph_.outputs.size()) {
      fail("{} values are returned, but \"outputs\" names {}", graph_.output().args.size(),
           graph_.outputs.size());
    }
    for (const Json& subgraph : serialized.itemsOf("subgraphs")) addSubgraph(subgraph);
    return std::move(graph_);
  }

 private:
  void addSubgraph(const Json& serialized) {
    const std::string& name = serialized["name"].toString();
    Graph subgraph =
        withContext("subgraph " + name, [&] { return GraphReader(symbols_, depth_ + 1).read(serialized); });
    if (!graph_.subgraphs.emplace(name, std::make_shared<const Graph>(std::move(subgraph))).second)
      fail("the subgraph {} is defined twice", name);
  }

  void addNode(const Json& serialized) {
    const std::string& name = serialized["name"].toString();
    Node node{.kind = readEnum(kNodeKindNames, serialized["op"]),
              .name = name,
              .target = serialized.stringOr("target")};
    if (!graph_.nodes().empty()) {
      const Node::Kind previous = graph_.nodes().back()->kind;
      if (previous == Node::Kind::Output) fail("nothing may follow the output node");
      if (node.kind == Node::Kind::Placeholder && previous != node.kind) fail("placeholders must come first");
    }
    for (const Json& item : serialized.itemsOf("args")) node.args.push_back(arg(item));
    for (const Json& item : serialized.itemsOf("kwargs")) {
      const std::vector<Json> pair = item.items();
      if (pair.size() != 2 || !python::isIdentifier(pair[0].toString()))
        fail("each of \"kwargs\" must be a name and a value");
      node.keywords.push_back({pair[0].toString(), arg(pair[1])});
    }
    if (const std::optional<Json> yields = serialized.find("yields")) node.annotation = annotation(*yields);
    if (const std::optional<Json> source = serialized.find("source")) node.source = readSource(*source);
    if (!scope_.emplace(name, graph_.append(std::move(node))).second) fail("the name is used twice");
  }

  Sym sym(const Json& value) {
    if (!value.isString()) return value.toInt();
    return withContext(fmt::format("the size {:.100}", value.dump()),
                       [&] { return symbols_.exact(python::parseExpression(value.toString())); });
  }

  Shape shape(const Json& list) {
    Shape values;
    for (const Json& item : list.items()) values.push_back(sym(item));
    return values;
  }

  Arg arg(const Json& value) {
    if (value.isNull()) return {};
    if (value.isBool()) return value.toBool();
    if (value.isInt()) return value.toInt();
    if (value.isNumber()) return value.toDouble();
    if (value.isString()) return value.toString();
    if (value.isObject()) return tagged(value.onlyMember());
    Args items;
    for (const Json& item : value.items()) items.push_back(arg(item));
    return items;
  }

  Arg tagged(const Json& value) {
    const std::string_view tag = value.key();
    if (tag == "sym") return sym(value);
    if (tag == "float") return value.toDouble();
    if (tag == "dtype") return readDType(value);
    if (tag == "device") return parseDevice(value.toString());
    if (tag == "memory_format") return readEnum(kMemoryFormatNames, value);
    if (tag == "layout") return readEnum(kLayoutNames, value);
    if (tag != "node") fail("\"{}\" is not a kind of argument", tag);
    const auto found = scope_.find(value.toString());
    if (found == scope_.end()) fail("{} is used before it is defined", value.toString());
    return found->second;
  }

  Annotation tensor(const Json& serialized) {
    Annotation result =
        Annotation::of(TensorMeta::contiguous(readDType(serialized["dtype"]), shape(serialized["sizes"]),
                                              parseDevice(serialized.stringOr("device", "cpu"))));
    TensorMeta& meta = result.tensor;
    for (const Sym& size : meta.sizes) {
      if (size.isConstant() && size.value() < 0) fail("a size is negative");
    }
    const std::optional<Json> strides = serialized.find("strides");
    result.stridesKnown = strides.has_value();
    if (strides) meta.strides = shape(*strides);
    if (meta.strides.size() != meta.sizes.size())
      fail("there are {} sizes but {} strides", meta.sizes.size(), meta.strides.size());
    if (const std::optional<Json> offset = serialized.find("offset")) meta.offset = sym(*offset);
    meta.subclass = serialized.stringOr("subclass");
    if (!meta.subclass.empty() && !python::isDottedName(meta.subclass))
      fail("'{}' is not the name of a class", meta.subclass);
    result.detail = serialized.stringOr("detail");
    return result;
  }

  Annotation annotation(const Json& serialized) {
    Annotation result{.kind = readEnum(kAnnotationKindNames, serialized["kind"])};
    if (result.kind == Annotation::Kind::Tensor) return tensor(serialized);
    if (result.kind == Annotation::Kind::Int || result.kind == Annotation::Kind::Bool)
      result.scalar = sym(serialized["value"]);
    if (result.kind == Annotation::Kind::List) {
      for (const Json& item : serialized["items"].items()) result.items.push_back(annotation(item));
    }
    return result;
  }

  SymbolTable& symbols_;
  int depth_;
  Graph graph_;
  std::unordered_map<std::string, Node*> scope_;
};

}  // namespace

StoredGraph parseJson(std::string_view text) {
  const Json document = Json::parse(text);
  const std::optional<Json> format = document.find("format");
  if (!format || !format->isString() || format->toString() != kGraphJsonFormat) {
    fail(R"(this JSON is not an Ingot graph: it lacks "format": "{}")", kGraphJsonFormat);
  }
  checkGraphFormatVersion(document["version"].toInt());
  SymbolTable symbols;
  for (const Json& symbol : document.itemsOf("sizes")) {
    Range range;
    if (const std::optional<Json> bound = symbol.find("min")) range.min = bound->toInt();
    if (const std::optional<Json> bound = symbol.find("max")) range.max = bound->toInt();
    symbols.declare(symbol["name"].toString(), range);
  }
  return {.graph = GraphReader(symbols, 0).read(document), .weightsFile = document.stringOr("weights")};
}

}  // namespace ingot
