#include "compiler/files/zip_archive.h"

#include <zip.h>

#include <algorithm>

#include "compiler/files/limits.h"
#include "ir/support/error.h"

namespace ingot {
namespace {

constexpr uint64_t kChunkBytes = 1U << 18U;

class ZipError {
 public:
  ZipError() { zip_error_init(&error_); }
  ZipError(const ZipError&) = delete;
  ZipError& operator=(const ZipError&) = delete;
  ~ZipError() { zip_error_fini(&error_); }
  zip_error_t* get() { return &error_; }
  std::string str() { return zip_error_strerror(&error_); }

 private:
  zip_error_t error_{};
};

void require(bool succeeded) {
  if (!succeeded) fail("cannot build the zip archive in memory");
}

}  // namespace

// libzip does not tell where an entry's data lie, so it reads through this source, whose position does.
struct ZipArchive::Source {
  InputFile file;
  uint64_t position = 0;
  ZipError error;

  static zip_int64_t serve(void* state, void* data, zip_uint64_t length, zip_source_cmd_t command) {
    Source& source = *static_cast<Source*>(state);
    switch (command) {
      case ZIP_SOURCE_SUPPORTS: return ZIP_SOURCE_SUPPORTS_SEEKABLE;
      case ZIP_SOURCE_OPEN: source.position = 0; return 0;
      case ZIP_SOURCE_READ: return source.read(static_cast<std::byte*>(data), length);
      case ZIP_SOURCE_SEEK: return source.seek(data, length);
      case ZIP_SOURCE_TELL: return static_cast<zip_int64_t>(source.position);
      case ZIP_SOURCE_STAT: return source.describe(*static_cast<zip_stat_t*>(data));
      case ZIP_SOURCE_ERROR: return zip_error_to_data(source.error.get(), data, length);
      default: return 0;
    }
  }

  zip_int64_t read(std::byte* data, uint64_t length) {
    const uint64_t count = std::min(length, file.size() - position);
    std::ranges::copy(file.bytes().subspan(position, count), data);
    position += count;
    return static_cast<zip_int64_t>(count);
  }

  zip_int64_t seek(void* request, uint64_t length) {
    const zip_int64_t target =
        zip_source_seek_compute_offset(position, file.size(), request, length, error.get());
    if (target < 0) return -1;
    position = static_cast<uint64_t>(target);
    return 0;
  }

