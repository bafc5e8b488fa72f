// Zip files, as .pt2 and .npz are.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "compiler/files/input_file.h"
#include "compiler/files/output_file.h"

struct zip;

namespace ingot {

class ZipArchive {
 public:
  /// Throws Error if the file is cut short or damaged, or is past the limits.
  explicit ZipArchive(InputFile file);
  ZipArchive(const ZipArchive&) = delete;
  ZipArchive& operator=(const ZipArchive&) = delete;
  ~ZipArchive();

  /// In the file's order, without folders.
  const std::vector<std::string>& names() const { return names_; }
  bool contains(const std::string& name) const { return indices_.contains(name); }
  /// Verifies the entry's checksum. An entry that is not compressed shares the archive's bytes.
  InputFile read(const std::string& name, uint64_t maxBytes = UINT64_MAX) const;

 private:
  struct Source;

  std::unique_ptr<Source> source_;
  std::unique_ptr<zip, void (*)(zip*)> archive_;
  std::vector<std::string> names_;
  std::map<std::string, uint64_t> indices_;
};

struct ZipEntry {
  std::string name;
  std::string content;
};

/// Stores the entries without compression and without the time of day.
void writeZip(OutputFile& file, const std::vector<ZipEntry>& entries);

}  // namespace ingot
