#include "compiler/backends/cpu/matrix_unit.h"

namespace ingot::cpu {
namespace {

/// The sums are in the registers before these.
constexpr int64_t kLeftRegisters = 4;
constexpr int64_t kRightRegisters = 6;

/// The words of the record that `ldtilecfg` reads: each register's bytes in a row as 16 bits, and its rows as
/// 8.
constexpr int64_t kRowBytesAt = 4;
constexpr int64_t kRowsAt = 12;

void forEachSum(Evaluator& evaluator, const MatrixTile& tile,
                const std::function<void(int64_t strip, int64_t vector)>& body) {
  evaluator.when(tile.condition, [&] {
    for (int64_t strip = 0; strip < tile.strips; ++strip) {
      for (int64_t vector = 0; vector < tile.vectors; ++vector) body(strip, vector);
    }
  });
}

}  // namespace

void withMatrixUnit(Evaluator& evaluator, const Sym& rows, int64_t words, const std::function<void()>& body) {
  Builder& builder = evaluator.builder();
  const int64_t record = evaluator.reserveScratch(kMatrixSide);
  const auto set = [&](int64_t word, const Sym& value) {
    evaluator.storeScratch(record + word, builder.convert(evaluator.index(value), Element::I32));
  };
  evaluator.storeScratch(record + evaluator.lane(), builder.integer(0, Element::I32));
  constexpr int64_t kPalette = 1;
  set(0, kPalette);
  for (int64_t pair = 0; pair < 4; ++pair)
    set(kRowBytesAt + pair, 4 * (2 * pair == kLeftRegisters ? words : kMatrixSide) * 0x10001);
  set(kRowsAt, rows * 0x01010101);
  set(kRowsAt + 1, (rows * 0x0101) + (words * 0x01010000));
  builder.effect("llvm.x86.ldtilecfg", {evaluator.scratchAddress(record)});
  body();
  // Otherwise each switch of threads would save the registers.
  builder.effect("llvm.x86.tilerelease", {});
}

void multiply(Evaluator& evaluator, const loop::DotProduct& instruction, const MatrixTile& tile) {
  Builder& builder = evaluator.builder();
  const auto named = [&](int64_t number) { return builder.integer(number, Element::I8); };
  const auto load = [&](int64_t number, Value address, const Sym& stride, bool streams) {
    builder.effect(streams ? "llvm.x86.tileloaddt164" : "llvm.x86.tileloadd64",
                   {named(number), address, evaluator.index(stride * 4)});
  };
  forEachSum(evaluator, tile, [&](int64_t strip, int64_t vector) {
    builder.effect("llvm.x86.tilezero", {named((2 * strip) + vector)});
  });
  const Shape axes = loop::makeAxes("step", tile.depth);
  evaluator.sweep(axes, {}, {}, [&](const Point& point, const Values&) {
    Shape step;
    for (const Sym& axis : axes) step.push_back(loop::substitute(axis, point.axes, point.values));
    // Registers are not renamed, so each is loaded as late as it can be.
    forEachSum(evaluator, tile, [&](int64_t strip, int64_t vector) {
      if (vector == 0) load(kLeftRegisters + strip, tile.left(strip, step), tile.leftStride, false);
      if (strip == 0)
        load(kRightRegisters + vector, tile.right(vector, step), tile.rightStride, tile.streamsRight);
      builder.effect(instruction.intrinsic, {named((2 * strip) + vector), named(kLeftRegisters + strip),
                                             named(kRightRegisters + vector)});
    });
    if (tile.alongside) tile.alongside(step);
    return Values();
  });
  forEachSum(evaluator, tile, [&](int64_t strip, int64_t vector) {
    const Sym first = tile.sums + (((strip * tile.sumsStride) + vector) * kMatrixSide);
    builder.effect("llvm.x86.tilestored64", {named((2 * strip) + vector), evaluator.scratchAddress(first),
                                             builder.integer(tile.sumsStride * 4)});
  });
}

}  // namespace ingot::cpu
