#include "compiler/driver.h"

#include <algorithm>
#include <map>
#include <unordered_map>

#include "compiler/cpu/generate.h"
#include "ir/error.h"
#include "ir/primitives.h"
#include "passes/graph_pipeline.h"
#include "passes/loop/passes.h"
#include "runtime/kernel_abi.h"

namespace ingot {
namespace {

using loop::Buffer;
using loop::BufferId;

void announce(const CompileOptions& options, std::string_view stage) {
  if (options.progress) options.progress(stage);
}

std::vector<cpu::Machine> machinesFor(const CompileOptions& options) {
  std::vector<cpu::Machine> machines;
  machines.reserve(options.cpus.size());
  for (const std::string& name : options.cpus) machines.push_back(cpu::Machine::named(name));
  if (machines.empty()) machines.push_back(cpu::Machine::named("native"));
  return machines;
}

loop::Program scheduled(const Graph& graph, const CompileOptions& options) {
  announce(options, "simplifying the graph");
  const Graph primitives = reduceToPrimitives(graph);
  announce(options, "fusing kernels and packing weights");
  return loop::schedule(primitives);
}

/// A program's steps, and the distinct kernels among them.
struct KernelTable {
  explicit KernelTable(const loop::Program& program) {
    std::unordered_map<std::string, size_t> known;
    for (const loop::Kernel& kernel : program.kernels) {
      const loop::Signature& signature = steps.emplace_back(loop::signatureOf(kernel));
      if (kernel.nests.front().form == loop::Nest::Form::HostCall) {
        kernelOfStep.emplace_back();
        continue;
      }
      const auto [entry, isNew] = known.try_emplace(toString(signature.kernel), distinct.size());
      kernelOfStep.push_back(entry->second);
      if (!isNew) continue;
      names.push_back(fmt::format("{}_{}", name(kernel.nests.front().form), distinct.size()));
      distinct.push_back(signature);
    }
  }

  std::vector<loop::Signature> steps;
  std::vector<size_t> kernelOfStep;
  std::vector<loop::Signature> distinct;
  std::vector<std::string> names;
};

/// Gives each buffer its place in the artifact. A weight gets one only when a step uses it.
class Placement {
 public:
  Placement(const loop::Program& program, artifact::Contents& contents)
      : program_(program),
        contents_(contents),
        entry_(contents.entryPoints.front()),
        plan_(loop::planMemory(program, abi::kAlignment)) {
    entry_.arenaBytes = plan_.arenaBytes;
    for (BufferId id = 0; id < std::ssize(program.buffers); ++id) {
      const Buffer& buffer = program.buffers[id];
      if (buffer.role == Buffer::Role::Input || buffer.role == Buffer::Role::Output) of(id);
      if (buffer.finalValueOf && program.buffers[*buffer.finalValueOf].role == Buffer::Role::Input) {
        entry_.inputs[of(*buffer.finalValueOf).index].written = true;
      }
    }
  }

  const artifact::BufferRef& of(BufferId id) {
    if (!places_.contains(id)) places_.emplace(id, place(id));
    return places_.at(id);
  }

 private:
  artifact::BufferRef place(BufferId id) {
    const Buffer& buffer = program_.buffers[id];
    const auto append = [](artifact::Space space, auto& list, auto item) {
      list.push_back(std::move(item));
      return artifact::BufferRef{.space = space, .index = list.size() - 1};
    };
    const artifact::Port port{.name = buffer.name, .dtype = buffer.dtype, .sizes = buffer.sizes};
    switch (buffer.role) {
      case Buffer::Role::Input: return append(artifact::Space::Input, entry_.inputs, port);
      case Buffer::Role::Output: return append(artifact::Space::Output, entry_.outputs, port);
      case Buffer::Role::Weight:
        return append(artifact::Space::Weight, contents_.weights, artifact::Data{buffer.name, buffer.data});
      case Buffer::Role::State:
        return append(artifact::Space::State, contents_.states,
                      artifact::Data{buffer.name, prim::copy(buffer.data, *buffer.strides)});
      default: return {.space = artifact::Space::Arena, .offset = plan_.offsets[id]};
    }
  }

