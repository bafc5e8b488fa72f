#include "passes/analysis/required_layouts.h"

#include <algorithm>
#include <array>
#include <deque>
#include <map>
#include <set>
#include <unordered_map>

#include "ir/formats/json/json.h"
#include "ir/primitives/shape_rules.h"
#include "ir/replay/expansion.h"
#include "ir/replay/replay.h"
#include "ir/support/error.h"
#include "passes/analysis/arguments.h"
#include "passes/analysis/effects.h"

namespace ingot {
namespace {

using Inputs = std::set<const Node*>;

constexpr size_t kAfterTheCall = std::numeric_limits<size_t>::max();

bool isAmong(const Node& node, std::initializer_list<std::string_view> families) {
  return std::ranges::count(families, familyOf(node)) > 0;
}

bool isGiven(const Node& node, std::string_view name) {
  const Arg* found = findArgument(node, name);
  return found != nullptr && !found->isNone();
}

const Node* firstOperand(const Node& node) {
  const Node* first = nullptr;
  node.forEachInput([&](const Node* input) { first = first == nullptr ? input : first; });
  return first;
}

bool readsStrides(const Node& node) {
  return familyOf(node).starts_with("as_strided") || isAmong(node, {"sym_stride", "sym_storage_offset"}) ||
         (familyOf(node) == "_assert_tensor_metadata" && isGiven(node, "stride"));
}

bool readsOffset(const Node& node) {
  return familyOf(node) == "sym_storage_offset" || isGiven(node, "storage_offset");
}

bool mergesDimensions(const Shape& from, const Shape& to) {
  std::vector<Sym> boundaries = {1};
  for (const Sym& size : to) boundaries.push_back(boundaries.back() * size);
  Sym outer = 1;
  return std::ranges::any_of(
      from, [&](const Sym& size) { return std::ranges::count(boundaries, outer *= size) == 0; });
}

bool reshapes(const Node& node) { return isAmong(node, {"reshape", "reshape_as", "flatten"}); }
bool mayCopy(const Node& node) { return reshapes(node) || isAmong(node, {"contiguous", "ravel", "to"}); }

/// Whether strides decide if the call copies its first operand or gives a view of it.
bool isUncertainCopy(const Node& node) {
  if (!mayCopy(node)) return false;
  const Node* source = firstOperand(node);
  if (source == nullptr || source->annotation.kind != Annotation::Kind::Tensor ||
      node.annotation.kind != Annotation::Kind::Tensor)
    return false;
  if (reshapes(node)) return mergesDimensions(source->meta().sizes, node.meta().sizes);
  return familyOf(node) != "to" || (choosesFormat(node) && source->meta().dtype == node.meta().dtype);
}

int64_t countExtents(const Node& node) {
  return std::ranges::count_if(node.annotation.tensor.sizes, [](const Sym& size) { return size != 1; });
}

/// Whether a new tensor's strides may follow those of the call's operands.
bool inheritsStrides(const Node& node) {
  return (node.annotation.kind != Annotation::Kind::Tensor || countExtents(node) > 1) &&
         !choosesFormat(node) && !familyOf(node).starts_with("new_") &&
         !isAmong(node, {"linear", "matmul", "mm", "bmm", "addmm", "baddbmm", "embedding", "layer_norm",
                         "softmax", "log_softmax", "ravel"});
}

/// Memory that some values certainly share.
struct Region {
  /// The region that this one is either a copy of or part of, and the inputs whose strides decide which.
  Region* parent = nullptr;
  Inputs deciders;
  const Node* origin = nullptr;
  size_t created = 0;
  size_t lastRead = 0;
  std::vector<size_t> writes;

