#include "passes/normalize/decompose.h"

#include "ir/replay/retrace.h"

namespace ingot {

Graph decompose(const Graph& graph) { return Retrace(graph, Tracer::Level::Primitives).trace(); }

}  // namespace ingot
