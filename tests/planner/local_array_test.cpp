#include "copyplan/planner/local_array.hpp"

#include "support/checks.hpp"

namespace copyplan {
namespace {

// The index of the array that each cell of a 1D allocation stores, or -1.
std::vector<int> stored_indices(const LocalArray& local) {
  std::vector<int> indices(local.layout.bytes(), -1);
  for (const LocalPiece& piece : local.pieces) {
    const Range window = piece.layout.window()[0];
    for (Index i = window.begin; i < window.end; ++i) {
      indices.at(piece.offset + piece.layout.offset(Box(i, i + 1))) = static_cast<int>(i);
    }
  }
  return indices;
}

TEST_CASE(
    "ghosts wrap as often as they must, or stop at the ends of an axis that is not periodic") {
  const Shape shape({3}, 1);
  const LocalArray wide = periodic_tile(shape, {1, 2}, {{5, 2}});
  CHECK(stored_indices(wide) == std::vector{2, 0, 1, 2, 0, 1, 2, 0});
  CHECK(wide.pieces.size() == 4);
  CHECK(wide.pieces[0].layout.window() == Box(0, 3));
  CHECK(stored_indices(periodic_tile(shape, {0, 2}, {{2, 2, false}})) ==
        std::vector{-1, -1, 0, 1, 2, -1});
  CHECK(stored_indices(periodic_tile(shape, {0, 1}, {{1, 0}}, {2})) == std::vector{2, -1, 0, -1});
}

TEST_CASE("a block-cyclic process has its blocks, which may be none") {
  const Shape shape({10, 4}, 8);
  const LocalArray local = block_cyclic(shape, {{3, 2, 1}, {2, 1}}, 0, 0, 7);
  CHECK(local.layout.window() == Box{{0, 4}, {0, 4}});
  CHECK(local.layout.strides() == Strides{8, 56});
  REQUIRE(local.pieces.size() == 2);
  CHECK(local.pieces[1].layout.window() == Box{{9, 10}, {0, 4}});
  CHECK(local.pieces[1].offset == 24);
  CHECK(block_cyclic(shape, {{8, 3}, {2, 2}}, 2, 0).pieces.empty());
}

TEST_CASE("a local array that cannot be is refused with the cause") {
  const Shape shape({10, 4}, 8);
  const Box tile{{0, 5}, {0, 4}};
  CHECK_REFUSED(invalid_argument, "for 1 axes", periodic_tile(shape, tile, {{1, 1}}));
  CHECK_REFUSED(invalid_argument, "outside", periodic_tile(shape, tile.grown(1), {{}, {}}));
  CHECK_REFUSED(too_large, "pieces", periodic_tile(shape, tile, {{9000, 0}, {9000, 0}}));
  CHECK_REFUSED(invalid_argument, "process column 2", block_cyclic(shape, {{}, {1, 2}}, 0, 2));
  CHECK_REFUSED(invalid_argument, "at least one row", block_cyclic(shape, {{0}, {}}, 0, 0));
  CHECK_REFUSED(invalid_argument, "10 local rows", block_cyclic(shape, {}, 0, 0, 9));
}

}  // namespace
}  // namespace copyplan
