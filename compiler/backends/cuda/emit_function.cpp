#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "compiler/backends/cuda/emitters.h"

namespace ingot::cuda {
namespace {

Values parametersOf(const loop::Signature& signature, const Storage& storage) {
  std::set<loop::BufferId> written;
  for (const loop::Nest& nest : signature.kernel.nests) {
    for (const loop::Store& store : nest.stores) written.insert(store.target->buffer);
  }
  const std::vector<DType> types = typesOf(signature.kernel);
  Values parameters;
  for (loop::BufferId id = 0; id < std::ssize(types); ++id) {
    const std::string name = storage.isLocal(id) ? "" : fmt::format(" b{}", id);
    // Other threads of the block may write what this one reads, which `__restrict__` would deny.
    parameters.push_back(written.contains(id)
                             ? fmt::format("{}*{}", storedTypeName(types[id]), name)
                             : fmt::format("const {}* __restrict__{}", storedTypeName(types[id]), name));
  }
  if (storage.workspaceBytes() != 0) parameters.emplace_back("u8* workspace");
  for (size_t i = 0; i < signature.symbols.size(); ++i) parameters.push_back(fmt::format("i64 n{}", i));
  if (!signature.faults.empty()) parameters.emplace_back("Fault* fault");
  parameters.emplace_back("u64* failed, u32* arrivals");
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

Launch emitPiece(const Site& site, const loop::Kernel& piece) {
  const loop::Nest& nest = piece.nests.front();
  if (nest.is<loop::Attention>()) return emitAttention(site, nest);
  if (!nest.is<loop::Contraction>()) return emitLoops(site, piece);
  return std::ranges::all_of(piece.nests, isVectorProduct) ? emitVectorProduct(site, piece)
                                                           : emitContraction(site, piece);
}

/// Each part takes the next of the blocks.
Launch emitParts(const Site& site, const loop::Kernel& kernel) {
  Writer& writer = site.writer;
  const std::vector<loop::Kernel> pieces = kernel.pieces();
  const std::vector<DType> types = typesOf(kernel);
  for (const auto& local : kernel.locals) {
    const auto owns = [&](const loop::Kernel& piece) { return std::ranges::count(piece.locals, local) > 0; };
    if (std::ranges::none_of(pieces, owns))
      site.storage.makeLocal(local.first, types[local.first], local.second);
  }
  const int64_t mark = site.storage.mark();
  Sym total = 0;
  for (size_t i = 0; i < pieces.size(); ++i) {
    Sym blocks;
    const std::string body = writer.aside([&] { blocks = emitPiece(site, pieces[i]).blocks; });
    site.storage.release(mark);
    if (kernel.parts[i].isPrologue) {
      writer.block(fmt::format("for (u32 block = 0; block < {}; ++block)", writer.index(blocks)), [&] {
        writer.paste(body);
        writer.line("__syncthreads();");
      });
      continue;
    }
    writer.block(fmt::format("if (const u32 block = blockIdx.x - u32({}); block < {})", writer.index(total),
                             writer.index(blocks)),
                 [&] { writer.paste(body); });
    total += blocks;
  }
  return {total, kBlockThreads};
}

}  // namespace

Function emitFunction(const loop::Signature& signature, const std::string& name, bool allowsTf32,
                      const std::optional<SortPass>& sortPass) {
  const loop::Kernel& kernel = signature.kernel;
  Writer writer(signature.symbols);
  Storage storage(writer);
  const Site site{writer, storage, allowsTf32, !kernel.parts.empty()};
  writer.line("const Checks checks = {{{}, failed}};", signature.faults.empty() ? "nullptr" : "fault");
  writer.line("if (followsFailure(checks)) return;");
  if (!site.isShared) writer.line("const u32 block = blockIdx.x;");
  Launch launch;
  if (sortPass) {
    launch = emitSortPass(site, kernel.nests.front(), *sortPass);
  } else {
    launch = site.isShared ? emitParts(site, kernel) : emitPiece(site, kernel);
  }
  // Asking for only one block on each multiprocessor lets ptxas use registers rather than spill.
  return {
      fmt::format(
          "\n{}// blocks: {}\nextern \"C\" __global__ void __launch_bounds__({}, 1) {}(\n    {}) {{\n{}}}\n",
          asComment(toString(kernel)), writer.index(launch.blocks), launch.threads, name,
          fmt::join(parametersOf(signature, storage), ", "), writer.text()),
      launch, storage.sharedBytes(), storage.workspaceBytes()};
}

}  // namespace ingot::cuda
