#include "tools/cli/profile.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <vector>

#include "tools/cli/report.h"

namespace ingot::cli {
namespace {

struct KernelTime {
  std::string_view name;
  size_t steps = 0;
  double microseconds = 0;
};

double microsecondsOf(const ingot_step_info& step) {
  return static_cast<double>(step.nanoseconds) / static_cast<double>(std::max<uint64_t>(step.calls, 1)) /
         1000;
}

std::vector<KernelTime> sumByKernel(std::span<const ingot_step_info> steps) {
  std::vector<KernelTime> kernels;
  std::map<std::string_view, size_t> positions;
  for (const ingot_step_info& step : steps) {
    const auto [found, isNew] = positions.try_emplace(step.kernel, kernels.size());
    if (isNew) kernels.push_back({.name = step.kernel});
    kernels[found->second].steps += 1;
    kernels[found->second].microseconds += microsecondsOf(step);
  }
  std::ranges::sort(kernels, std::greater(), &KernelTime::microseconds);
  return kernels;
}

}  // namespace

std::string formatProfile(std::span<const ingot_step_info> steps) {
  double total = 0;
  for (const ingot_step_info& step : steps) total += microsecondsOf(step);
  const auto timeAndShare = [&](double microseconds) {
    return fmt::format("{:10.2f}  {:5.1f}%", microseconds, total > 0 ? 100 * microseconds / total : 0);
  };
  const std::string heading = fmt::format("{:>10}  {:>6}", "us", "share");

  Table byKernel = {{heading, "steps", "kernel"}};
  for (const KernelTime& kernel : sumByKernel(steps)) {
    byKernel.push_back(
        {timeAndShare(kernel.microseconds), fmt::format("{:5}", kernel.steps), std::string(kernel.name)});
  }
  Table byStep = {{heading, "tiles", "kernel", "step"}};
  for (const ingot_step_info& step : steps) {
    byStep.push_back(
        {timeAndShare(microsecondsOf(step)), fmt::format("{:5}", step.tiles), step.kernel, step.label});
  }
  return formatTable(byKernel) + "\n" + formatTable(byStep);
}

JsonMembers profileAsJson(std::span<const ingot_step_info> steps) {
  std::vector<std::string> byKernel;
  for (const KernelTime& kernel : sumByKernel(steps)) {
    byKernel.push_back(jsonObject({{"kernel", jsonString(kernel.name)},
                                   {"steps", std::to_string(kernel.steps)},
                                   {"mean_ms", jsonFloat(kernel.microseconds / 1000)}}));
  }
  std::vector<std::string> byStep;
  for (const ingot_step_info& step : steps) {
    byStep.push_back(jsonObject({{"label", jsonString(step.label)},
                                 {"kernel", jsonString(step.kernel)},
                                 {"tiles", std::to_string(step.tiles)},
                                 {"mean_ms", jsonFloat(microsecondsOf(step) / 1000)}}));
  }
  return {{"kernels", jsonArrayBlock(byKernel)}, {"steps", jsonArrayBlock(byStep)}};
}

}  // namespace ingot::cli
