// The discrete Fourier transform along the last dimension, in n log n time for any length.
#pragma once

#include "ir/dispatch/complex_parts.h"

namespace ingot::ops {

/// Not normalized. For real data, leave `x.imag` undefined.
Parts fourierTransform(const Parts& x, bool inverse);

}  // namespace ingot::ops
