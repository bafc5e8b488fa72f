// Keeps a command from writing over what it reads.
#pragma once

#include <sys/stat.h>

#include <string>
#include <vector>

namespace ingot {

/// While one lives, OutputFile refuses each file that InputFile has opened on this thread, under any of its
/// names. Without one, the static functions do nothing.
class ProtectedInputs {
 public:
  ProtectedInputs();
  ProtectedInputs(const ProtectedInputs&) = delete;
  ProtectedInputs& operator=(const ProtectedInputs&) = delete;
  ~ProtectedInputs();

  static void add(const struct stat& file, const std::string& name);
  /// For a file that is part of an input, whether or not it is read.
  static void add(const std::string& path);
  /// Throws Error if the file is protected.
  static void refuse(const struct stat& file, const std::string& name);

 private:
  struct Input {
    dev_t device = 0;
    ino_t inode = 0;
    std::string name;
  };

  ProtectedInputs* outer_;
  std::vector<Input> inputs_;
};

}  // namespace ingot