  const loop::Program& program_;
  artifact::Contents& contents_;
  artifact::EntryPoint& entry_;
  loop::MemoryPlan plan_;
  std::map<BufferId, artifact::BufferRef> places_;
};

artifact::KernelStep hostCallStep(const loop::Nest& nest, const loop::Program& program,
                                  Placement& placement) {
  artifact::KernelStep step{.tiles = 1, .label = nest.label};
  const auto pass = [&](const loop::Expr& load) {
    const Buffer& buffer = program.buffers[load->buffer];
    INGOT_ASSERT(buffer.strides == contiguousStrides(buffer.sizes));
    step.buffers.push_back(placement.of(load->buffer));
    return artifact::Port{.dtype = buffer.dtype, .sizes = buffer.sizes};
  };
  artifact::HostCall call{.kernel = nest.callee};
  for (const loop::Expr& operand : nest.operands)
    call.inputs.push_back(operand.isLoad() ? std::optional(pass(operand)) : std::nullopt);
  for (const loop::Store& store : nest.stores) call.outputs.push_back(pass(store.target));
  step.hostCall = std::move(call);
  return step;
}

}  // namespace

artifact::Contents compile(const Graph& graph, const CompileOptions& options) {
  std::vector<cpu::Machine> machines = machinesFor(options);
  // The runtime takes the first variant that it can run.
  std::ranges::sort(machines, std::greater<>(), [](const cpu::Machine& machine) {
    return std::pair(machine.features.size(), machine.name);
  });
  const loop::Program program = scheduled(graph, options);
  const KernelTable table(program);

  artifact::Contents contents{.kernelNames = table.names};
  std::vector<Sym> tiles(table.distinct.size());
  for (const cpu::Machine& machine : machines) {
    announce(options, fmt::format("generating {} kernels for {}", table.distinct.size(), machine.name));
    cpu::Generated generated = cpu::generate(table.distinct, table.names, machine);
    for (size_t i = 0; i < tiles.size(); ++i) tiles[i] = max(generated.tiles[i], tiles[i]);
    contents.variants.push_back(std::move(generated.code));
  }

  contents.entryPoints.push_back({.guards = program.guards,
                                  .inputTree = graph.convention.inputTree,
                                  .outputTree = graph.convention.outputTree});
  Placement placement(program, contents);
  for (size_t i = 0; i < table.steps.size(); ++i) {
    if (const loop::Nest& nest = program.kernels[i].nests.front(); nest.form == loop::Nest::Form::HostCall) {
      contents.entryPoints.front().steps.push_back(hostCallStep(nest, program, placement));
      continue;
    }
    const loop::Signature& signature = table.steps[i];
    const size_t kernel = table.kernelOfStep[i];
    artifact::KernelStep step{.kernel = kernel,
                              .tiles = tiles[kernel],
                              .sizes = signature.symbols,
                              .label = signature.kernel.nests.front().label};
    for (const BufferId id : signature.buffers) step.buffers.push_back(placement.of(id));
    for (const int fault : signature.faults) step.faults.push_back(program.faults[fault]);
    contents.entryPoints.front().steps.push_back(std::move(step));
  }
  return contents;
}

std::string emit(const Graph& graph, EmitStage stage, const CompileOptions& options) {
  const cpu::Machine machine = machinesFor(options).front();
  const loop::Program program = scheduled(graph, options);
  if (stage == EmitStage::Loops) return toString(program);
  const KernelTable table(program);
  const cpu::CodeForm text = stage == EmitStage::Llvm ? cpu::CodeForm::Llvm : cpu::CodeForm::Assembly;
  return cpu::generateText(table.distinct, table.names, machine,
                           stage == EmitStage::Mlir ? cpu::CodeForm::Mlir : text);
}

}  // namespace ingot
