// Times candidate plans for the contractions on this machine.
#pragma once

#include "compiler/backends/back_end.h"

namespace ingot {

/// Leaves each kernel of the table with the hint that ran fastest inside the whole model.
void tune(KernelTable& table, std::span<const ScheduledEntry> entries, const BackEnd& backEnd,
          const CompileOptions& options);

}  // namespace ingot
