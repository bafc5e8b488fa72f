// Ingot's C++ API (docs/tracing.md, docs/subclasses.md).
//
// The public names are those that the headers beside this one declare or list. Every header whose path does
// not start with `ingot/` is internal: do not include it, and expect whatever else it declares to change.
#pragma once

#include <ingot/digest.h>
#include <ingot/operator.h>
#include <ingot/subclass.h>
#include <ingot/tensor.h>
#include <ingot/trace.h>
