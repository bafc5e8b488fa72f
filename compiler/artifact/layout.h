// Where everything goes in an artifact's file. It needs only the runtime, so a loaded model can be saved too.
#pragma once

#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "runtime/manifest.h"
#include "runtime/memory.h"

namespace ingot::artifact {

using ByteSink = std::function<void(std::span<const std::byte>)>;

class Layout {
 public:
  using Bytes = std::span<const std::byte>;

  /// Fills in the tables' offsets and the tensors' checksums. `images` has the code of each variant, and
  /// `tensors` the bytes of each weight, state and first state, which are empty for a state of zeros. Those
  /// bytes must outlive this.
  Layout(rt::Manifest tables, std::span<const Bytes> images, std::span<const Bytes> tensors);
  Layout(const Layout&) = delete;
  Layout& operator=(const Layout&) = delete;
  ~Layout() = default;

  size_t size() const { return end_; }
  /// Fills `window` with the file's bytes from `start` on.
  void read(uint64_t start, std::span<std::byte> window) const;
  /// Hands the file to `sink` in order, piece by piece.
  void write(const ByteSink& sink) const;
  /// Aligned so that the runtime can use the bytes where they lie. Throws runtime::Error.
  std::shared_ptr<rt::Memory> toMemory() const;

 private:
  /// The bytes that belong at an offset of the file. What lies between pieces is zero.
  struct Piece {
    uint64_t offset = 0;
    Bytes bytes;
  };

  uint64_t take(uint64_t bytes, uint64_t alignment);
  void placeTables();
  void placeTensors(std::span<const Bytes> tensors);
  void encodeManifest();

  rt::Manifest tables_;
  std::vector<format::TableLocation> directory_;
  std::vector<std::byte> manifest_;
  std::vector<Piece> pieces_;
  uint64_t end_ = 0;
};

}  // namespace ingot::artifact
