// A loaded model as an artifact again, with the weights that it was given and the state that it has now.
#pragma once

#include <deque>
#include <ingot/runtime.hpp>
#include <optional>

#include "compiler/artifact/layout.h"

namespace ingot::artifact {

/// It refers to the context's memory. Equal models give equal bytes. Failures throw rt::Failure.
class Snapshot {
 public:
  explicit Snapshot(runtime::Context& context);

  void write(const ByteSink& sink) const;
  /// The bytes and their owner. They are the loaded artifact's own if nothing has changed.
  std::pair<Layout::Bytes, std::shared_ptr<const void>> toMemory() const;

 private:
  runtime::Program program_;
  /// Prepared weights that were on a GPU.
  std::deque<std::vector<std::byte>> fetched_;
  /// Nothing if the loaded artifact says it all.
  std::optional<Layout> layout_;
};

}  // namespace ingot::artifact
