// Laying out what subcommands print.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "ir/formats/json/json.h"
#include "ir/tensor/tensor.h"

namespace ingot::cli {

using Table = std::vector<std::vector<std::string>>;

/// Left-aligned columns, two spaces apart.
std::string formatTable(const Table& rows);
/// "1.5 MiB".
std::string formatBytes(uint64_t bytes);
/// "f32[1, 128]".
std::string formatType(DType dtype, const Shape& sizes);
std::string jsonStrings(const std::vector<std::string>& strings);

/// To standard output. Throws Error if that fails.
void printResult(std::string_view text);
void printResult(const JsonMembers& report);
/// To standard error.
void warn(std::string_view message);

}  // namespace ingot::cli
