#include <csignal>
#include <cstdlib>
#include <filesystem>

#include "compiler/files/tensor_file.h"
#include "compiler/files/zip_archive.h"
#include "compiler/model/model_file.h"
#include "ir/formats/text/parser.h"
#include "tests/ir/tensors.h"

namespace ingot::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

class Files : public testing::Test {
 protected:
  void SetUp() override { ASSERT_NE(::mkdtemp(folder_.data()), nullptr); }
  void TearDown() override { std::filesystem::remove_all(folder_); }

  std::string path(const std::string& name) const { return folder_ + "/" + name; }
  std::string contentOf(const std::string& name) const {
    return std::string(InputFile::open(path(name)).text());
  }
  auto fileCount() const { return std::distance(std::filesystem::directory_iterator(folder_), {}); }

 private:
  std::string folder_ = testing::TempDir() + "ingot-XXXXXX";
};

Tensor viewOf(const Tensor& base, Shape sizes, Shape strides, int64_t offset) {
  return Tensor::fromStorage(
      {.dtype = base.dtype(), .sizes = std::move(sizes), .strides = std::move(strides), .offset = offset},
      base.storage());
}

std::string tensorError(std::string_view bytes) {
  return errorOf([&] { readTensors(InputFile::fromText("t", bytes)); });
}

TEST_F(Files, AnOutputAppearsOnlyWhenCommitted) {
  writeFile(path("a"), "old");
  const InputFile reader = InputFile::open(path("a"));
  OutputFile(path("a")).write("abandoned");
  EXPECT_EQ(contentOf("a"), "old");
  writeFile(path("a"), "new");
  EXPECT_EQ(contentOf("a"), "new");
  EXPECT_EQ(reader.text(), "old");
  EXPECT_EQ(fileCount(), 1);
}

TEST_F(Files, AKillDuringAWriteLeavesTheOldOutputAndNothingElse) {
  writeFile(path("a"), "old");
  const auto dieWriting = [&] {
    OutputFile file(path("a"));
    file.write("half");
    std::raise(SIGKILL);
  };
  EXPECT_EXIT(dieWriting(), testing::KilledBySignal(SIGKILL), "");
  EXPECT_EQ(contentOf("a"), "old");
  EXPECT_EQ(fileCount(), 1);
}

TEST_F(Files, AnOutputKeepsLinksModesAndDevices) {
  writeFile(path("a"), "old");
  std::filesystem::permissions(path("a"), std::filesystem::perms::owner_all);
  std::filesystem::create_symlink(path("a"), path("link"));
  writeFile(path("link"), "new");
  EXPECT_EQ(contentOf("a"), "new");
  EXPECT_EQ(std::filesystem::status(path("a")).permissions(), std::filesystem::perms::owner_all);
  EXPECT_FALSE(OutputFile("/dev/null").isRegular());
  EXPECT_THAT(errorOf([&] { writeFile(path("none/a"), ""); }), HasSubstr("No such file or directory"));
}

TEST_F(Files, WritingToAnInputLeavesItsFileAlone) {
  writeFile(path("a"), "abc");
  InputFile::open(path("a")).bytes()[0] = std::byte{'x'};
  EXPECT_EQ(contentOf("a"), "abc");
}

