#include "tools/cli/call_memory.h"

#include <fmt/ranges.h>

#include <charconv>
#include <set>

#include "ir/formats/text/sym_syntax.h"
#include "ir/support/error.h"
#include "tools/cli/command_line.h"

namespace ingot::cli {
namespace {

std::map<std::string, int64_t> readSizes(const std::vector<std::string>& assignments) {
  std::map<std::string, int64_t> sizes;
  for (const std::string& text : assignments) {
    const size_t sign = std::min(text.find('='), text.size());
    const char* end = text.data() + text.size();
    int64_t& size = sizes[text.substr(0, sign)];
    const auto [stop, error] = std::from_chars(std::min(text.data() + sign + 1, end), end, size);
    if (sign == 0 || error != std::errc() || stop != end || size < 0)
      throw UsageError(fmt::format("--sizes takes NAME=SIZE, such as batch=8, but got '{}'", text));
  }
  return sizes;
}

}  // namespace

std::string addCallMemory(Table& rows, std::span<const std::byte> bytes,
                          const artifact::Description& artifact,
                          const std::vector<std::string>& assignments) {
  const std::map<std::string, int64_t> given = readSizes(assignments);
  std::set<std::string> names;
  std::vector<std::string> items;
  for (size_t index = 0; index < artifact.entries.size(); ++index) {
    const artifact::Description::Entry& entry = artifact.entries[index];
    bool isSettled = true;
    const auto valueOf = [&](const Atom& symbol) -> std::optional<Sym> {
      names.insert(symbol.name);
      isSettled = isSettled && given.contains(symbol.name);
      return isSettled ? given.at(symbol.name) : 1;
    };
    std::vector<std::vector<int64_t>> inputs;
    SymbolTable symbols;
    for (const artifact::Description::Value& input : entry.inputs) {
      std::vector<int64_t>& sizes = inputs.emplace_back();
      for (const auto& [formula, range] : input.sizes)
        sizes.push_back(substitute(symbols.exact(python::parseExpression(formula)), valueOf).value());
    }
    if (!isSettled) continue;
    const artifact::CallMemory memory = artifact::memoryOfCall(bytes, index, inputs);
    const uint64_t total =
        artifact.weightBytes + memory.arena + memory.state + memory.inputs + memory.outputs;
    rows.push_back(
        {"memory",
         fmt::format("{}: {} with the weights; arena {}, state {}, inputs {}, outputs {}", entry.name,
                     formatBytes(total), formatBytes(memory.arena), formatBytes(memory.state),
                     formatBytes(memory.inputs), formatBytes(memory.outputs))});
    items.push_back(jsonObject({{"entry", jsonString(entry.name)},
                                {"total_bytes", std::to_string(total)},
                                {"arena_bytes", std::to_string(memory.arena)},
                                {"state_bytes", std::to_string(memory.state)},
                                {"input_bytes", std::to_string(memory.inputs)},
                                {"output_bytes", std::to_string(memory.outputs)}}));
  }
  const auto isKnown = [&](const auto& size) { return names.contains(size.first); };
  if (items.empty() || !std::ranges::all_of(given, isKnown))
    fail("--sizes must give each of an entry point's sizes, and no others; they are: {}",
         fmt::join(names, ", "));
  return jsonArrayBlock(items);
}

}  // namespace ingot::cli
