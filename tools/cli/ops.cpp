#include "ir/dispatch/operator.h"
#include "tools/cli/report.h"
#include "tools/cli/shared_flags.h"

namespace ingot::cli {
namespace {

void opsCommand(const Options& options) {
  Table rows;
  std::vector<std::string> items;
  for (const auto& [name, op] : OperatorTable::builtin().operators()) {
    rows.push_back({name, op.schema.text});
    items.push_back(jsonObject({{"name", jsonString(name)}, {"schema", jsonString(op.schema.text)}}));
  }
  options.json ? printResult(JsonMembers{{"operators", jsonArrayBlock(items)}})
               : printResult(formatTable(rows));
}

}  // namespace

void declareOps(Subcommand& command) {
  command.describe("List the supported operators", {"ingot ops | grep conv"});
  auto& options = command.keep<Options>();
  addJson(command, options);
  command.onRun([&options] { opsCommand(options); });
}

}  // namespace ingot::cli
