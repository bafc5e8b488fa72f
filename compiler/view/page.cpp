#include "compiler/view/page.h"

#include <fmt/format.h>

#include "compiler/view/notes.h"
#include "compiler/view/outline.h"
#include "ir/formats/json/json.h"
#include "ir/formats/spelling.h"
#include "ir/formats/text/annotation_syntax.h"
#include "ir/formats/text/call_syntax.h"
#include "ir/loop/program.h"
#include "ir/replay/cost.h"
#include "page_template.h"

namespace ingot {
namespace {

template <typename Items, typename Spell>
std::string listOf(const Items& items, const Spell& spell) {
  std::vector<std::string> spelled;
  for (const auto& item : items) spelled.push_back(spell(item));
  return jsonArray(spelled);
}

std::string jsonOf(Point point) { return fmt::format("[{:.0f},{:.0f}]", point.x, point.y); }

JsonMembers membersOf(const Node& node, const Outline& outline) {
  std::vector<std::string> inputs;
  node.forEachInput([&](const Node* input) { inputs.push_back(std::to_string(outline.itemOf.at(input))); });
  const std::string value = node.kind == Node::Kind::Output        ? printArg(node.args)
                            : node.kind == Node::Kind::Placeholder ? ""
                                                                   : printValue(node);
  return {{"kind", jsonString(kNodeKindNames[node.kind])},
          {"value", jsonString(value)},
          {"type", jsonString(printAnnotation(node.annotation, true))},
          {"inputs", jsonArray(inputs)},
          {"module", jsonString(node.source.module)},
          {"file", jsonString(node.source.file)},
          {"line", std::to_string(node.source.line)},
          {"code", jsonString(node.source.code)},
          {"flops", std::to_string(loop::estimate(costOf(node).flops))},
          {"cost", jsonString(describeCost(node))},
          {"aliasing", jsonString(describeAliasing(node))}};
}

JsonMembers membersOf(const Outline::Item& group, const Drawing& drawing) {
  return {{"shown", listOf(group.shown, [](size_t item) { return std::to_string(item); })},
          {"size", jsonOf(drawing.size)},
          {"boxes",
           listOf(drawing.boxes,
                  [](const Drawing::Box& box) { return jsonArray({jsonOf(box.center), jsonOf(box.size)}); })},
          {"arrows",
           listOf(drawing.arrows, [](const Drawing::Arrow& arrow) { return listOf(arrow.curve, jsonOf); })}};
}

std::string jsonOfSteps(const PageContents& contents, const Outline& outline) {
  std::vector<std::string> steps;
  for (const KernelListing::Step& step : contents.kernels.steps) {
    steps.push_back(jsonObject(
        {{"label", jsonString(step.label)},
         {"kernel", jsonString(step.kernel)},
         {"loops", jsonString(step.loops)},
         {"nodes",
          listOf(step.nodes, [&](const Node* node) { return std::to_string(outline.itemOf.at(node)); })},
         {"ms", jsonFloat(contents.milliseconds.empty() ? 0 : contents.milliseconds[steps.size()])}}));
  }
  return jsonArray(steps);
}

std::string jsonOfChanges(const PageContents& contents, const Outline& outline) {
  if (contents.changes == nullptr) return "null";
  return listOf(*contents.changes, [&](const Change& change) {
    const Node* named = change.after != nullptr ? change.after : change.before;
    return jsonObject(
        {{"kind", jsonString(change.kind())},
         {"title", jsonString(named != nullptr ? named->name : "the graph")},
         {"aspects",
          listOf(change.details, [](const Change::Detail& detail) { return jsonString(detail.aspect); })},
         {"node",
          outline.itemOf.contains(change.after) ? std::to_string(outline.itemOf.at(change.after)) : "null"},
         {"text", jsonString(printChange(change))}});
  });
}

}  // namespace

Page printPage(const Graph& graph, const PageContents& contents) {
  Outline outline(graph, contents.title);
  std::vector<Drawing> drawings = outline.drawings();
  Page page{.isLaidOut = layOut(drawings)};

  std::vector<std::string> items;
  for (const Outline::Item& item : outline.items) {
    JsonMembers members =
        item.node != nullptr ? membersOf(*item.node, outline) : membersOf(item, drawings[items.size()]);
    members.insert(members.end(), {{"title", jsonString(item.title)},
                                   {"subtitle", jsonString(item.subtitle)},
                                   {"parent", std::to_string(item.parent)}});
    items.push_back(jsonObject(members));
  }
  JsonMembers code;
  for (const auto& [kernel, text] : contents.kernels.code) code.emplace_back(kernel, jsonString(text));
  const std::string data = jsonObject({{"items", jsonArray(items)},
                                       {"steps", jsonOfSteps(contents, outline)},
                                       {"code", jsonObject(code)},
                                       {"changes", jsonOfChanges(contents, outline)},
                                       {"whyNoKernels", jsonString(contents.whyNoKernels)}});

  constexpr std::string_view kSlot = "GRAPH_DATA";
  const size_t slot = kPageTemplate.find(kSlot);
  page.html = kPageTemplate.substr(0, slot);
  // Without a `<`, no name can end the element that holds the data.
  for (const char c : data) page.html += c == '<' ? "\\u003c" : std::string_view(&c, 1);
  page.html += kPageTemplate.substr(slot + kSlot.size());
  return page;
}

}  // namespace ingot