  zip_int64_t describe(zip_stat_t& status) const {
    zip_stat_init(&status);
    status.size = file.size();
    status.valid = ZIP_STAT_SIZE;
    return sizeof(status);
  }
};

ZipArchive::ZipArchive(InputFile file)
    : source_(new Source{std::move(file)}), archive_(nullptr, zip_discard) {
  ZipError error;
  zip_source_t* source = zip_source_function_create(Source::serve, source_.get(), error.get());
  if (source != nullptr) archive_.reset(zip_open_from_source(source, ZIP_RDONLY, error.get()));
  if (!archive_) {
    zip_source_free(source);
    fail("the zip archive is truncated or damaged ({}); copy or save the file again", error.str());
  }
  const auto count = static_cast<uint64_t>(zip_get_num_entries(archive_.get(), 0));
  limits::check(count, limits::kZipEntries, "the zip archive", "entries");
  uint64_t allowance = limits::kUnpackedBytes + (limits::kUnpackedRatio * source_->file.size());
  for (uint64_t index = 0; index < count; ++index) {
    zip_stat_t status;
    if (zip_stat_index(archive_.get(), index, 0, &status) != 0 || status.size > allowance) {
      fail(
          "the zip archive unpacks to more than the limit of {} GiB plus {} times its size; store it without "
          "compression",
          limits::kUnpackedBytes >> 30U, limits::kUnpackedRatio);
    }
    allowance -= status.size;
    const char* stored = zip_get_name(archive_.get(), index, 0);
    std::string name = stored != nullptr ? stored : "";
    // Some Windows tools write backslashes, and macOS adds a folder of its own.
    std::ranges::replace(name, '\\', '/');
    if (name.empty() || name.ends_with('/') || name.starts_with("__MACOSX/")) continue;
    if (!indices_.emplace(name, index).second) fail("the zip archive holds {} twice", name);
    names_.push_back(std::move(name));
  }
}

ZipArchive::~ZipArchive() = default;

InputFile ZipArchive::read(const std::string& name, uint64_t maxBytes) const {
  const auto found = indices_.find(name);
  if (found == indices_.end()) fail("the archive has no entry {}", name);
  const std::unique_ptr<zip_file_t, decltype(&zip_fclose)> entry(
      zip_fopen_index(archive_.get(), found->second, 0), zip_fclose);
  zip_stat_t status;
  if (!entry || zip_stat_index(archive_.get(), found->second, 0, &status) != 0) {
    fail("cannot read the entry {} ({})", name, zip_strerror(archive_.get()));
  }
  limits::check(status.size, maxBytes, "the entry " + name, "bytes");

  // Reading to the end makes libzip verify the checksum. The buffer's pages are touched only as data arrive,
  // since the recorded size may be wrong.
  const bool isStored = status.comp_method == ZIP_CM_STORE;
  const std::shared_ptr<Storage> buffer = Storage::allocate(
      static_cast<int64_t>((isStored ? std::min(status.size, kChunkBytes) : status.size) + 1));
  uint64_t size = 0;
  uint64_t start = 0;
  while (size <= status.size) {
    const uint64_t kept = isStored ? 0 : size;
    const uint64_t wanted = std::min(status.size - size, kChunkBytes) + 1;
    const zip_int64_t count = zip_fread(entry.get(), buffer->bytes.data() + kept, wanted);
    if (count < 0) fail("the entry {} is damaged ({})", name, zip_file_strerror(entry.get()));
    if (count == 0) break;
    if (size == 0) start = source_->position - static_cast<uint64_t>(count);
    size += static_cast<uint64_t>(count);
  }
  if (size != status.size) fail("the entry {} is damaged (it does not have its recorded size)", name);
  if (isStored) return source_->file.slice(start, size);
  return {source_->file.name(), buffer->bytes.first(size), buffer};
}

void writeZip(OutputFile& file, const std::vector<ZipEntry>& entries) {
  if (entries.empty()) {
    // libzip writes nothing for an empty archive, which is just this end record.
    file.write(std::string("PK\5\6") + std::string(18, '\0'));
    return;
  }
  const std::unique_ptr<zip_source_t, decltype(&zip_source_free)> memory(
      zip_source_buffer_create(nullptr, 0, 0, nullptr), zip_source_free);
  require(memory != nullptr);
  std::unique_ptr<zip, void (*)(zip*)> archive(zip_open_from_source(memory.get(), ZIP_TRUNCATE, nullptr),
                                               zip_discard);
  require(archive != nullptr);
  zip_source_keep(memory.get());
  for (const ZipEntry& entry : entries) {
    constexpr zip_uint16_t kFirstDosDate = 0x21;
    zip_source_t* content = zip_source_buffer(archive.get(), entry.content.data(), entry.content.size(), 0);
    const zip_int64_t added = zip_file_add(archive.get(), entry.name.c_str(), content, ZIP_FL_ENC_UTF_8);
    if (added < 0) zip_source_free(content);
    require(added >= 0);
    const auto index = static_cast<zip_uint64_t>(added);
    require(zip_set_file_compression(archive.get(), index, ZIP_CM_STORE, 0) == 0);
    require(zip_file_set_dostime(archive.get(), index, 0, kFirstDosDate, 0) == 0);
  }
  require(zip_close(archive.get()) == 0);
  static_cast<void>(archive.release());  // NOLINT(bugprone-unused-return-value): zip_close has freed it.

  require(zip_source_open(memory.get()) == 0);
  std::vector<std::byte> chunk(kChunkBytes);
  while (const zip_int64_t count = zip_source_read(memory.get(), chunk.data(), chunk.size())) {
    require(count > 0);
    file.write(std::span(chunk).first(static_cast<size_t>(count)));
  }
}

}  // namespace ingot
