// What the C API's opaque pointers point to, for Ingot's own programs.
#pragma once

#include "runtime/context.h"
#include "runtime/failure.h"

struct ingot_program {
  std::shared_ptr<const ingot::rt::Program> shared;
};

struct ingot_context {
  ingot::rt::Context context;
  ingot::rt::Message error{};
};
