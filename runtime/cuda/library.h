// Opens NVIDIA's libraries when an artifact first needs them.
#pragma once

#include <string>
#include <vector>

namespace ingot::rt::cuda {

/// Where pip puts NVIDIA's libraries, if it installed this one too.
std::vector<std::string> foldersOfPip();

/// Opens the file that the environment variable `override` names, or else `name`. Throws Failure, with
/// `subject` for what is missing.
void* openLibrary(const char* name, const char* override, const char* subject);
void* findFunction(void* library, const char* name, const char* subject);

template <typename Table>
Table openTable(const char* name, const char* override, const char* subject) {
  void* library = openLibrary(name, override, subject);
  Table table;
  table.forEach([&]<typename Function>(const char* symbol, Function*& function) {
    function = reinterpret_cast<Function*>(findFunction(library, symbol, subject));
  });
  return table;
}

}  // namespace ingot::rt::cuda
