#include "compiler/backends/cuda/tile.h"

#include <fmt/format.h>

#include <algorithm>

namespace ingot::cuda {

using loop::Expr;

std::string productType(DType staged, bool allowsTf32) {
  return fmt::format("{}()", staged == DType::F32 && allowsTf32 ? "tf32" : typeName(staged));
}

Tile::Tile(Writer& writer, std::string array, Span rows, Span columns, Point outer, std::vector<Expr> roots,
           int64_t threads)
    : writer_(writer),
      array_(std::move(array)),
      rows_(std::move(rows)),
      columns_(std::move(columns)),
      outer_(std::move(outer)),
      roots_(std::move(roots)),
      threads_(threads),
      alongRows_(!rows_.axes.empty() && prefers(rows_.axes.back(), columns_.axes.back(), roots_)),
      lanes_(lanesAlong((alongRows_ ? rows_ : columns_).axes.back(), roots_,
                        isHalf(roots_[0]->dtype) ? 8 : 4)) {}

std::string Tile::element(const Sym& row, const Sym& column) const {
  return fmt::format("{}[{}].at[{}]", array_, writer_.index(row), writer_.index(column));
}

void Tile::forEachPack(bool unrolls, const std::function<void(const Sym&, const Sym&, const Sym&)>& body) {
  const auto onePack = [&](const Sym& trip) {
    const Sym pack = writer_.define("pack", writer_.index(trip * threads_) + " + threadIdx.x", packs());
    writer_.when(writer_.inRange(pack, threads_), [&] {
      const Shape axes = loop::makeAxes(
          "x", alongRows_ ? Shape{columns_.count, rows_.count} : Shape{rows_.count, columns_.count});
      const Shape place = writer_.split(pack, axes, lanes_);
      body(trip, place[alongRows_ ? 1 : 0], place[alongRows_ ? 0 : 1]);
    });
  };
  unrolls ? writer_.unrolled("trip", trips(), onePack) : writer_.loop("trip", "0", trips(), 1, onePack);
}

void Tile::whenInside(const Sym& row, const Sym& column, const std::function<void(Point)>& body) {
  const Span& slow = alongRows_ ? columns_ : rows_;
  const Span& fast = alongRows_ ? rows_ : columns_;
  const Sym line =
      writer_.define("line", writer_.index(slow.first + (alongRows_ ? column : row)), countOf(slow.axes));
  const Sym item =
      writer_.define("item", writer_.index(*exactDiv(fast.first + (alongRows_ ? row : column), lanes_)),
                     *exactDiv(countOf(fast.axes), lanes_));
  writer_.when(both(writer_.inRange(line, slow.count), writer_.inRange(item, fast.count / lanes_)), [&] {
    const Point point = outer_.with(slow.axes, writer_.split(line, slow.axes));
    body(point.with(fast.axes, writer_.split(item, fast.axes, lanes_), lanes_));
  });
}

void Tile::declareRegisters() {
  registers_ = writer_.fresh("fetched");
  writer_.line("Pack<{}, {}> {}[{}];", typeName(roots_[0]->dtype), lanes_, registers_, trips());
}

void Tile::fetch() {
  forEachPack(true, [&](const Sym& trip, const Sym& row, const Sym& column) {
    const std::string pack = fmt::format("{}[{}]", registers_, writer_.index(trip));
    writer_.line("{} = {{}};", pack);
    whenInside(row, column, [&](const Point& point) {
      const Values values = Evaluator(writer_, point).evaluate(roots_[0]);
      writer_.line("{} = {{{{{}}}}};", pack, fmt::join(values, ", "));
    });
  });
}

void Tile::commit() {
  forEachPack(true, [&](const Sym& trip, const Sym& row, const Sym& column) {
    const std::string pack = fmt::format("{}[{}]", registers_, writer_.index(trip));
    if (!alongRows_) {
      writer_.line("storePack(&{}, {});", element(row, column), pack);
      return;
    }
    for (int64_t lane = 0; lane < lanes_; ++lane)
      writer_.line("{} = {}.at[{}];", element(row + lane, column), pack, lane);
  });
}

void Tile::drain(const std::function<void(const Point&, const Shape& rows)>& body) {
  forEachPack(false, [&](const Sym&, const Sym& row, const Sym& column) {
    whenInside(row, column, [&](Point point) {
      Shape rows;
      for (int64_t lane = 0; lane < lanes_; ++lane) {
        rows.push_back(alongRows_ ? row + lane : row);
        point.reduced.push_back(element(rows.back(), alongRows_ ? column : column + lane));
      }
      body(point, rows);
    });
  });
}

}  // namespace ingot::cuda
