#include "runtime/poll.h"

#include "runtime/failure.h"
#include "runtime/processor.h"

namespace ingot::rt {

void Poll::ask() {
  // Later steps must not inherit a mode that the function sets.
  const DefaultFloatMode mode;
  if (function_(user_) != 0) fail(INGOT_ERROR_INTERRUPTED, "the call was interrupted");
  startCall();
}

}  // namespace ingot::rt
