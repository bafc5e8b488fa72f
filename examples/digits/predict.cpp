// Classifies 8x8 images of digits with a compiled model, and shows each above its prediction.
//
//   ingot_digits digits.ingot samples.txt
#include <ingot/runtime.hpp>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdio>
#include <fstream>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace {

constexpr size_t kSide = 8;
constexpr float kFullInk = 16;
constexpr size_t kImagesPerLine = 5;

using Image = std::array<float, kSide * kSide>;

struct Prediction {
  int digit;
  float probability;
  double microseconds;
};

std::vector<Image> readImages(const std::string& path) {
  std::ifstream file(path);
  std::vector<Image> images;
  while (file >> std::ws && !file.eof()) {
    for (float& pixel : images.emplace_back()) file >> pixel;
  }
  if (file.fail() || images.empty()) {
    throw std::runtime_error(path + ": cannot read images of 64 numbers each");
  }
  return images;
}

Prediction classify(ingot::runtime::Context& context, Image image) {
  const std::array<int64_t, 4> sizes = {1, 1, kSide, kSide};
  std::array<float, 10> probabilities{};
  context.bindInput("image", {image.data(), INGOT_F32, sizes.size(), sizes.data()});
  context.bindOutput("out", std::as_writable_bytes(std::span(probabilities)));

  const auto start = std::chrono::steady_clock::now();
  context.run();
  const std::chrono::duration<double, std::micro> elapsed = std::chrono::steady_clock::now() - start;

  const auto best = std::max_element(probabilities.begin(), probabilities.end());
  return {static_cast<int>(best - probabilities.begin()), *best, elapsed.count()};
}

void printSideBySide(std::span<const Image> images) {
  constexpr std::string_view kShades = " .:+#";
  for (size_t row = 0; row < kSide; ++row) {
    std::string line;
    for (const Image& image : images) {
      for (const float pixel : std::span(image).subspan(row * kSide, kSide)) {
        const float darkness = std::clamp(pixel / kFullInk, 0.0F, 0.99F);
        line.append(2, kShades[static_cast<size_t>(darkness * kShades.size())]);
      }
    }
    std::puts(line.c_str());
  }
}

void classifyAll(ingot::runtime::Context& context, std::span<const Image> images) {
  std::vector<double> times;
  for (size_t first = 0; first < images.size(); first += kImagesPerLine) {
    const auto line = images.subspan(first, std::min(kImagesPerLine, images.size() - first));
    printSideBySide(line);
    for (const Image& image : line) {
      const Prediction prediction = classify(context, image);
      std::printf("   %d (%5.1f%%)   ", prediction.digit, 100 * prediction.probability);
      times.push_back(prediction.microseconds);
    }
    std::printf("\n\n");
  }
  const double firstTime = times.front();
  std::sort(times.begin(), times.end());
  std::printf("%zu images: %.1f us for the first, %.1f us at the median\n", times.size(), firstTime,
              times[times.size() / 2]);
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 3) {
    std::fprintf(stderr, "usage: %s ARTIFACT IMAGES\n", argv[0]);
    return 2;
  }
  try {
    ingot::runtime::Context context(ingot::runtime::Program::load(argv[1]));
    classifyAll(context, readImages(argv[2]));
  } catch (const std::exception& error) {
    std::fprintf(stderr, "error: %s\n", error.what());
    return 1;
  }
  return 0;
}
