// Inputs that are not dense and row-major. Strides count elements.
#pragma once

#include <ingot/runtime.h>

#include <cstddef>
#include <span>

namespace ingot::rt {

bool isRowMajor(const ingot_tensor& tensor, const int64_t* strides);
/// The functions below need this to be false.
bool reachOverflows(const ingot_tensor& tensor, const int64_t* strides);
/// False only if each dimension steps over all that the smaller strides reach.
bool mayOverlapItself(const ingot_tensor& tensor, const int64_t* strides);

// These take a tensor with elements that has the sizes of `dense`, and starts at `first`.

/// From its lowest byte to its highest.
std::span<const std::byte> reachOf(const ingot_tensor& dense, const void* first,
                                   std::span<const int64_t> strides);
/// Into `dense`, or out of it. No strides means row-major.
void copyStrided(const ingot_tensor& dense, void* first, std::span<const int64_t> strides, bool inward);

}  // namespace ingot::rt
