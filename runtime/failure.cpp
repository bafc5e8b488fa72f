#include "runtime/failure.h"

#include <cerrno>
#include <cstdarg>
#include <cstdio>
#include <system_error>

namespace ingot::rt {

// One copy of printf's formatting keeps the library small.
void fail(ingot_status status, const char* format, ...) {
  Failure failure;
  failure.status = status;
  va_list arguments;
  va_start(arguments, format);
  std::vsnprintf(failure.message.data(), failure.message.size(), format, arguments);
  va_end(arguments);
  throw Failure(failure);
}

void failWithErrno(ingot_status status, const char* action) {
  fail(status, "cannot %s: %s", action, std::generic_category().message(errno).c_str());
}

}  // namespace ingot::rt
