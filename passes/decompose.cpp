#include "passes/decompose.h"

#include "ir/retrace.h"

namespace ingot {

Graph decompose(const Graph& graph) { return Retrace(graph, Tracer::Level::Primitives).trace(); }

}  // namespace ingot
