// The files of a checkpoint. Python's runtime extension builds this too, so it has no Tensor.
#pragma once

#include <functional>
#include <string>
#include <vector>

namespace ingot {

/// `path` is a tensor file, the JSON index of a sharded checkpoint, or a folder that holds either as
/// transformers saves it. `read` gives the text of an index.
std::vector<std::string> checkpointFiles(std::string path,
                                         const std::function<std::string(const std::string&)>& read);

}  // namespace ingot
