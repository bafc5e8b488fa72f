#include "compiler/driver/tune.h"

#include <algorithm>
#include <chrono>

#include "compiler/driver/trial.h"
#include "ir/support/error_context.h"
#include "ir/support/interruption.h"

namespace ingot {
namespace {

/// A smaller gain could be noise.
constexpr double kWorthwhile = 0.97;
constexpr int kFewestCalls = 5;
constexpr std::chrono::milliseconds kTimeForEach{300};

/// By the kernel's position in the table.
using Times = std::map<size_t, double>;

/// Zeros are valid indices, and take as long to multiply as other numbers.
NamedTensors typicalInputs(const Graph& graph) {
  NamedTensors inputs;
  for (const Node* input : graph.placeholders()) {
    const bool isNumber = input->annotation.kind != Annotation::Kind::Tensor;
    Shape sizes = isNumber ? Shape() : input->meta().sizes;
    for (Sym& size : sizes) size = loop::estimate(size);
    inputs.push_back({input->target, Tensor::allocate(isNumber ? DType::I64 : input->meta().dtype, sizes)});
    if (isNumber) *inputs.back().tensor.data<int64_t>() = loop::estimate(input->annotation.scalar);
  }
  return inputs;
}

/// Adds each kernel's least time in a call, which is what other work on the machine disturbs least.
void timeKernels(Trial& trial, const NamedTensors& inputs, Times& totals) {
  Times least;
  const auto end = std::chrono::steady_clock::now() + kTimeForEach;
  for (int call = 0; call < kFewestCalls || std::chrono::steady_clock::now() < end; ++call) {
    pollInterruption();
    trial.context.setProfiling(true);
    trial.run(inputs);
    Times now;
    for (const ingot_step_info& step : trial.context.profile())
      if (const auto kernel = KernelTable::positionInName(step.kernel))
        now[*kernel] += static_cast<double>(step.nanoseconds);
    for (const auto& [kernel, time] : now) least[kernel] = call == 0 ? time : std::min(least[kernel], time);
    trial.context.setProfiling(false);
  }
  for (const auto& [kernel, time] : least) totals[kernel] += time;
}

}  // namespace

void tune(KernelTable& table, std::span<const ScheduledEntry> entries, const BackEnd& backEnd,
          const CompileOptions& options) {
  if (options.externalWeights) fail("tuning runs the model, so it needs the weights");
  if (std::ranges::any_of(entries, [](const ScheduledEntry& entry) { return entry.control.has_value(); }))
    fail("a model with branches, loops or sizes that depend on data cannot be tuned");
  const size_t count = table.kernels().size();
  std::vector<loop::PlanHint> plans = backEnd.candidatePlans();
  plans.emplace(plans.begin());
  std::vector<Times> times;
  for (const loop::PlanHint& hint : plans) {
    options.announce(fmt::format("tuning: plan {} of {}", times.size() + 1, plans.size()));
    for (size_t kernel = 0; kernel < count; ++kernel) table.setHint(kernel, hint);
    artifact::Contents contents;
    backEnd.generate(table, entries, contents);
    withContext("while tuning", [&] {
      Trial trial(contents);
      Times& totals = times.emplace_back();
      for (const ScheduledEntry& entry : entries) {
        trial.select(entry.name);
        timeKernels(trial,
                    &entry == &entries.front() && !options.samples.empty() ? options.samples.front()
                                                                           : typicalInputs(entry.graph),
                    totals);
      }
    });
  }
  for (size_t kernel = 0; kernel < count; ++kernel) {
    times.front()[kernel] *= kWorthwhile;
    const auto best = std::ranges::min_element(times, {}, [&](Times& each) { return each[kernel]; });
    table.setHint(kernel, plans[best - times.begin()]);
  }
}

}  // namespace ingot
