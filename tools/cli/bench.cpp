#include <algorithm>
#include <chrono>
#include <numeric>

#include "compiler/files/output_file.h"
#include "ir/support/error.h"
#include "tools/cli/command_line.h"
#include "tools/cli/execution.h"
#include "tools/cli/profile.h"
#include "tools/cli/report.h"
#include "tools/cli/shared_flags.h"

namespace ingot::cli {
namespace {

constexpr double kWarmUpMilliseconds = 200;
constexpr double kMeasuredMilliseconds = 1000;
constexpr size_t kFewestRuns = 5;

/// Every call starts from the same state and inputs, so a program that counts its calls cannot run out of
/// range.
class Stopwatch {
 public:
  explicit Stopwatch(Call& call) : call_(call) {
    for (const ingot_port_info* port : runtime::inputs(call.entry())) {
      if (port->written == 0) continue;
      const std::span<std::byte> live =
          std::ranges::find(call.inputs(), port->name, &NamedTensor::name)->tensor.bytes();
      changed_.emplace_back(live, std::vector<std::byte>(live.begin(), live.end()));
    }
    while (states_.size() < call.context().program().states().size()) {
      const std::span<std::byte> live = stateBytes(states_.size());
      states_.emplace_back(live.begin(), live.end());
    }
  }

  double timeOneCall() {
    // A reset would also give back the arena.
    for (size_t i = 0; i < states_.size(); ++i) std::ranges::copy(states_[i], stateBytes(i).begin());
    for (const auto& [live, original] : changed_) std::ranges::copy(original, live.begin());
    const Clock::time_point start = Clock::now();
    call_.context().run();
    return millisecondsSince(start);
  }

  /// At least `count` calls, and as many more as fit in the time.
  std::vector<double> timeCalls(size_t count, double milliseconds) {
    std::vector<double> times;
    const Clock::time_point start = Clock::now();
    while (times.size() < count || millisecondsSince(start) < milliseconds) times.push_back(timeOneCall());
    return times;
  }

  /// Reading the clock slows small steps, so these calls are apart from the timed ones.
  std::vector<ingot_step_info> profileCalls(size_t count) {
    call_.context().setProfiling(true);
    timeCalls(count, 0);
    call_.context().setProfiling(false);
    return call_.context().profile();
  }

 private:
  using Clock = std::chrono::steady_clock;

  static double millisecondsSince(Clock::time_point start) {
    return std::chrono::duration<double, std::milli>(Clock::now() - start).count();
  }

  std::span<std::byte> stateBytes(size_t index) {
    const ingot_tensor state = call_.context().state(index);
    return {static_cast<std::byte*>(state.data), runtime::byteSize(state)};
  }

  Call& call_;
  std::vector<std::vector<std::byte>> states_;
  std::vector<std::pair<std::span<std::byte>, std::vector<std::byte>>> changed_;
};

std::string formatTime(double milliseconds) {
  return milliseconds < 1 ? fmt::format("{:.1f} us", milliseconds * 1000)
                          : fmt::format("{:.2f} ms", milliseconds);
}

struct BenchOptions : Options {
  std::string trace;
};

void benchCommand(const BenchOptions& options) {
  if (options.trace == "-") throw UsageError("--trace needs a file, as the report goes to standard output");
  checkStandardInput(options);
  Call call = Call::prepare(options, [&](const Signature& signature) {
    return options.inputs.empty() ? seededInputs(options.seed, signature)
                                  : readInputs(options.inputs, signature);
  });
  Stopwatch stopwatch(call);
  const double first = stopwatch.timeCalls(1, kWarmUpMilliseconds).front();
  std::vector<double> times = options.runs > 0 ? stopwatch.timeCalls(static_cast<size_t>(options.runs), 0)
                                               : stopwatch.timeCalls(kFewestRuns, kMeasuredMilliseconds);
  std::ranges::sort(times);
  const auto percentile = [&](size_t percent) { return times[times.size() * percent / 100]; };
  const double mean = std::reduce(times.begin(), times.end()) / static_cast<double>(times.size());
  const std::vector<std::pair<std::string, double>> statistics = {
      {"median", percentile(50)}, {"mean", mean},        {"min", times.front()}, {"p90", percentile(90)},
      {"p99", percentile(99)},    {"max", times.back()}, {"first", first}};

  Table rows;
  std::vector<std::string> inputs;
  for (const auto& [name, tensor] : call.inputs()) {
    rows.push_back({"input", name + ": " + formatType(tensor.dtype(), tensor.sizes())});
    inputs.push_back(jsonObject({{"name", jsonString(name)},
                                 {"dtype", jsonString(shortName(tensor.dtype()))},
                                 {"sizes", toString(tensor.sizes())}}));
  }
  JsonMembers report = {{"inputs", jsonArrayBlock(inputs)}};
  for (const auto& [name, count] : {std::pair("threads", static_cast<size_t>(call.context().threads())),
                                    std::pair("runs", times.size())}) {
    rows.push_back({name, std::to_string(count)});
    report.emplace_back(name, std::to_string(count));
  }
  for (const auto& [name, milliseconds] : statistics) {
    rows.push_back({name, formatTime(milliseconds)});
    report.emplace_back(name + "_ms", jsonFloat(milliseconds));
  }
  std::string text = formatTable(rows);
  if (options.profile || !options.trace.empty()) {
    const std::vector<ingot_step_info> steps = stopwatch.profileCalls(times.size());
    if (!options.trace.empty()) writeFile(options.trace, profileAsTrace(steps));
    text += "\n" + formatProfile(steps);
    std::ranges::copy(profileAsJson(steps), std::back_inserter(report));
  }
  options.json ? printResult(report) : printResult(text);
}

}  // namespace

void declareBench(Subcommand& command) {
  command.describe(
      "Measure the latency of an artifact or a model",
      {"ingot bench model.ingot --threads 4 --json", "ingot bench model.pt2 --profile --trace trace.json"});
  auto& options = command.keep<BenchOptions>();
  addModelOrArtifact(command, options);
  addInputsOrSeed(command, options);
  addEntryAndWeights(command, options);
  addPrecision(command, options);
  addThreads(command, options);
  command.addInteger("--runs", options.runs, 1, 100'000'000,
                     "The number of timed calls (default: as many as fit in a second)");
  command.addSwitch("--profile", options.profile,
                    "Also time each step, kernel and module, in as many calls again");
  command.addText("--trace", "FILE", options.trace, "Profile, and write a trace that Perfetto opens");
  addNoCache(command, options);
  addRandomWeights(command, options);
  addJson(command, options);
  command.onRun([&options] { benchCommand(options); });
}

}  // namespace ingot::cli
