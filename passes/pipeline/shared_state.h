// Which buffers of several entry points are one state. An artifact knows a state by its name alone.
#pragma once

#include <span>
#include <string>
#include <utility>

#include "ir/graph/graph.h"
#include "passes/normalize/attribute_roles.h"

namespace ingot {

/// For named graphs whose attributes are the very tensors of the modules that they were captured from. Gives
/// a written tensor one name in all of them, which no other tensor has. Throws Error for separate tensors
/// with one name and one value, which may or may not be meant as one state.
void nameStatesByMemory(std::span<const std::pair<std::string, Graph*>> entries);

/// Throws Error if the graphs have a state's name in common, but seem to come from different modules.
void checkOneModule(const Graph& a, const Graph& b, const States& states);
/// Throws Error if `functional`, which was made from `captured`, reads a state's memory under another name.
void checkReadsStatesByName(const Graph& captured, const Graph& functional, const States& states);

}  // namespace ingot
