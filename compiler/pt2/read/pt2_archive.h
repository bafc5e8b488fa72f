// The layout of a .pt2 zip: one program, and payloads that hold whole storages.
#pragma once

#include <map>
#include <memory>
#include <string>

#include "compiler/files/zip_archive.h"
#include "compiler/pt2/read/pt2_values.h"

namespace ingot::pt2 {

class Archive {
 public:
  Archive(const InputFile& file, bool readWeights);

  /// The ExportedProgram, in a schema version that is known.
  Json program() const;
  /// What `torch.export.save` was given as `extra_files`.
  std::map<std::string, std::string> extraFiles() const;
  /// Tied attributes share a storage. `recorded` stands in where the payload's own metadata is missing.
  Attribute attribute(const std::string& name, Attribute::Kind kind, const TensorMeta& recorded,
                      SizeReader& sizes);

 private:
  struct Payload {
    std::string folder;
    Json entry;
  };

  void findModel();
  void indexPayloads(const std::string& kind);
  Json readJson(const std::string& name) const;
  std::shared_ptr<Storage> storage(const std::string& path);

  ZipArchive zip_;
  bool readWeights_;
  /// The top folder, which is named after the file as it was first saved.
  std::string root_;
  std::string model_;
  std::map<std::string, Payload, std::less<>> payloads_;
  std::map<std::string, std::shared_ptr<Storage>> storages_;
};

}  // namespace ingot::pt2
