// An entry is its contents, followed by the digest of its key and contents. It appears by renaming and is
// never written again, so there are no locks, and a reader keeps an entry that is replaced or evicted
// meanwhile.
#include "compiler/cache/cache_folder.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <chrono>
#include <cstdlib>
#include <filesystem>
#include <vector>

#include "compiler/files/output_file.h"
#include "ir/support/error.h"
#include "ir/support/hasher.h"

namespace ingot {
namespace {

namespace fs = std::filesystem;

constexpr size_t kDigestLength = 32;
constexpr std::string_view kExtension = ".entry";
/// No writer is silent for this long, so its temporary file was left by one that was killed.
constexpr std::chrono::hours kAbandonedAfter{1};

std::string_view environment(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

uint64_t parseLimit(std::string_view text) {
  uint32_t mebibytes = 0;
  const char* end = std::to_address(text.end());
  const auto parsed = std::from_chars(std::to_address(text.begin()), end, mebibytes);
  if (parsed.ec != std::errc() || parsed.ptr != end)
    fail("INGOT_CACHE_LIMIT_MB is '{}', but must be a whole number of mebibytes", text);
  return uint64_t{mebibytes} << 20U;
}

std::string entryPath(const std::string& folder, const std::string& key) {
  return fmt::format("{}/{}{}", folder, key, kExtension);
}

/// An entry is native code, so one that another user could have planted is not used.
bool isOwnFile(const std::string& path) {
  struct stat status = {};
  return ::lstat(path.c_str(), &status) == 0 && S_ISREG(status.st_mode) && status.st_uid == ::geteuid();
}

std::optional<InputFile> checkedContents(const InputFile& entry, const std::string& key) {
  if (entry.size() < kDigestLength) return std::nullopt;
  const InputFile contents = entry.slice(0, entry.size() - kDigestLength);
  Hasher hasher;
  hasher.addField(key);
  hasher.addBytes(contents.bytes());
  return entry.text().ends_with(hasher.finish()) ? std::optional(contents) : std::nullopt;
}

void markUsed(const std::string& path) {
  // The time that writing gives a file is too coarse to order entries by.
  std::error_code ignored;
  fs::last_write_time(path, fs::file_time_type::clock::now(), ignored);
}

struct Entry {
  fs::path path;
  fs::file_time_type used;
  uint64_t bytes = 0;
};

/// Leaves alone every file that the cache would not have made.
void trim(const CacheFolder& folder) {
  std::vector<Entry> entries;
  std::error_code gone;
  for (const fs::directory_entry& file : fs::directory_iterator(folder.path)) {
    const std::string name = file.path().filename();
    Entry entry{.path = file.path(), .used = file.last_write_time(gone)};
    if (!gone) entry.bytes = file.file_size(gone);
    if (gone) continue;
    if (name.find_first_not_of("0123456789abcdef") == kDigestLength &&
        name.substr(kDigestLength) == kExtension) {
      entries.push_back(std::move(entry));
    } else if (name.starts_with(".ingot-") && name.ends_with(".tmp") &&
               entry.used < fs::file_time_type::clock::now() - kAbandonedAfter) {
      fs::remove(entry.path, gone);
    }
  }
  std::ranges::sort(entries, std::greater<>(), &Entry::used);
  uint64_t total = 0;
  for (const Entry& entry : entries) {
    total += entry.bytes;
    if (total > folder.limitBytes) fs::remove(entry.path, gone);
  }
}

void writeEntry(const CacheFolder& folder, const std::string& key,
                const std::function<void(const artifact::ByteSink&)>& write) {
  // Entries hold the user's weights.
  if (fs::create_directories(folder.path)) fs::permissions(folder.path, fs::perms::owner_all);
  const std::string path = entryPath(folder.path, key);
  if (fs::exists(fs::symlink_status(path)) && !isOwnFile(path)) fs::remove(path);
  OutputFile file(path, ReplacedFile::Purpose::Cache);
  Hasher hasher;
  hasher.addField(key);
  write([&](std::span<const std::byte> bytes) {
    if (file.size() + bytes.size() + kDigestLength > folder.limitBytes) fail("the entry exceeds the limit");
    hasher.addBytes(bytes);
    file.write(bytes);
  });
  file.write(hasher.finish());
  file.commit();
  markUsed(path);
}

/// Returns whether the action succeeded. The cache only saves time, so its failures are nobody's error.
bool attempt(const std::function<void()>& action) {
  try {
    action();
    return true;
  } catch (const Error&) {
    return false;
  } catch (const fs::filesystem_error&) {
    return false;
  }
}

}  // namespace

std::optional<CacheFolder> CacheFolder::fromEnvironment() {
  CacheFolder folder{.path = std::string(environment("INGOT_CACHE_DIR"))};
  if (const auto limit = environment("INGOT_CACHE_LIMIT_MB"); !limit.empty())
    folder.limitBytes = parseLimit(limit);
  if (!folder.path.empty()) return folder;
  if (const auto base = environment("XDG_CACHE_HOME"); base.starts_with('/')) {
    folder.path = fmt::format("{}/ingot", base);
  } else if (const auto home = environment("HOME"); home.starts_with('/')) {
    folder.path = fmt::format("{}/.cache/ingot", home);
  } else {
    return std::nullopt;
  }
  return folder;
}

std::optional<InputFile> CacheFolder::find(const std::string& key) const {
  const std::string file = entryPath(path, key);
  std::optional<InputFile> contents;
  if (!isOwnFile(file) || !attempt([&] { contents = checkedContents(InputFile::open(file), key); }))
    return std::nullopt;
  if (contents) {
    markUsed(file);
  } else {
    ::unlink(file.c_str());
  }
  return contents;
}

bool CacheFolder::holds(const std::string& key) const { return isOwnFile(entryPath(path, key)); }

void CacheFolder::store(const std::string& key,
                        const std::function<void(const artifact::ByteSink&)>& write) const {
  attempt([&] { writeEntry(*this, key, write); });
  attempt([&] { trim(*this); });
}

}  // namespace ingot
