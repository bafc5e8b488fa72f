#include "compiler/pt2/read/pt2_archive.h"

#include <fmt/format.h>

#include <algorithm>

#include "ir/support/error_context.h"

namespace ingot::pt2 {
namespace {

constexpr int64_t kSchemaMajor = 8;
constexpr uint64_t kMaxWordBytes = 1024;

}  // namespace

Archive::Archive(const InputFile& file, bool readWeights) : zip_(file), readWeights_(readWeights) {
  findModel();
  const auto differs = [&](const std::string& name, std::string_view word) {
    return zip_.contains(root_ + name) && !zip_.read(root_ + name, kMaxWordBytes).text().starts_with(word);
  };
  if (differs("archive_version", "0"))
    fail(
        "a newer PyTorch saved this model, in an archive layout that is not known; upgrade Ingot, or export "
        "with an older PyTorch");
  if (differs("byteorder", "little"))
    fail("the model was saved on a big-endian machine; export it on a little-endian one");
  indexPayloads("weights");
  indexPayloads("constants");
}

void Archive::findModel() {
  constexpr std::string_view kMarker = "archive_format";
  constexpr std::string_view kExtension = ".json";
  const auto marker =
      std::ranges::find_if(zip_.names(), [&](const std::string& name) { return name.ends_with(kMarker); });
  if (marker == zip_.names().end()) fail("the archive has no {} entry", kMarker);
  root_ = marker->substr(0, marker->size() - kMarker.size());

  const std::string folder = root_ + "models/";
  std::vector<std::string> models;
  for (const std::string& name : zip_.names()) {
    if (!name.starts_with(folder) || !name.ends_with(kExtension)) continue;
    models.push_back(name.substr(folder.size(), name.size() - folder.size() - kExtension.size()));
  }
  if (models.empty()) fail("the archive holds no exported program");
  if (models.size() > 1 && std::ranges::count(models, "model") == 0) {
    fail("the archive holds several programs ({}); save one with torch.export.save", fmt::join(models, ", "));
  }
  model_ = models.size() == 1 ? models[0] : "model";
}

void Archive::indexPayloads(const std::string& kind) {
  const std::string folder = fmt::format("data/{}/", kind);
  const std::string index = fmt::format("{}{}_{}_config.json", folder, model_, kind);
  if (!zip_.contains(root_ + index)) return;
  for (const Json& entry : readJson(index)["config"].members())
    payloads_.emplace(entry.key(), Payload{folder, entry});
}

Json Archive::readJson(const std::string& name) const {
  const InputFile entry = zip_.read(root_ + name, Json::kMaxBytes);
  return withContext(name, [&] { return Json::parse(entry.text()); });
}

std::map<std::string, std::string> Archive::extraFiles() const {
  const std::string folder = root_ + "extra/";
  std::map<std::string, std::string> files;
  for (const std::string& name : zip_.names()) {
    if (name.starts_with(folder))
      files.emplace(name.substr(folder.size()), zip_.read(name, Json::kMaxBytes).text());
  }
  return files;
}

Json Archive::program() const {
  const Json program = readJson(fmt::format("models/{}.json", model_));
  const Json version = program["schema_version"];
  // Minor versions only add to the schema, and what is not known is refused where it is met.
  if (const int64_t major = version["major"].toInt(); major != kSchemaMajor) {
    fail("PyTorch {} saved this model in export schema {}.{}, but Ingot reads schema {}.x; {}",
         program.stringOr("torch_version", "?"), major, version["minor"].toInt(), kSchemaMajor,
         major > kSchemaMajor ? "upgrade Ingot, or export with an older PyTorch"
                              : "export it again with PyTorch 2.11 or newer");
  }
  return program;
}

std::shared_ptr<Storage> Archive::storage(const std::string& path) {
  std::shared_ptr<Storage>& storage = storages_[path];
  if (!storage)
    storage = readWeights_ ? zip_.read(root_ + path).toStorage(sizeof(int64_t)) : std::make_shared<Storage>();
  return storage;
}

Attribute Archive::attribute(const std::string& name, Attribute::Kind kind, const TensorMeta& recorded,
                             SizeReader& sizes) {
  const auto missing = [&](std::string why, std::shared_ptr<Storage> shared = nullptr) {
    return Attribute{.kind = kind,
                     .tensor = Tensor::withoutData(recorded, std::move(shared)),
                     .whyMissing = std::move(why)};
  };
  const auto found = payloads_.find(name);
  if (found == payloads_.end())
    return missing("the file holds no raw data for it; export the model with PyTorch 2.11 or newer");
  const auto& [folder, entry] = found->second;
  const std::string path = folder + entry["path_name"].toString();
  if (entry["use_pickle"].toBool()) {
    // The pickle's bytes are kept for the graph's digest.
    return missing(
        "it is stored as a pickle, as tensor subclasses are, and Ingot never executes those; in Python, "
        "give the model to ingot.compile, which unwraps subclasses, and save the result",
        storage(path));
  }
  const TensorMeta meta = sizes.tensor(entry["tensor_meta"]).tensor;
  if (meta.dtype != recorded.dtype || meta.sizes != recorded.sizes)
    fail("it is stored as {}, but the graph expects {}", meta.str(), recorded.str());
  const std::shared_ptr<Storage> bytes = storage(path);
  if (!readWeights_) return missing("the weights were not read", bytes);
  if (bytes->bytes.empty() && meta.numel() != 0) {
    return missing(
        "the model was exported on the meta device or from fake tensors; export it with real weights");
  }
  return {.kind = kind, .tensor = Tensor::fromStorage(meta, bytes)};
}

}  // namespace ingot::pt2