  bool liesUnder(const Region& other) const {
    const Region* region = this;
    while (region != nullptr && region != &other) region = region->parent;
    return region != nullptr;
  }
  const Region& root() const {
    const Region* region = this;
    while (region->parent != nullptr) region = region->parent;
    return *region;
  }
};

class Analysis {
 public:
  explicit Analysis(const Graph& graph) {
    for (const auto& node : graph.nodes()) {
      ++time_;
      node->forEachInput([&](const Node* input) {
        Region& region = *values_.at(input).region;
        region.lastRead = std::max(region.lastRead, time_);
      });
      values_[node.get()] = node->kind == Node::Kind::CallFunction ? resultOf(*node) : sourceOf(*node);
      if (const Node* operand = firstOperand(*node); operand != nullptr && readsStrides(*node))
        noteRead(*node, values_.at(operand));
    }
    for (const Region& region : regions_) {
      if (region.parent != nullptr && showsWrite(region))
        strided.insert(region.deciders.begin(), region.deciders.end());
    }
  }

  Inputs strided;
  Inputs placed;

 private:
  struct Value {
    Region* region = nullptr;
    /// Those whose strides this value's may depend on.
    Inputs inputs;
  };

  Region* newRegion(const Node& origin) {
    return &regions_.emplace_back(Region{.origin = &origin, .created = time_});
  }

  Value sourceOf(const Node& node) {
    Value value{newRegion(node)};
    value.region->lastRead = kAfterTheCall;
    if (node.kind == Node::Kind::Placeholder && countExtents(node) > 0) value.inputs = {&node};
    return value;
  }

  Value resultOf(const Node& node) {
    if (node.target == kGetItem && firstOperand(node) != nullptr) return values_.at(firstOperand(node));
    if (isUncertainCopy(node) && !values_.at(firstOperand(node)).inputs.empty()) {
      const Value& source = values_.at(firstOperand(node));
      Value value{newRegion(node), choosesFormat(node) ? Inputs() : source.inputs};
      value.region->parent = source.region;
      value.region->deciders = source.inputs;
      return value;
    }
    if (const std::optional<Expansion> expansion = expand(node)) {
      for (const Node* written : expansion->written) values_.at(written).region->writes.push_back(time_);
      if (!expansion->aliased.empty()) return values_.at(expansion->aliased.front());
    }
    Value value{newRegion(node)};
    if (!inheritsStrides(node)) return value;
    node.forEachInput([&](const Node* input) {
      const Inputs& inputs = values_.at(input).inputs;
      value.inputs.insert(inputs.begin(), inputs.end());
    });
    return value;
  }

  void noteRead(const Node& reader, const Value& value) {
    strided.insert(value.inputs.begin(), value.inputs.end());
    if (readsOffset(reader)) placed.insert(value.region->root().origin);
  }

  /// Whether one side of the uncertain copy is written, and the other side is read after that.
  bool showsWrite(const Region& copy) const {
    std::array<size_t, 2> firstWrite = {kAfterTheCall, kAfterTheCall};
    std::array<size_t, 2> lastRead = {0, 0};
    const Region& root = copy.root();
    for (const Region& region : regions_) {
      if (&region.root() != &root) continue;
      const size_t side = region.liesUnder(copy) ? 1 : 0;
      lastRead.at(side) = std::max(lastRead.at(side), region.lastRead);
      const auto write = std::ranges::upper_bound(region.writes, copy.created);
      if (write != region.writes.end()) firstWrite.at(side) = std::min(firstWrite.at(side), *write);
    }
    return firstWrite[0] < lastRead[1] || firstWrite[1] < lastRead[0];
  }

