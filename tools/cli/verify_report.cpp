#include "tools/cli/verify_report.h"

#include <fmt/ranges.h>

#include <cmath>

#include "ir/formats/text/printer.h"

namespace ingot::cli {
namespace {

std::string describe(const Place& place) {
  std::string text = fmt::format("  node  {} ({})\n", place.node, place.what);
  if (!place.source.str().empty()) text += fmt::format("  from  {}\n", place.source.str());
  return place.source.code.empty() ? text : text + fmt::format("        {}\n", place.source.code);
}

JsonMembers membersOf(const Place& place) {
  return {{"node", jsonString(place.node)},
          {"target", jsonString(place.what)},
          {"file", jsonString(place.source.file)},
          {"line", std::to_string(place.source.line)},
          {"module", jsonString(place.source.module)}};
}

std::string describe(const debug::Divergence& found, const std::string& file) {
  if (found.node.name.empty())
    return fmt::format("\n{}, but no part of the graph fails by itself.\n",
                       found.pass.empty() ? "The passes agree with the interpreter"
                                          : "The pass " + found.pass + " diverges first");
  std::string text = found.pass.empty() ? fmt::format("\nThe kernel {} of the step {} diverges first.\n",
                                                      found.kernel, found.step)
                                        : fmt::format("\nThe pass {} diverges first.\n", found.pass);
  if (found.pass.empty() && found.kernel.empty())
    text = "\nA call that left no kernel of its own diverges first.\n";
  text += describe(Place::of(found.node));
  if (!found.otherKernels.empty())
    text += fmt::format("Part of this call runs in {}, so the fault may be there.\n",
                        fmt::join(found.otherKernels, ", "));
  text += fmt::format("\nThis graph of {} call{} still fails:\n\n{}\n", found.calls,
                      found.calls == 1 ? "" : "s", printText(found.reproducer));
  return text + (file.empty()
                     ? "--reproducer OUT saves it with its inputs and weights.\n"
                     : fmt::format("To run it: ingot verify {0} --inputs {0}.inputs.safetensors\n", file));
}

std::string describe(const std::vector<debug::ModuleError>& modules) {
  Table rows = {{}, {"error", "SQNR", "module", "from"}};
  for (const debug::ModuleError& entry : modules) {
    SourceInfo source = entry.source;
    source.module.clear();
    rows.push_back({fmt::format("{:.2g}", entry.error),
                    entry.error > 0 ? fmt::format("{:.1f} dB", -20 * std::log10(entry.error)) : "exact",
                    entry.quantizedFor
                        ? fmt::format("{}, quantized for {}", entry.module, *entry.quantizedFor)
                        : entry.module,
                    source.str()});
  }
  return formatTable(rows);
}

std::string jsonOf(const std::vector<debug::Comparison>& comparisons) {
  std::vector<std::string> items;
  for (const debug::Comparison& item : comparisons) {
    items.push_back(jsonObject({{"name", jsonString(item.name)},
                                {"ok", jsonBool(item.passes())},
                                {"error", jsonFloat(item.error)},
                                {"tolerance", jsonFloat(item.tolerance)}}));
  }
  return jsonArrayBlock(items);
}

}  // namespace

Place Place::of(const Node& node) {
  const std::string kind = node.kind == Node::Kind::Placeholder ? "the input "
                           : node.kind == Node::Kind::GetAttr   ? "the weight "
                                                                : "";
  return {node.name, kind + node.target, node.source};
}

std::string VerifyReport::asText() const {
  Table rows = {{"graph", "ok",
                 fmt::format("{} calls agree with their annotations; {} could not be checked",
                             graph.checkedCalls, graph.skippedCalls)}};
  for (const std::string& difference : graph.strideDifferences)
    rows.push_back({"strides", "note", difference});
  for (const auto& [comparisons, prefix] : {std::pair(&outputs, ""), std::pair(&saved, "saved ")}) {
    for (const debug::Comparison& item : *comparisons) {
      rows.push_back({prefix + item.name, item.passes() ? "ok" : "DIFFERS",
                      std::isinf(item.error) ? "in dtype, sizes, infinities or NaNs"
                                             : fmt::format("error {:.2g} of the largest value (limit {:.2g})",
                                                           item.error, item.tolerance)});
    }
  }
  std::string text = formatTable(rows);
  if (firstNan)
    text += fmt::format("\nThe first NaN is here, in {} of the elements.\n{}", firstNan->second,
                        describe(firstNan->first));
  if (closeCall)
    text +=
        "\nRounding alone decides this call, so the interpreter took its operands from the compiled code.\n" +
        describe(*closeCall);
  if (firstDifference)
    text += "\nThis is the first node that differs from its saved value.\n" + describe(*firstDifference);
  if (divergence) text += describe(*divergence, reproducerFile);
  return modules.empty() ? text : text + describe(modules);
}

JsonMembers VerifyReport::asJson() const {
  std::vector<std::string> strides;
  for (const std::string& difference : graph.strideDifferences) strides.push_back(jsonString(difference));
  JsonMembers report = {{"ok", jsonBool(debug::allPass(outputs) && debug::allPass(saved))},
                        {"checked_calls", std::to_string(graph.checkedCalls)},
                        {"skipped_calls", std::to_string(graph.skippedCalls)},
                        {"stride_differences", jsonArrayBlock(strides)},
                        {"outputs", jsonOf(outputs)}};
  const auto addPlace = [&](const std::string& key, const Place& place, const JsonMembers& more) {
    JsonMembers members = membersOf(place);
    members.insert(members.end(), more.begin(), more.end());
    report.emplace_back(key, jsonObjectBlock(members));
  };
  if (!saved.empty()) report.emplace_back("saved", jsonOf(saved));
  if (firstDifference) addPlace("first_difference", *firstDifference, {});
  if (closeCall) addPlace("close_call", *closeCall, {});
  if (firstNan) addPlace("first_nan", firstNan->first, {{"count", std::to_string(firstNan->second)}});
  if (divergence) {
    addPlace("divergence", Place::of(divergence->node),
             {{"pass", jsonString(divergence->pass)},
              {"kernel", jsonString(divergence->kernel)},
              {"other_kernels", jsonStrings(divergence->otherKernels)},
              {"step", jsonString(divergence->step)},
              {"calls", std::to_string(divergence->calls)},
              {"reproducer", jsonString(printText(divergence->reproducer))}});
  }
  std::vector<std::string> ranked;
  for (const debug::ModuleError& entry : modules) {
    ranked.push_back(
        jsonObject({{"module", jsonString(entry.module)},
                    {"node", jsonString(entry.node)},
                    {"error", jsonFloat(entry.error)},
                    {"quantized_for", entry.quantizedFor ? jsonString(*entry.quantizedFor) : "null"},
                    {"source", jsonString(entry.source.str())}}));
  }
  if (!ranked.empty()) report.emplace_back("modules", jsonArrayBlock(ranked));
  return report;
}

}  // namespace ingot::cli
