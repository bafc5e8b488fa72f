#include <fmt/format.h>

#include <set>

#include "compiler/backends/cuda/emitters.h"

namespace ingot::cuda {
namespace {

Values parametersOf(const loop::Signature& signature) {
  std::set<loop::BufferId> written;
  std::vector<DType> types(signature.buffers.size());
  for (const loop::Nest& nest : signature.kernel.nests) {
    for (const loop::Store& store : nest.stores) written.insert(store.target->buffer);
    for (const loop::Expr& load : loop::loadsOf(nest.expressions())) types[load->buffer] = load->dtype;
  }
  Values parameters;
  for (loop::BufferId id = 0; id < std::ssize(types); ++id) {
    // Other threads of the block may write what this one reads, which `__restrict__` would deny.
    parameters.push_back(written.contains(id)
                             ? fmt::format("{}* b{}", storedTypeName(types[id]), id)
                             : fmt::format("const {}* __restrict__ b{}", storedTypeName(types[id]), id));
  }
  for (size_t i = 0; i < signature.symbols.size(); ++i) parameters.push_back(fmt::format("i64 n{}", i));
  if (!signature.faults.empty()) parameters.emplace_back("Fault* fault");
  parameters.emplace_back("u64* failed");
  return parameters;
}

std::string asComment(std::string_view text) {
  std::string comment;
  for (size_t end = text.find('\n'); end != std::string_view::npos; end = text.find('\n')) {
    comment.append("//").append(text.substr(1, end));
    text.remove_prefix(end + 1);
  }
  return comment;
}

}  // namespace

Function emitFunction(const loop::Signature& signature, const std::string& name, bool allowsTf32) {
  Writer writer(signature.symbols);
  writer.line("const Checks checks = {{{}, failed}};", signature.faults.empty() ? "nullptr" : "fault");
  writer.line("if (followsFailure(checks)) return;");
  const loop::Nest& nest = signature.kernel.nests.front();
  const auto tiled = nest.is<loop::Contraction>() ? emitContraction : emitAttention;
  const Launch launch =
      nest.isTiled() ? tiled(writer, nest, allowsTf32) : emitLoops(writer, signature.kernel);
  // Asking for only one block on each multiprocessor lets ptxas use registers rather than spill.
  return {
      fmt::format(
          "\n{}// blocks: {}\nextern \"C\" __global__ void __launch_bounds__({}, 1) {}(\n    {}) {{\n{}}}\n",
          asComment(toString(signature.kernel)), writer.index(launch.blocks), launch.threads, name,
          fmt::join(parametersOf(signature), ", "), writer.text()),
      launch};
}

}  // namespace ingot::cuda