TEST_F(Files, StoredZipEntriesAreMappedAndChecked) {
  const std::string large(700'000, 'x');
  OutputFile output(path("z"));
  writeZip(output, {{"empty", ""}, {"large", large}});
  output.commit();
  const InputFile file = InputFile::open(path("z"));
  const ZipArchive archive(file);
  EXPECT_EQ(archive.read("empty").size(), 0);
  EXPECT_EQ(archive.read("large").text().data(), file.text().data() + file.text().find(large));
  file.bytes()[600'000] = std::byte{'y'};
  EXPECT_THAT(errorOf([&] { archive.read("large"); }), HasSubstr("the entry large is damaged (CRC error)"));
}

TEST_F(Files, TensorsRoundTripAndEveryTruncationIsRefused) {
  const NamedTensors tensors = {{"a", viewOf(counting({6}), {3, 2}, {1, 3}, 0)},
                                {"b", counting({}, 7, DType::U8)},
                                {"c", counting({0, 2}, 0, DType::I64)}};
  for (const std::string name : {"t.safetensors", "t.npz"}) {
    writeTensors(path(name), tensors);
    const NamedTensors read = readTensors(InputFile::open(path(name)));
    ASSERT_EQ(read.size(), 3);
    EXPECT_THAT(valuesOf(read[0].tensor), ElementsAre(0, 3, 1, 4, 2, 5));
    EXPECT_THAT(valuesOf(read[1].tensor), ElementsAre(7));
    EXPECT_EQ(read[2].tensor.meta().str(), "i64[0, 2][2, 1]cpu");
  }
  writeTensors(path("t.npy"), {tensors[0]});
  for (const std::string name : {"t.safetensors", "t.npz", "t.npy"}) {
    const std::string whole = contentOf(name);
    for (size_t size = 0; size < whole.size(); ++size)
      EXPECT_THAT(tensorError(whole.substr(0, size)), HasSubstr("t: ")) << name << size;
  }
}

TEST_F(Files, NoTensorsAreStillAFile) {
  for (const std::string name : {"t.safetensors", "t.npz"}) {
    writeTensors(path(name), {});
    EXPECT_TRUE(readTensors(InputFile::open(path(name))).empty());
  }
}

TEST_F(Files, WhatAFormatCannotHoldLeavesNoFile) {
  EXPECT_THAT(errorOf([&] { writeTensors(path("t.npz"), {{"a", counting({1}, 0, DType::BF16)}}); }),
              HasSubstr("NumPy has no dtype bfloat16"));
  EXPECT_THAT(errorOf([&] { writeTensors(path("t.npy"), {}); }), HasSubstr("holds one tensor"));
  EXPECT_EQ(fileCount(), 0);
}

TEST(Safetensors, ChecksSizesAgainstOffsets) {
  const auto errorFor = [](std::string_view shape, std::string_view offsets) {
    const std::string index =
        fmt::format(R"({{"a": {{"dtype": "F32", "shape": {}, "data_offsets": {}}}}})", shape, offsets);
    return tensorError(static_cast<char>(index.size()) + std::string(7, '\0') + index + std::string(8, '\0'));
  };
  EXPECT_EQ(errorFor("[2]", "[0, 8]"), "(no error)");
  EXPECT_THAT(errorFor("[3]", "[0, 8]"), HasSubstr("takes 12 bytes"));
  EXPECT_THAT(errorFor("[2]", "[4, 12]"), HasSubstr("cut short"));
  EXPECT_THAT(errorFor("[-2, -1]", "[0, 8]"), HasSubstr("negative"));
  EXPECT_THAT(errorFor("[4611686018427387904, 4]", "[0, 0]"), HasSubstr("overflow"));
}

TEST_F(Files, WeightsKeepTheirTiesAndStrides) {
  Graph graph = parseText("def forward(self):\n  return ()").graph;
  const Tensor whole = counting({2, 3});
  const Tensor hidden = counting({8}, 10);
  graph.attributes["a"].tensor = viewOf(whole, {3, 2}, {1, 3}, 0);
  graph.attributes["b"].tensor = whole;
  graph.attributes["c"].tensor = viewOf(hidden, {2}, {2}, 1);
  graph.attributes["d"].tensor = viewOf(hidden, {2}, {1}, 3);
  graph.attributes["lone"].tensor = viewOf(counting({9}), {2, 2}, {1, 4}, 2);
  for (const GraphFormat format : {GraphFormat::Text, GraphFormat::Json}) {
    ASSERT_TRUE(saveModel(graph, path("m"), format));
    const Graph loaded = loadModel(InputFile::open(path("m"))).graph;
    for (const auto& [name, attribute] : graph.attributes) {
      EXPECT_EQ(loaded.attributes.at(name).tensor.meta(), attribute.tensor.meta());
      EXPECT_EQ(valuesOf(loaded.attributes.at(name).tensor), valuesOf(attribute.tensor));
    }
    EXPECT_EQ(tiedAttributes(loaded), (std::map<std::string, std::string>{{"b", "a"}, {"d", "c"}}));
    EXPECT_EQ(readTensors(InputFile::open(path("m.safetensors"))).size(), 3);
  }
}

TEST_F(Files, MissingWeightsAreInventedOnlyOnRequest) {
  const auto weight = [&](const std::string& file, WeightPolicy policy = WeightPolicy::Load) {
    writeFile(
        path("m.fx"),
        fmt::format("def forward(self):\n  # ingot: weights \"{}\"\n  w: \"f32[2]\" = self.w\n  return w",
                    file));
    return loadModel(InputFile::open(path("m.fx")), policy).graph.attributes.at("w");
  };
  EXPECT_THAT(weight("w.npz").whyMissing, HasSubstr("w.npz does not exist"));
  writeTensors(path("w.npz"), {{"other", counting({2})}});
  EXPECT_THAT(weight("w.npz").whyMissing, HasSubstr("has no entry"));
  EXPECT_FALSE(weight("w.npz").tensor.hasData());
  EXPECT_THAT(valuesOf(weight("w.npz", WeightPolicy::LoadOrInvent).tensor), testing::Each(testing::Gt(0)));
  writeTensors(path("w.npz"), {{"w", counting({3})}});
  EXPECT_THAT(errorOf([&] { weight("w.npz"); }), HasSubstr("w is f32[3], but the graph expects f32[2]"));
  EXPECT_THAT(errorOf([&] { weight(path("w.npz")); }), HasSubstr("beside the graph"));
}

}  // namespace
}  // namespace ingot::test
