#include <algorithm>
#include <deque>

#include "compiler/rules/user_rule.h"
#include "ir/dispatch/functions.h"
#include "ir/formats/text/call_syntax.h"
#include "ir/graph/symbols.h"
#include "passes/aten/calls.h"
#include "passes/aten/passes.h"
#include "passes/optimize/passes.h"

namespace ingot {
namespace {

/// Beyond this, the interpreter is too slow to check a rule again on a model's own sizes.
constexpr int64_t kMostElementsChecked = 1 << 20;

/// The rule's pattern as the matcher takes it. Sums and products match in either order, and each formula of
/// sizes becomes a variable that is annotated with it.
Graph searchPatternOf(const Graph& pattern) {
  GraphCopier copier(pattern);
  Graph& result = copier.result;
  for (const auto& node : pattern.nodes()) {
    Node copy = *node;
    const auto generalize = [&](const Arg& leaf) -> Arg {
      if (!leaf.is<Sym>() || leaf.toSym().isConstant()) return leaf;
      return result.append({.kind = Node::Kind::Placeholder, .annotation = Annotation::of(leaf)});
    };
    for (Arg& arg : copy.args) arg = arg.mapLeaves(generalize);
    for (Keyword& keyword : copy.keywords) keyword.value = keyword.value.mapLeaves(generalize);
    Node* written = copier.copy(*node, std::move(copy));
    if (!aten::commutes(*node) || argument(*written, "self") == argument(*written, "other")) continue;
    Node* swapped = result.append(
        {.target = node->target, .args = {argument(*written, "other"), argument(*written, "self")}});
    copier.copy(*node, {.target = std::string(kEither), .args = {written, swapped}});
  }
  return std::move(result);
}

/// Whether the values have the dtypes and sizes that the variables are annotated with.
bool hasAnnotatedTypes(const Match& match) {
  std::vector<std::pair<Sym, Sym>> sizes;
  for (const auto& [part, value] : match.bindings) {
    const Annotation& wanted = part->annotation;
    if (part->kind != Node::Kind::Placeholder) continue;
    if (value.is<Node*>() ? metaOf(value) == nullptr
                          : value.is<Args>() && !std::ranges::all_of(value.toList(), &Arg::is<Sym>))
      return false;
    if (wanted.kind == Annotation::Kind::Int && !value.is<Sym>()) return false;
    if (wanted.kind == Annotation::Kind::Int) sizes.emplace_back(wanted.scalar, value.toSym());
    if (wanted.kind != Annotation::Kind::Tensor) continue;
    const TensorMeta* given = metaOf(value);
    if (given == nullptr || given->dtype != wanted.tensor.dtype || given->rank() != wanted.tensor.rank())
      return false;
    for (int64_t dim = 0; dim < given->rank(); ++dim)
      sizes.emplace_back(wanted.tensor.sizes[dim], given->sizes[dim]);
  }
  std::map<std::string, Sym> bound;
  for (const auto& [wanted, given] : sizes) {
    if (const Atom* symbol = asSymbol(wanted)) bound.try_emplace(symbol->name, given);
  }
  const LeafMap valueOf = [&](const Atom& leaf) {
    return bound.contains(leaf.name) ? std::optional(bound.at(leaf.name)) : std::nullopt;
  };
  return std::ranges::all_of(
      sizes, [&](const auto& pair) { return substitute(pair.first, valueOf) == pair.second; });
}

/// Whether the caller, or a later write, could tell a view from a copy in the place of the match.
bool showsItsMemory(const Matcher& matcher, const Match& match, const NodeSet& escaping) {
  return escaping.contains(aten::rootOf(match.root())) ||
         !std::ranges::all_of(match.calls(),
                              [&](const Node* call) { return matcher.effects.isSettled(*call); });
}

/// Replacing must not leave the pattern's calls alive, or visibly turn a view into a copy.
bool isReplaceable(const Matcher& matcher, const Match& match, bool showsMemory) {
  const std::vector<const Node*> calls = match.calls();
  const auto isInside = [&](const Node* user) {
    return std::ranges::count(calls, user) > 0 ||
           (user->target == kGetItem && matcher.users.of(*user).empty());
  };
  return (!showsMemory || isInside(aten::rootOf(match.root()))) &&
         std::ranges::all_of(calls, [&](const Node* call) {
           return call == &match.root() || std::ranges::all_of(matcher.users.of(*call), isInside);
         });
}

class Application {
 public:
  Application(const UserRule& rule, const NodeSet& escaping)
      : pattern(searchPatternOf(rule.pattern)), rule_(rule), escaping_(escaping) {}

  Replacement propose(const Matcher& matcher, const Match& match) {
    const bool showsMemory = showsItsMemory(matcher, match, escaping_);
    if (!hasAnnotatedTypes(match) || !isReplaceable(matcher, match, showsMemory)) return nullptr;
    Args values;
    for (const Node* input : rule_.pattern.placeholders()) values.push_back(match[input->target]);
    check(values);
    ++count;
    return [this, values, showsMemory](const Builder& traced) {
      const Args inputs = traced.resolve(values).toList();
      const Tensor result = runRule(rule_, rule_.replacement, inputs);
      bool isView = false;
      forEachTensor(inputs,
                    [&](const Tensor& input) { isView = isView || input.storage() == result.storage(); });
      return isView && showsMemory ? clone(result) : result;
    };
  }

  const Graph pattern;
  size_t count = 0;

 private:
  void check(const Args& values) {
    Args types;
    std::string key;
    bool isLarge = false;
    for (const Arg& value : values) {
      const TensorMeta* meta = metaOf(value);
      types.push_back(meta != nullptr ? Arg(Tensor::withoutData(*meta)) : value);
      key += (meta != nullptr ? meta->str() : printArg(value)) + ";";
      isLarge = isLarge || (meta != nullptr && provenLess(kMostElementsChecked, meta->numel()));
    }
    const bool wasChecked = std::ranges::all_of(rule_.pattern.placeholders(), [](const Node* input) {
      return input->annotation.kind == Annotation::Kind::Tensor;
    });
    if (!(isLarge && wasChecked) && checked_.insert(key).second) checkRule(rule_, types);
  }

  const UserRule& rule_;
  const NodeSet& escaping_;
  std::set<std::string> checked_;
};

}  // namespace

Graph applyUserRules(const Graph& given, const std::vector<UserRule>& rules, std::vector<size_t>& counts) {
  // A variable stands for one node, and a pattern has no writes.
  const Graph pure = aten::removePrivateWrites(rewrite(given, nullptr));
  const Graph graph = mergeCommonCallsExcept(pure, aten::escapingRoots(pure));
  const NodeSet escaping = aten::escapingRoots(graph);
  std::deque<Application> applications;
  std::vector<Rule> all;
  for (const UserRule& rule : rules) {
    Application& application = applications.emplace_back(rule, escaping);
    all.push_back({application.pattern, std::bind_front(&Application::propose, &application)});
  }
  Graph result = aten::replaceCalls(graph, all);
  counts.resize(rules.size());
  for (size_t i = 0; i < rules.size(); ++i) counts[i] += applications[i].count;
  if (std::ranges::all_of(applications, [](const Application& each) { return each.count == 0; }))
    return given.clone();
  result.unusedAttributes = given.unusedAttributes;
  return result;
}

}  // namespace ingot
