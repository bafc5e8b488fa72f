#include "tools/cli/profile.h"

#include <fmt/core.h>

#include <algorithm>
#include <deque>
#include <map>
#include <vector>

#include "ir/support/error_context.h"
#include "tools/cli/report.h"

namespace ingot::cli {
namespace {

using Steps = std::span<const ingot_step_info>;

/// Per call of the program.
struct Work {
  std::string name;
  size_t steps = 0;
  double microseconds = 0;
  double flops = 0;
  double bytes = 0;

  /// In billions a second.
  double rateOf(double amount) const { return microseconds > 0 ? amount / microseconds / 1000 : 0; }
};

/// A step in a loop or a branch runs more or less often than the program, whose first step always runs.
Work workOf(const ingot_step_info& step, Steps steps) {
  const auto calls = static_cast<double>(std::max<uint64_t>(steps.front().calls, 1));
  const double share = static_cast<double>(step.calls) / calls;
  return {step.label, 1, static_cast<double>(step.nanoseconds) / calls / 1000,
          static_cast<double>(step.flops) * share, static_cast<double>(step.bytes) * share};
}

/// "a", "a.b" and "a.b.c".
std::vector<std::string> modulesOf(const ingot_step_info& step) {
  const std::string_view path = step.module;
  std::vector<std::string> modules;
  for (size_t end = 1; end <= path.size(); ++end) {
    if (end == path.size() || path[end] == '.') modules.emplace_back(path.substr(0, end));
  }
  return modules;
}

/// In the order in which the names first come.
template <typename NamesOf>
std::vector<Work> sumBy(Steps steps, const NamesOf& namesOf) {
  std::vector<Work> sums;
  std::map<std::string, size_t> positions;
  for (const ingot_step_info& step : steps) {
    const Work work = workOf(step, steps);
    for (const std::string& name : namesOf(step)) {
      const auto [found, isNew] = positions.try_emplace(name, sums.size());
      Work& sum = isNew ? sums.emplace_back() : sums[found->second];
      sum = {name, sum.steps + 1, sum.microseconds + work.microseconds, sum.flops + work.flops,
             sum.bytes + work.bytes};
    }
  }
  return sums;
}

std::vector<Work> sumByKernel(Steps steps) {
  std::vector<Work> kernels =
      sumBy(steps, [](const ingot_step_info& step) { return std::vector<std::string>{step.kernel}; });
  std::ranges::sort(kernels, std::greater(), &Work::microseconds);
  return kernels;
}

/// The first is the whole model, whose name is empty.
std::vector<Work> sumByModule(Steps steps) {
  return sumBy(steps, [](const ingot_step_info& step) {
    std::vector<std::string> modules = modulesOf(step);
    modules.insert(modules.begin(), "");
    return modules;
  });
}

std::string jsonOf(JsonMembers members, const Work& work) {
  members.insert(members.end(), {{"mean_ms", jsonFloat(work.microseconds / 1000)},
                                 {"gflop_per_s", jsonFloat(work.rateOf(work.flops))},
                                 {"gb_per_s", jsonFloat(work.rateOf(work.bytes))}});
  return jsonObject(members);
}

std::string jsonOf(const std::string& key, const std::vector<Work>& sums) {
  std::vector<std::string> items;
  for (const Work& sum : sums)
    items.push_back(jsonOf({{key, jsonString(sum.name)}, {"steps", std::to_string(sum.steps)}}, sum));
  return jsonArrayBlock(items);
}

std::string jsonOf(const ingot_step_info& step, Steps steps) {
  return jsonOf({{"label", jsonString(step.label)},
                 {"kernel", jsonString(step.kernel)},
                 {"module", jsonString(step.module)},
                 {"tiles", std::to_string(step.tiles)},
                 {"flops", std::to_string(step.flops)},
                 {"bytes", std::to_string(step.bytes)}},
                workOf(step, steps));
}

}  // namespace

std::string formatProfile(Steps steps) {
  const std::vector<Work> modules = sumByModule(steps);
  const double total = modules.empty() ? 0 : modules.front().microseconds;
  const auto figures = [&](const Work& work) {
    return fmt::format("{:10.2f}  {:5.1f}%  {:8.1f}  {:7.1f}", work.microseconds,
                       total > 0 ? 100 * work.microseconds / total : 0, work.rateOf(work.flops),
                       work.rateOf(work.bytes));
  };
  const std::string heading = fmt::format("{:>10}  {:>6}  {:>8}  {:>7}", "us", "share", "GFLOP/s", "GB/s");
  const auto tableOf = [&](const std::vector<Work>& sums, const std::string& name) {
    Table rows = {{heading, "steps", name}};
    for (const Work& sum : sums)
      rows.push_back({figures(sum), fmt::format("{:5}", sum.steps), sum.name.empty() ? "(all)" : sum.name});
    return formatTable(rows) + "\n";
  };
  Table byStep = {{heading, "tiles", "kernel", "step", "module"}};
  for (const ingot_step_info& step : steps)
    byStep.push_back({figures(workOf(step, steps)), fmt::format("{:5}", step.tiles), step.kernel, step.label,
                      step.module});
  return tableOf(sumByKernel(steps), "kernel") + tableOf(modules, "module") + formatTable(byStep);
}

JsonMembers profileAsJson(Steps steps) {
  std::vector<std::string> byStep;
  for (const ingot_step_info& step : steps) byStep.push_back(jsonOf(step, steps));
  return {{"kernels", jsonOf("kernel", sumByKernel(steps))},
          {"modules", jsonOf("module", sumByModule(steps))},
          {"steps", jsonArrayBlock(byStep)}};
}

std::string profileAsTrace(Steps steps) {
  std::vector<std::string> events;
  double now = 0;
  const auto mark = [&](const char* phase, std::string_view name, const std::string& details = "{}") {
    events.push_back(jsonObject({{"ph", jsonString(phase)},
                                 {"name", jsonString(name)},
                                 {"ts", fmt::format("{:.3f}", now)},
                                 {"pid", "1"},
                                 {"tid", "1"},
                                 {"args", details}}));
  };
  std::vector<std::string> open;
  const auto enter = [&](const std::vector<std::string>& modules) {
    const auto kept = static_cast<size_t>(std::ranges::mismatch(open, modules).in1 - open.begin());
    for (; open.size() > kept; open.pop_back()) mark("E", open.back());
    while (open.size() < modules.size()) mark("B", open.emplace_back(modules[open.size()]));
  };
  for (const ingot_step_info& step : steps) {
    enter(modulesOf(step));
    mark("B", step.kernel, jsonOf(step, steps));
    now += workOf(step, steps).microseconds;
    mark("E", step.kernel);
  }
  enter({});
  return jsonObjectBlock({{"displayTimeUnit", jsonString("ns")}, {"traceEvents", jsonArrayBlock(events)}}) +
         "\n";
}

std::vector<double> readStepTimes(const InputFile& file, const KernelListing& listing) {
  return withContext(file.name(), [&] {
    const Json report = Json::parse(file.text());
    if (!report.isObject() || !report.find("steps"))
      fail("this is no profile; `ingot bench MODEL --profile --json` writes one");
    std::map<std::pair<std::string, std::string>, std::deque<double>> measured;
    for (const Json& step : report["steps"].items())
      measured[{step["label"].toString(), step["kernel"].toString()}].push_back(step["mean_ms"].toDouble());
    std::vector<double> times;
    for (const KernelListing::Step& step : listing.steps) {
      std::deque<double>& left = measured[{step.label, step.kernel}];
      if (left.empty())
        fail("the profile has no step {} with the kernel {}; is it of this model and these flags?",
             step.label, step.kernel);
      times.push_back(left.front());
      left.pop_front();
    }
    return times;
  });
}

}  // namespace ingot::cli
