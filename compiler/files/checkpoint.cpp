#include "compiler/files/checkpoint.h"

#include <filesystem>
#include <set>

#include "ir/formats/json/json.h"
#include "ir/support/error_context.h"

namespace ingot {

std::vector<std::string> checkpointFiles(std::string path,
                                         const std::function<std::string(const std::string&)>& read) {
  std::error_code ignored;
  if (std::filesystem::is_directory(path, ignored)) {
    const std::string whole = path + "/model.safetensors";
    if (std::filesystem::exists(whole, ignored)) return {whole};
    if (!std::filesystem::exists(whole + ".index.json", ignored))
      fail("{}: the folder has neither model.safetensors nor model.safetensors.index.json", path);
    path = whole + ".index.json";
  }
  if (!path.ends_with(".json")) return {path};
  const std::string text = read(path);
  const std::string folder = path.find('/') == std::string::npos ? "./" : path.substr(0, path.rfind('/') + 1);
  return withContext(path, [&] {
    std::set<std::string> files;
    for (const Json& entry : Json::parse(text)["weight_map"].members()) {
      const std::string shard = entry.toString();
      // An index from elsewhere must not be able to read files of its choosing.
      if (shard.find_first_of(std::string_view("/\0", 2)) != std::string::npos)
        fail("a shard must be a file beside the index, not {}", shard);
      files.insert(folder + shard);
    }
    return std::vector(files.begin(), files.end());
  });
}

}  // namespace ingot
