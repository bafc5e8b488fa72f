// An artifact in memory, as it passes between the two extensions and Python.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include <memory>
#include <span>

namespace ingot::python {

using ArtifactBytes =
    nanobind::ndarray<nanobind::numpy, const uint8_t, nanobind::ndim<1>, nanobind::c_contig>;

/// Shows Python the bytes that `owner` keeps alive.
inline ArtifactBytes lend(std::span<const std::byte> bytes, std::shared_ptr<const void> owner) {
  using Owner = std::shared_ptr<const void>;
  const nanobind::capsule keeper(new Owner(std::move(owner)),
                                 [](void* kept) noexcept { delete static_cast<Owner*>(kept); });
  return ArtifactBytes(reinterpret_cast<const uint8_t*>(bytes.data()), {bytes.size()}, keeper);
}

}  // namespace ingot::python
