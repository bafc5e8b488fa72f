#include <unistd.h>

#include <cstdio>
#include <cstring>
#include <numeric>

#include "compiler/artifact/describe.h"
#include "compiler/files/output_file.h"
#include "ir/support/error.h"
#include "runtime/manifest.h"
#include "tests/runtime/handmade.h"

namespace ingot::test {
namespace {

using Bytes = std::vector<std::byte>;
using runtime::Program;
using testing::ElementsAre;
using testing::HasSubstr;

/// Positions in the table directory.
constexpr size_t kStepTable = 8;
constexpr size_t kBufferTable = 9;

format::Header& headerOf(Bytes& file) { return *reinterpret_cast<format::Header*>(file.data()); }

format::TableLocation& locationOf(Bytes& file, size_t table) {
  return reinterpret_cast<format::TableLocation*>(&file[headerOf(file).directoryOffset])[table];
}

void renewChecksum(Bytes& file) {
  const size_t end = std::clamp<size_t>(headerOf(file).manifestBytes, sizeof(format::Header), file.size());
  headerOf(file).checksum = format::checksum(std::span(file).first(end).subspan(format::kChecksummedFrom));
}

std::string loadError(const Bytes& file, ingot_status status = INGOT_ERROR_ARTIFACT, uint32_t flags = 0) {
  return refusal([&] { Program::fromMemory(file, nullptr, flags); }, status);
}

std::vector<float> runOnZeros(Program program) {
  runtime::Context context(std::move(program));
  std::array<float, 2> x{};
  give(context, "x", x.data(), {1, 2});
  context.run();
  return elements(context.output(0));
}

void save(const artifact::Contents& contents, const std::string& path) {
  OutputFile file(path);
  artifact::write(contents, [&](std::span<const std::byte> bytes) { file.write(bytes); });
  file.commit();
}

TEST(Artifact, ListsItsEntryPoints) {
  const Program program = artifact::load(addTwice());
  ASSERT_EQ(program.entries().size(), 1);
  EXPECT_STREQ(program.entries()[0]->name, "forward");
  const ingot_port_info& x = *runtime::inputs(*program.entries()[0])[0];
  EXPECT_STREQ(x.name, "x");
  EXPECT_EQ(x.dtype, INGOT_F32);
  EXPECT_THAT(std::vector(x.min_sizes, x.min_sizes + x.rank), ElementsAre(1, 2));
  EXPECT_THAT(std::vector(x.max_sizes, x.max_sizes + x.rank), ElementsAre(100000, 2));
  EXPECT_STREQ(x.size_formulas[0], "s0");
}

TEST(Artifact, AgreesWithTheCompilerOnDTypes) {
  for (int code = INGOT_BOOL; code <= INGOT_C128; ++code) {
    const auto dtype = static_cast<ingot_dtype>(code);
    EXPECT_EQ(ingot_dtype_name(dtype), shortName(artifact::fromRuntime(dtype)));
    EXPECT_EQ(ingot_dtype_size(dtype), byteSize(artifact::fromRuntime(dtype)));
  }
  EXPECT_THROW(artifact::toRuntime(DType::C32), Error);
}

TEST(Artifact, StreamsWhatItSerializesWithAlignedWeights) {
  artifact::Contents contents = addTwice();
  std::vector<float> large(1200001);
  std::iota(large.begin(), large.end(), 0.0F);
  contents.weights.insert(contents.weights.end(),
                          {floats("large", large), floats("empty", {}), floats("last", {3})});
  Bytes streamed;
  artifact::write(contents, [&](auto bytes) { streamed.insert(streamed.end(), bytes.begin(), bytes.end()); });
  EXPECT_TRUE(streamed == artifact::serialize(contents));
  EXPECT_EQ(headerOf(streamed).weightsOffset % 65536, 0);
  EXPECT_THAT(runOnZeros(Program::fromMemory(streamed, nullptr, INGOT_LOAD_CHECK_WEIGHTS)),
              ElementsAre(11, 22));
}

TEST(Artifact, ReplacingTheFileLeavesALoadedProgramAlone) {
  const std::string path = testing::TempDir() + "ingot-" + std::to_string(getpid()) + ".ingot";
  artifact::Contents contents = addTwice();
  save(contents, path);
  const Program before = Program::load(path);
  contents.weights[1] = floats("second", {30, 40});
  save(contents, path);
  EXPECT_THAT(runOnZeros(Program::load(path)), ElementsAre(31, 42));
  EXPECT_THAT(runOnZeros(before), ElementsAre(11, 22));
  std::remove(path.c_str());
  EXPECT_EQ(refusal([&] { Program::load(path); }, INGOT_ERROR_FILE),
            path + ": cannot open the file: No such file or directory");
  EXPECT_THAT(refusal([&] { Program::load(testing::TempDir()); }, INGOT_ERROR_FILE),
              HasSubstr("is a directory"));
}

TEST(Artifact, TakesTheFirstVariantThatCanRun) {
  artifact::Contents contents = addTwice();
  contents.variants = {jumpsTo({addRow}, "future"), jumpsTo({addRow}, "foreign")};
  contents.variants[0].features = {"avx9000", "warp"};
  contents.variants[1].architecture = "alpha";
  EXPECT_THAT(
      loadError(artifact::serialize(contents), INGOT_ERROR_UNSUPPORTED),
      HasSubstr("the code for future needs avx9000, warp; the code for foreign needs an alpha processor"));
  EXPECT_FALSE(artifact::describe(artifact::serialize(contents)).variants[0].runsHere);

  contents.variants.insert(contents.variants.end(),
                           {jumpsTo({addRow}, "plain"), jumpsTo({addRow}, "plainer")});
  EXPECT_STREQ(artifact::load(contents).info().cpu, "plain");
}

#ifdef __x86_64__
TEST(Artifact, FindsTheFeaturesThatTheCompilersLibraryFinds) {
#define EXPECT_FEATURE(name) EXPECT_EQ(rt::hasFeature(name), __builtin_cpu_supports(name) != 0) << (name)
  EXPECT_FEATURE("sse3");
  EXPECT_FEATURE("ssse3");
  EXPECT_FEATURE("sse4.1");
  EXPECT_FEATURE("sse4.2");
  EXPECT_FEATURE("popcnt");
  EXPECT_FEATURE("avx");
  EXPECT_FEATURE("avx2");
  EXPECT_FEATURE("bmi");
  EXPECT_FEATURE("bmi2");
  EXPECT_FEATURE("fma");
  EXPECT_FEATURE("avx512f");
  EXPECT_FEATURE("avx512bw");
  EXPECT_FEATURE("avx512cd");
  EXPECT_FEATURE("avx512dq");
  EXPECT_FEATURE("avx512vl");
  EXPECT_FEATURE("avx512vnni");
  EXPECT_FEATURE("avx512bf16");
  EXPECT_FALSE(rt::hasFeature("neon"));
}
#endif

TEST(Artifact, DescribesItself) {
  const artifact::Description all = artifact::describe(artifact::serialize(addTwice()), true);
  EXPECT_EQ(all.formatVersion, 1);
  EXPECT_THAT(all.devices, ElementsAre("cpu"));
  EXPECT_EQ(all.entries[0].arenaBytes, "8*s0 + 64");
  EXPECT_EQ(all.entries[0].steps, addTwice().entryPoints[0].steps.size());
  EXPECT_EQ(all.entries[0].outputs[0].sizes[0].range.max, 100000);
  EXPECT_EQ(all.weights[1].name, "second");
  EXPECT_EQ(all.weights[1].sizes[0].formula, "2");
  EXPECT_TRUE(all.variants[0].runsHere);
  EXPECT_THROW(artifact::describe(Bytes(100)), Error);
}

TEST(Artifact, WriterRefusesASizeThatNoInputDecides) {
  const Sym n = Sym::symbol("n");
  EXPECT_THROW(artifact::serialize(withKernels({}, {.inputs = {{.name = "x", .sizes = {n * n}}}})), Error);
}

TEST(Artifact, RefusesNewerFormatsByNumber) {
  Bytes file = artifact::serialize(addTwice());
  reinterpret_cast<format::Step*>(&file[locationOf(file, kStepTable).offset])->kind =
      format::Step::Kind::Count;
  renewChecksum(file);
  EXPECT_THAT(loadError(file, INGOT_ERROR_UNSUPPORTED), HasSubstr("step kind 7"));
  headerOf(file).version = 7;
  EXPECT_THAT(loadError(file, INGOT_ERROR_UNSUPPORTED), HasSubstr("format version 7"));
}

TEST(Artifact, SkipsMembersThatALaterWriterAppends) {
  Bytes file = artifact::serialize(addTwice());
  // Moves a table into the gap before the weights, with longer records.
  format::TableLocation& table = locationOf(file, kBufferTable);
  const format::TableLocation wider = {
      .offset = 32768, .count = table.count, .recordBytes = table.recordBytes + 12};
  std::memset(&file[wider.offset], 0xff, size_t{wider.count} * wider.recordBytes);
  for (size_t i = 0; i < table.count; ++i) {
    std::memcpy(&file[wider.offset + (i * wider.recordBytes)], &file[table.offset + (i * table.recordBytes)],
                table.recordBytes);
  }
  table = wider;
  headerOf(file).manifestBytes = headerOf(file).weightsOffset;
  renewChecksum(file);
  EXPECT_THAT(runOnZeros(Program::fromMemory(file)), ElementsAre(11, 22));
}

TEST(DamagedArtifact, ForeignAndTruncatedFilesAreNamedAsSuch) {
  const Bytes whole = artifact::serialize(addTwice());
  EXPECT_THAT(loadError({}), HasSubstr("the file is empty"));
  EXPECT_THAT(loadError(Bytes(999, std::byte{'x'})), HasSubstr("not an Ingot artifact"));
  for (const size_t size : {size_t{8}, size_t{63}, size_t{64}, size_t{500}, whole.size() - 1}) {
    EXPECT_THAT(loadError(Bytes(whole.data(), whole.data() + size)), HasSubstr("truncated")) << size;
  }
}

TEST(DamagedArtifact, AnyChangedByteOfManifestOrCodeIsFound) {
  Bytes file = artifact::serialize(addTwice());
  const rt::Manifest manifest = rt::readManifest(file);
  const auto flipEach = [&](size_t first, size_t count) {
    for (size_t at = first; at < first + count; ++at) {
      file[at] ^= std::byte{1};
      EXPECT_THROW(Program::fromMemory(file), runtime::Error) << at;
      file[at] ^= std::byte{1};
    }
  };
  flipEach(0, manifest.header.manifestBytes);
  flipEach(manifest.variants[0].imageOffset, manifest.variants[0].imageBytes);
}

TEST(DamagedArtifact, WeightsAreCheckedUnlessTrusted) {
  Bytes file = artifact::serialize(addTwice());
  file[headerOf(file).weightsOffset + 64] ^= std::byte{1};
  EXPECT_EQ(loadError(file, INGOT_ERROR_ARTIFACT, INGOT_LOAD_TRUST_WEIGHTS), "(no error)");
  EXPECT_THAT(loadError(file), HasSubstr("weight 'second'"));
  EXPECT_THAT(loadError(file, INGOT_ERROR_ARTIFACT, INGOT_LOAD_CHECK_WEIGHTS), HasSubstr("weight 'second'"));
}

// A faulty writer would give wrong tables a right checksum. Most of this test's force comes from sanitizers.
TEST(DamagedArtifact, WildIndicesAreRefusedDespiteARightChecksum) {
  artifact::Contents contents = addTwice();
  contents.entryPoints[0].guards = {{.condition = isLess(contents.entryPoints[0].inputs[0].sizes[0], 9)}};
  contents.states = {floats("state", {1})};
  Bytes whole = artifact::serialize(contents);
  int refused = 0;
  int tried = 0;
  for (size_t at = format::kChecksummedFrom; at + 4 <= headerOf(whole).manifestBytes; at += 4) {
    for (const uint32_t value : {2U, 0x7fffffffU, 0xffffffffU}) {
      Bytes file = whole;
      std::memcpy(&file[at], &value, sizeof value);
      renewChecksum(file);
      ++tried;
      try {
        runtime::Context context(Program::fromMemory(file, nullptr, INGOT_LOAD_CHECK_WEIGHTS));
        artifact::describe(file);
        std::array<float, 2> x{};
        give(context, "x", x.data(), {1, 2});
        context.output(0);
      } catch (const runtime::Error&) {
        ++refused;
      }
    }
  }
  EXPECT_GT(refused, tried / 2);
}

}  // namespace
}  // namespace ingot::test