  size_t time_ = 0;
  std::deque<Region> regions_;
  std::unordered_map<const Node*, Value> values_;
};

/// A quick test that spares most graphs the analysis.
bool mayDependOnStrides(const Graph& graph) {
  bool hasUncertainCopy = false;
  return std::ranges::any_of(graph.nodes(), [&](const auto& node) {
    hasUncertainCopy = hasUncertainCopy || isUncertainCopy(*node);
    return readsStrides(*node) || (hasUncertainCopy && isWriting(*node));
  });
}

bool hasWritesOrReadsStrides(const Graph& graph) {
  return std::ranges::any_of(graph.nodes(),
                             [](const auto& node) { return isWriting(*node) || readsStrides(*node); }) ||
         std::ranges::any_of(graph.subgraphs,
                             [](const auto& named) { return hasWritesOrReadsStrides(*named.second); });
}

bool branchReadsStrides(const Graph& graph) {
  return std::ranges::any_of(graph.subgraphs, [](const auto& named) {
    return std::ranges::any_of(named.second->nodes(), [](const auto& node) { return readsStrides(*node); }) ||
           branchReadsStrides(*named.second);
  });
}

void addLayouts(const Graph& graph, std::map<std::string, RequiredLayout>& layouts) {
  const bool affectsAll = branchReadsStrides(graph);
  if (!affectsAll && !mayDependOnStrides(graph)) return;
  const Analysis analysis(graph);
  for (const Node* input : graph.placeholders()) {
    const bool isPlaced = analysis.placed.contains(input);
    if (!analysis.strided.contains(input) && !isPlaced && !(affectsAll && countExtents(*input) > 0)) continue;
    RequiredLayout& layout = layouts.try_emplace(input->target, input->target, input->meta()).first->second;
    layout.includesOffset = layout.includesOffset || isPlaced;
  }
}

std::string asJson(const RequiredLayout& layout) {
  const TensorMeta& example = layout.example;
  const auto fixed = [&](const Sym& number) {
    if (number.isConstant()) return number.str();
    fail(
        "the model depends on where the elements of input '{}' lie, which varies in {}; use a contiguous "
        "example",
        layout.input, example.str());
  };
  const bool dense = isDense(example);
  std::vector<std::string> numbers;
  for (const Sym& number : dense ? Arg(strideOrder(example)).toShape() : example.strides)
    numbers.push_back(fixed(number));
  JsonMembers members = {{dense ? "order" : "strides", jsonArray(numbers)}};
  if (layout.includesOffset) members.emplace_back("offset", fixed(example.offset));
  return jsonObject(members);
}

}  // namespace

bool RequiredLayout::admits(const TensorMeta& given) const {
  // Another rank is refused for being that.
  if (given.rank() != example.rank() || given.numel() == 0) return true;
  return hasStrides(given,
                    isDense(example) ? stridesInOrder(given.sizes, strideOrder(example)) : example.strides) &&
         (!includesOffset || given.offset == example.offset);
}

std::vector<RequiredLayout> requiredLayouts(const Graph& graph) {
  if (!hasWritesOrReadsStrides(graph)) return {};
  std::map<std::string, RequiredLayout> byInput;
  // Tracing again inlines blocks and annotates every value, but turns the strides that it reads into numbers.
  addLayouts(graph, byInput);
  const auto isBare = [](const auto& node) {
    return node->annotation.kind == Annotation::Kind::Unknown && mayCopy(*node);
  };
  if (!graph.subgraphs.empty() || std::ranges::any_of(graph.nodes(), isBare))
    addLayouts(rewrite(graph, nullptr), byInput);
  std::vector<RequiredLayout> layouts;
  for (auto& [name, layout] : byInput) layouts.push_back(std::move(layout));
  return layouts;
}

std::string inputTreeWithLayouts(const Graph& graph) {
  JsonMembers layouts;
  for (const RequiredLayout& layout : requiredLayouts(graph))
    layouts.emplace_back(layout.input, asJson(layout));
  std::string tree = graph.convention.inputTree;
  if (layouts.empty()) return tree;
  if (tree.empty() || !Json::parse(tree).find("args")) {
    std::vector<std::string> names;
    for (const Node* input : graph.placeholders()) names.push_back(jsonString(input->target));
    tree = jsonObject({{"args", jsonArray(names)}});
  }
  // Parsing and printing would lose the order of the keys.
  return tree.insert(tree.rfind('}'), fmt::format(R"(, "layouts": {})", jsonObject(layouts)));
}

}  // namespace ingot
