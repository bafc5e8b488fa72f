#include "ir/operator.h"
#include "tools/cli/commands.h"
#include "tools/cli/report.h"

namespace ingot::cli {

void opsCommand(const Options& options) {
  Table rows;
  std::vector<std::string> items;
  for (const auto& [name, op] : OperatorTable::builtin().operators()) {
    rows.push_back({name, op.schema.text});
    items.push_back(jsonObject({{"name", jsonString(name)}, {"schema", jsonString(op.schema.text)}}));
  }
  if (options.json) {
    printResult(JsonMembers{{"operators", jsonArrayBlock(items)}});
  } else {
    printResult(formatTable(rows));
  }
}

}  // namespace ingot::cli
