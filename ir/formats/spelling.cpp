#include "ir/formats/spelling.h"

#include <charconv>

#include "ir/formats/text/python_syntax.h"
#include "ir/support/error.h"

namespace ingot {

Device parseDevice(std::string_view text) {
  const size_t colon = text.find(':');
  Device device{.type = std::string(text.substr(0, colon))};
  bool isValid = python::isIdentifier(device.type);
  if (colon != std::string_view::npos) {
    const char* last = text.data() + text.size();
    int index = -1;
    isValid = isValid && std::from_chars(text.data() + colon + 1, last, index).ptr == last && index >= 0;
    device.index = index;
  }
  if (!isValid) fail("'{}' is not a device such as cpu or cuda:0", text);
  return device;
}

}  // namespace ingot
