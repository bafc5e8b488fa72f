#include <sys/stat.h>

#include <filesystem>
#include <fstream>
#include <thread>

#include "compiler/cache/build_identity.h"
#include "compiler/cache/cached_compile.h"
#include "tests/ir/tensors.h"

namespace ingot::test {
namespace {

namespace fs = std::filesystem;

class Cache : public testing::Test {
 protected:
  Cache() : root(testing::TempDir() + "ingot-cache-XXXXXX") {
    EXPECT_NE(::mkdtemp(root.data()), nullptr);
    folder.path = root + "/cache";
  }
  ~Cache() override { fs::remove_all(root); }

  static std::string key(int number) { return fmt::format("{:032x}", number); }
  std::string entry(int number) const { return folder.path + "/" + key(number) + ".entry"; }
  void store(int number, const std::string& text) const {
    folder.store(key(number), [&](const artifact::ByteSink& sink) { sink(std::as_bytes(std::span(text))); });
  }
  std::string find(int number) const {
    const std::optional<InputFile> found = folder.find(key(number));
    return found ? std::string(found->text()) : "(miss)";
  }
  ptrdiff_t fileCount() const { return std::distance(fs::directory_iterator(folder.path), {}); }

  std::string root;
  CacheFolder folder;
};

TEST_F(Cache, KeepsEntriesByKeyInAPrivateFolder) {
  EXPECT_EQ(find(1), "(miss)");
  store(1, "one");
  store(2, "two");
  EXPECT_EQ(find(1), "one");
  EXPECT_EQ(find(2), "two");
  EXPECT_EQ(fs::status(folder.path).permissions(), fs::perms::owner_all);
}

TEST_F(Cache, MissesAndRemovesAnEntryWithAnyByteChangedOrLost) {
  store(1, "contents");
  const auto size = static_cast<int>(fs::file_size(entry(1)));
  for (int position = 0; position < size; ++position) {
    std::fstream(entry(1), std::ios::in | std::ios::out).seekp(position).put('#');
    EXPECT_EQ(find(1), "(miss)") << position;
    EXPECT_EQ(fileCount(), 0);
    store(1, "contents");
    fs::resize_file(entry(1), position);
    EXPECT_EQ(find(1), "(miss)") << position;
    store(1, "contents");
  }
  fs::copy_file(entry(1), entry(2));
  EXPECT_EQ(find(2), "(miss)");
}

TEST_F(Cache, ReplacesWhatIsNotAFile) {
  store(1, "one");
  ASSERT_EQ(::mkfifo(entry(2).c_str(), 0600), 0);
  fs::create_symlink(entry(1), entry(3));
  for (const int number : {2, 3}) {
    EXPECT_EQ(find(number), "(miss)");
    store(number, "new");
    EXPECT_EQ(find(number), "new");
  }
  EXPECT_EQ(find(1), "one");
}

TEST_F(Cache, EvictsTheLeastRecentlyUsed) {
  folder.limitBytes = 3500;
  const std::string text(1000, 'x');
  for (const int number : {1, 2, 3}) store(number, text);
  const std::optional<InputFile> held = folder.find(key(2));
  find(3);
  find(1);
  store(4, text);
  EXPECT_EQ(find(2), "(miss)");
  EXPECT_EQ(held->text(), text);
  store(5, std::string(4000, 'x'));
  EXPECT_EQ(fileCount(), 3);
  for (const int number : {1, 3, 4}) EXPECT_EQ(find(number), text);
}

TEST_F(Cache, RemovesOnlyItsOwnLeftovers) {
  store(1, "one");
  for (const char* name : {".ingot-1-0.tmp", ".ingot-2-0.tmp", "notes.entry"}) {
    std::ofstream(folder.path + "/" + name) << "text";
  }
  for (const char* name : {".ingot-1-0.tmp", "notes.entry"}) {
    fs::last_write_time(folder.path + "/" + name, fs::file_time_type::clock::now() - std::chrono::hours(2));
  }
  folder.limitBytes = 0;
  store(2, "two");
  EXPECT_EQ(fileCount(), 2);
  EXPECT_TRUE(fs::exists(folder.path + "/.ingot-2-0.tmp") && fs::exists(folder.path + "/notes.entry"));
}

TEST_F(Cache, GivesWholeEntriesOrNoneWhileOthersWriteAndEvict) {
  folder.limitBytes = 250'000;
  const auto textOf = [](int number) { return std::string(100'000, static_cast<char>('a' + number)); };
  std::vector<std::jthread> threads;
  for (int thread = 0; thread < 4; ++thread) {
    threads.emplace_back([&, thread] {
      for (int round = 0; round < 50; ++round) {
        const int number = (round + thread) % 4;
        store(number, textOf(number));
        const std::string found = find(number);
        EXPECT_TRUE(found == textOf(number) || found == "(miss)");
      }
    });
  }
  threads.clear();
  EXPECT_LE(fileCount(), 2);
}

Graph scaledBy(double weight) {
  return traceOf({f32({2})}, [&](Tracer&, const Tensors& x) { return Args{x[0] * counting({2}, weight)}; });
}

std::string bytesOf(const CompileResult& result) {
  std::string text;
  result.write([&](auto bytes) { text.append(reinterpret_cast<const char*>(bytes.data()), bytes.size()); });
  return text;
}

TEST_F(Cache, ServesACompileUntilTheGraphOrTheTargetChanges) {
  ASSERT_TRUE(buildIdentity());
  const CompileResult first = compileCached(scaledBy(1), {}, folder);
  const CompileResult second = compileCached(scaledBy(1), {.cpus = {"native"}}, folder);
  EXPECT_FALSE(first.fromCache());
  EXPECT_TRUE(second.fromCache());
  EXPECT_TRUE(bytesOf(first) == bytesOf(second));
  EXPECT_EQ(second.load().entries().size(), 1);
  EXPECT_FALSE(compileCached(scaledBy(2), {}, folder).fromCache());
  EXPECT_FALSE(compileCached(scaledBy(1), {.cpus = {"aarch64"}}, folder).fromCache());
  EXPECT_FALSE(compileCached(scaledBy(1), {}, std::nullopt).fromCache());
}

TEST_F(Cache, ThatCannotBeWrittenDoesNotFailACompile) {
  std::ofstream(folder.path) << "a file in the folder's place";
  EXPECT_EQ(compileCached(scaledBy(1), {}, folder).load().entries().size(), 1);
}

}  // namespace
}  // namespace ingot::test
