// Lets the command link until the driver and the passes exist.
#include "compiler/driver.h"
#include "ir/error.h"
#include "passes/graph_pipeline.h"

namespace ingot {
#ifdef INGOT_NO_DRIVER
artifact::Contents compile(const Graph&, const CompileOptions&) { fail("this build has no compiler"); }
std::string emit(const Graph&, EmitStage, const CompileOptions&) { fail("this build has no compiler"); }
#endif
#ifdef INGOT_NO_PASSES
std::span<const GraphPass> graphPasses() { return {}; }
#endif
}  // namespace ingot
