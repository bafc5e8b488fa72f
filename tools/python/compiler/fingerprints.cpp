// Tells whether memory has changed, by reading all of it on the runtime's threads.
#include <nanobind/stl/pair.h>
#include <nanobind/stl/vector.h>

#include <algorithm>

#include "ir/sym/sym.h"
#include "runtime/format.h"
#include "runtime/thread_pool.h"
#include "tools/python/compiler/bindings.h"

namespace ingot::python {
namespace {

constexpr size_t kPieceBytes = size_t{256} << 10U;

struct Piece {
  size_t range = 0;
  std::span<const std::byte> bytes;
  uint64_t checksum = 0;
};

void readPiece(const abi::KernelCall* call, int64_t index, void* /*scratch*/) {
  Piece& piece = static_cast<Piece*>(call->owner)[index];
  piece.checksum = format::checksum(piece.bytes);
}

std::vector<uint64_t> fingerprints(const std::vector<std::pair<uintptr_t, uintptr_t>>& ranges, int threads) {
  std::vector<Piece> pieces;
  size_t total = 0;
  for (size_t i = 0; i < ranges.size(); ++i) {
    const auto [start, end] = ranges[i];
    total += end - start;
    for (uintptr_t at = start; at < end; at += kPieceBytes)
      pieces.push_back({i, {reinterpret_cast<const std::byte*>(at), std::min(kPieceBytes, end - at)}});
  }
  const abi::KernelCall call{.owner = pieces.data()};
  rt::Team(total > kPieceBytes ? threads : 1, nullptr, 0).run(readPiece, &call, std::ssize(pieces));
  std::vector<uint64_t> results(ranges.size());
  for (const Piece& piece : pieces) results[piece.range] = combineHash(results[piece.range], piece.checksum);
  return results;
}

}  // namespace

void defineFingerprints(nb::module_& module) {
  module.def("fingerprints", fingerprints, nb::call_guard<nb::gil_scoped_release>());
}

}  // namespace ingot::python
