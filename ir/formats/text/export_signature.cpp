#include "ir/formats/text/export_signature.h"

#include <algorithm>
#include <charconv>

#include "ir/formats/text/python_syntax.h"
#include "ir/formats/text/sym_syntax.h"
#include "ir/support/error.h"

namespace ingot {
namespace {

constexpr size_t kAbsent = std::string_view::npos;

struct Spec {
  std::string_view name;
  std::string_view kind;
  std::string_view target;
};

/// Empty if `mark` is absent.
std::string_view after(std::string_view text, std::string_view mark) {
  const size_t start = text.find(mark);
  return start == kAbsent ? std::string_view() : text.substr(start + mark.size());
}

std::string_view before(std::string_view text, std::string_view mark) {
  return text.substr(0, text.find(mark));
}

std::string_view unindented(std::string_view text) {
  return text.substr(std::min(text.find_first_not_of(" \t"), text.size()));
}

std::vector<std::string_view> split(std::string_view text, std::string_view separator) {
  std::vector<std::string_view> parts;
  for (; !text.empty(); text = after(text, separator)) parts.push_back(unindented(before(text, separator)));
  return parts;
}

std::string_view quotedAfter(std::string_view text, std::string_view key) {
  return before(after(text, fmt::format("{}='", key)), "'");
}

/// Lines such as `add: BUFFER_MUTATION target='total'`.
std::vector<Spec> listedSpecs(std::string_view lines) {
  std::vector<Spec> specs;
  for (const std::string_view line : split(lines, "\n")) {
    if (line.find(": ") != kAbsent)
      specs.push_back({before(line, ":"), before(after(line, ": "), " "), quotedAfter(line, "target")});
  }
  return specs;
}

/// Older versions print `OutputSpec(kind=<OutputKind.BUFFER_MUTATION: 3>, arg=..., target='total')`.
std::vector<Spec> constructedSpecs(std::string_view list, std::string_view start) {
  std::vector<Spec> specs;
  for (const std::string_view item : split(after(list, start), start))
    specs.push_back(
        {quotedAfter(item, "name"), before(after(item, "Kind."), ":"), quotedAfter(item, "target")});
  return specs;
}

std::string inputWrittenBy(const Spec& output, const std::vector<Spec>& inputs) {
  if (!output.kind.ends_with("_MUTATION")) return {};
  if (output.kind == "USER_INPUT_MUTATION" && !output.target.empty()) return std::string(output.target);
  const auto input = std::ranges::find(inputs, output.target, &Spec::target);
  if (output.target.empty() || input == inputs.end())
    fail("the graph signature writes to '{}', which is not among its inputs", output.target);
  return std::string(input->name);
}

/// `{s0: VR[2, 64], s0 + 1: VR[3, 65], u0: VR[0, int_oo]}`. The graph itself asserts the ranges of `u0`.
std::map<std::string, Range> readRanges(std::string_view text) {
  std::map<std::string, Range> ranges;
  for (const std::string_view item : split(before(after(text, "{"), "}"), "],")) {
    const std::string name(before(item, ": VR["));
    if (!python::isIdentifier(name) || isDataDependentSymbol(name)) continue;
    const std::string_view low = after(item, "[");
    const std::string_view high = after(low, ", ");
    Range range{.min = 1};
    std::from_chars(low.begin(), low.end(), range.min);
    std::from_chars(high.begin(), high.end(), range.max);
    // PyTorch does not enforce a lower bound of 2.
    if (range.min == 2) range.min = 1;
    ranges.emplace(name, range);
  }
  return ranges;
}

/// From the line that starts with the heading. A comment may quote it too.
std::string_view signatureOf(std::string_view text) {
  while (!text.empty() && !unindented(text).starts_with(kSignatureHeading)) text = after(text, "\n");
  return text;
}

}  // namespace

ExportSignature readExportSignature(std::string_view text) {
  const std::string_view all = signatureOf(text);
  const std::string_view specs = before(all, kRangesHeading);
  const bool isListed = specs.find("output_specs=") == kAbsent;
  const std::vector<Spec> inputs = isListed ? listedSpecs(before(after(specs, "# inputs"), "# outputs"))
                                            : constructedSpecs(before(specs, "output_specs="), "InputSpec(");
  ExportSignature signature{.ranges = readRanges(after(all, kRangesHeading))};
  for (const Spec& output :
       isListed ? listedSpecs(after(specs, "# outputs")) : constructedSpecs(specs, "OutputSpec("))
    signature.writtenInputs.push_back(inputWrittenBy(output, inputs));
  return signature;
}

}  // namespace ingot
