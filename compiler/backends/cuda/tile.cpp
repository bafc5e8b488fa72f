#include "compiler/backends/cuda/tile.h"

#include <fmt/format.h>

#include <algorithm>

namespace ingot::cuda {

std::string productType(DType staged, bool allowsTf32) {
  return fmt::format("{}()", staged == DType::F32 && allowsTf32 ? "tf32" : typeName(staged));
}

int64_t lanesOfOperand(const loop::Operand& operand, const Sym& axis, int64_t most) {
  if (operand.format.together == 1) return lanesAlong(axis, {&operand.value, 1}, most);
  while (most > 1 && !exactDiv(axis.extent(), most)) most /= 2;
  return most;
}

Tile::Tile(const Site& site, std::string array, Span rows, Span columns, Point outer,
           const loop::Operand& operand)
    : writer_(site.writer),
      array_(std::move(array)),
      rows_(std::move(rows)),
      columns_(std::move(columns)),
      outer_(std::move(outer)),
      root_(operand.value),
      alongRows_(!rows_.axes.empty() && operand.format.together == 1 &&
                 prefers(rows_.axes.back(), columns_.axes.back(), {&root_, 1})),
      lanes_(
          lanesOfOperand(operand, (alongRows_ ? rows_ : columns_).axes.back(), isHalf(root_->dtype) ? 8 : 4)),
      isCopied_(root_.isDirectLoad() && !alongRows_ && !site.storage.isLocal(root_->buffer) &&
                lanes_ * byteSize(root_->dtype) >= 4) {}

std::string Tile::subscript(const Sym& row, const Sym& column) const {
  return fmt::format("[{}].at[{}]", writer_.index(row), writer_.index(column));
}

void Tile::forEachPack(bool unrolls, const std::function<void(const Sym&, const Sym&, const Sym&)>& body) {
  const auto onePack = [&](const Sym& trip) {
    const Sym pack = writer_.define("pack", writer_.index(trip * kBlockThreads) + " + threadIdx.x", packs());
    writer_.when(writer_.inRange(pack, kBlockThreads), [&] {
      const Shape axes = loop::makeAxes(
          "x", alongRows_ ? Shape{columns_.count, rows_.count} : Shape{rows_.count, columns_.count});
      const Shape place = writer_.split(pack, axes, lanes_);
      body(trip, place[alongRows_ ? 1 : 0], place[alongRows_ ? 0 : 1]);
    });
  };
  unrolls ? writer_.unrolled("trip", trips(), onePack) : writer_.loop("trip", "0", trips(), 1, onePack);
}

void Tile::whenInside(const Sym& row, const Sym& column, const std::function<void(Point)>& body,
                      const std::string& otherwise) {
  const Span& slow = alongRows_ ? columns_ : rows_;
  const Span& fast = alongRows_ ? rows_ : columns_;
  const Sym line =
      writer_.define("line", writer_.index(slow.first + (alongRows_ ? column : row)), countOf(slow.axes));
  const Sym item =
      writer_.define("item", writer_.index(*exactDiv(fast.first + (alongRows_ ? row : column), lanes_)),
                     *exactDiv(countOf(fast.axes), lanes_));
  const std::string inside =
      both(writer_.inRange(line, slow.count), writer_.inRange(item, fast.count / lanes_));
  writer_.when(inside, [&] {
    const Point point = outer_.with(slow.axes, writer_.split(line, slow.axes));
    body(point.with(fast.axes, writer_.split(item, fast.axes, lanes_), lanes_));
  });
  if (!inside.empty() && !otherwise.empty()) writer_.line("else {}", otherwise);
}

void Tile::declareRegisters() {
  if (isCopied_) return;
  registers_ = writer_.fresh("fetched");
  writer_.line("Pack<{}, {}> {}[{}];", typeName(root_->dtype), lanes_, registers_, trips());
}

void Tile::fetch() {
  forEachPack(true, [&](const Sym& trip, const Sym& row, const Sym& column) {
    const std::string place = array_ + subscript(row, column);
    const std::string pack = fmt::format("{}[{}]", registers_, writer_.index(trip));
    const auto take = [&](const Point& point) {
      Evaluator evaluator(writer_, point);
      if (isCopied_) {
        writer_.line("copyAsync<{}>(&{}, {});", lanes_ * byteSize(root_->dtype), place,
                     evaluator.addressOf(root_));
      } else {
        writer_.line("{} = {{{{{}}}}};", pack, fmt::join(evaluator.evaluate(root_), ", "));
      }
    };
    whenInside(row, column, take,
               isCopied_ ? fmt::format("storePack<{}>(&{}, {{}});", lanes_, place) : pack + " = {};");
  });
}

void Tile::commit() {
  if (isCopied_) return;
  forEachPack(true, [&](const Sym& trip, const Sym& row, const Sym& column) {
    const std::string pack = fmt::format("{}[{}]", registers_, writer_.index(trip));
    if (!alongRows_) {
      writer_.line("storePack(&{}{}, {});", array_, subscript(row, column), pack);
      return;
    }
    for (int64_t lane = 0; lane < lanes_; ++lane)
      writer_.line("{}{} = {}.at[{}];", array_, subscript(row + lane, column), pack, lane);
  });
}

void Tile::drain(const std::function<void(const Point&, const Shape&, const Values&)>& body) {
  forEachPack(false, [&](const Sym&, const Sym& row, const Sym& column) {
    whenInside(row, column, [&](const Point& point) {
      Shape rows;
      Values subscripts;
      for (int64_t lane = 0; lane < lanes_; ++lane) {
        rows.push_back(alongRows_ ? row + lane : row);
        subscripts.push_back(subscript(rows.back(), alongRows_ ? column : column + lane));
      }
      body(point, rows, subscripts);
    });
  });
}

}  // namespace ingot::cuda
