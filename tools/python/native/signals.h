// Where Python's signal handlers can run, for both extensions.
#pragma once

#include <unistd.h>

namespace ingot::python {

/// Only the main thread runs them, so no other need wait for the GIL to ask.
inline bool takesSignals() { return gettid() == getpid(); }

}  // namespace ingot::python
