// The passes that bring a captured graph into the form that compiling needs.
#pragma once

#include "ir/replay/retrace.h"

namespace ingot {

/// Throws one Error that lists every unknown operator, unsupported dtype, tensor subclass, input that is not
/// a tensor, and weight without data.
void checkSupported(const Graph& graph);

/// Adds the casts and `dtype` arguments that PyTorch implies while its default dtype is `dtype`. A graph does
/// not record that, and Ingot's operators take it to be f32.
Graph spellOutDefaultDtype(const Graph& graph, DType dtype);

/// Puts every tensor on the CPU. A program runs on the one device that it is compiled for, wherever its model
/// was when it was captured.
Graph forgetDevices(const Graph& graph);

/// Gives some size symbols values, which makes their dimensions static.
Graph fixSizes(const Graph& graph, const std::map<std::string, int64_t>& sizes);

/// `squeeze()` removes a dynamic size whenever that is 1, which a graph cannot do, so such calls are refused.
/// This lifts the refusal where a reshape restores the rank before anything could tell.
Graph settleSqueezes(const Graph& graph);

/// Replaces each known operator by its primitives. Writes stay, as prim.write.
inline Graph decompose(const Graph& graph) { return Retrace(graph, Tracer::Level::Primitives).trace(); }

/// Removes every write. The final values of changed inputs and attributes become outputs. Operators that
/// write nothing keep their names.
///
/// An unknown operator is taken to follow ATen's conventions: it writes its first argument if its name ends
/// in an underscore, and its `out` argument, and otherwise gives fresh results.
Graph functionalize(const Graph& graph);

/// Returns each number as a tensor without dimensions, and leaves out each None. Sizes must be Syms already.
Graph makeOutputsTensors(const Graph& graph);

}  // namespace ingot
