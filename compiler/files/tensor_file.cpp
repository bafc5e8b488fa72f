#include "compiler/files/tensor_file.h"

#include "compiler/files/file_kind.h"
#include "compiler/files/numpy.h"
#include "compiler/files/safetensors.h"
#include "ir/support/error_context.h"

namespace ingot {

NamedTensors readTensors(const InputFile& file) {
  return withContext(file.name(), [&]() -> NamedTensors {
    switch (const FileKind kind = identify(file)) {
      case FileKind::Safetensors: return readSafetensors(file);
      case FileKind::Npz: return readNpz(file);
      case FileKind::Npy: return {{.tensor = readNpy(file)}};
      default: refuseFile(kind, "tensors in a safetensors, .npz or .npy file");
    }
  });
}

void writeTensors(const std::string& path, const NamedTensors& tensors) {
  OutputFile file(path);
  if (path.ends_with(".npy")) {
    if (tensors.size() != 1) {
      fail("{}: a .npy file holds one tensor, but there are {}; use .npz or .safetensors", path,
           tensors.size());
    }
    file.write(encodeNpy(tensors[0].tensor));
  } else if (path.ends_with(".npz")) {
    writeNpz(file, tensors);
  } else {
    writeSafetensors(file, tensors);
  }
  file.commit();
}

}  // namespace ingot
