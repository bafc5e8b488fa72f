#include "compiler/files/protected_inputs.h"

#include <utility>

#include "ir/support/error.h"

namespace ingot {
namespace {

// Ambient, so that no reader or writer can forget to pass it on: that would cost a user the file.
thread_local ProtectedInputs* current = nullptr;

}  // namespace

ProtectedInputs::ProtectedInputs() : outer_(std::exchange(current, this)) {}
ProtectedInputs::~ProtectedInputs() { current = outer_; }

void ProtectedInputs::add(const struct stat& file, const std::string& name) {
  if (current != nullptr && S_ISREG(file.st_mode))
    current->inputs_.push_back({file.st_dev, file.st_ino, name});
}

void ProtectedInputs::add(const std::string& path) {
  if (struct stat file = {}; ::stat(path.c_str(), &file) == 0) add(file, path);
}

void ProtectedInputs::refuse(const struct stat& file, const std::string& name) {
  if (current == nullptr) return;
  for (const Input& input : current->inputs_) {
    if (input.device == file.st_dev && input.inode == file.st_ino)
      fail("writing {} would overwrite the input {}; give another output", name, input.name);
  }
}

}  // namespace ingot
