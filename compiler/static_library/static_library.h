// An artifact and the runtime as one static library, with a C header (docs/install.md).
#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <vector>

namespace ingot {

class StaticLibrary {
 public:
  /// For "out/libdigits.a" the header is "out/digits.h", and declares `ingot_load_digits`. `cpus` is as in
  /// CompileOptions. Throws Error if they mix architectures, or if someone else's file has the header's path.
  StaticLibrary(std::string path, const std::vector<std::string>& cpus);

  /// False for another architecture than this program's, since no runtime for that is at hand.
  bool holdsRuntime() const;
  /// Neither file is replaced until both are written.
  void write(std::span<const std::byte> artifact) const;

 private:
  std::string header() const;

  std::string path_;
  std::string headerPath_;
  std::string function_;
  std::string cpu_;
};

}  // namespace ingot
