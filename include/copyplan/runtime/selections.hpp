#pragma once

#include <array>
#include <concepts>
#include <initializer_list>
#include <memory>
#include <ranges>
#include <span>
#include <vector>

#include "copyplan/planner/range.hpp"

// What an access can name besides `Ranges`.

namespace copyplan {

/// A tile and the cells around it, to be read as one view. On a periodic axis the halo wraps around
/// the array, and the view shows it at indices below 0 or past the last. On others it stops at the
/// array's edges.
struct Halo {
  using Widths = std::array<Index, kMaxRank>;

  Halo(const Box& around, Index width) : tile(around) { widths.fill(width); }
  /// With a width for each axis.
  Halo(const Box& around, const Widths& each) : tile(around), widths(each) {}

  Box tile;
  Widths widths{};
};

/// Rows of an array, that is indices along its first axis, to be seen side by side in the order of
/// the list: `view(0, column)` is in the first row that is listed. It is cheap to copy.
class Packed {
 public:
  /// From a list of row numbers, or of `Range`s of rows.
  template <std::ranges::input_range List>
  explicit Packed(const List& list) {
    for (const auto& member : list) add(member);
  }
  explicit Packed(std::initializer_list<Index> rows) : Packed(std::span(rows)) {}

  [[nodiscard]] std::span<const Range> ranges() const {
    return ranges_ ? std::span<const Range>(*ranges_) : std::span<const Range>();
  }

 private:
  void add(std::integral auto row) {
    // A negative number is out of bounds, and must not wrap around to an empty range.
    const Index index = static_cast<Index>(row) < kByteLimit ? static_cast<Index>(row) : kByteLimit;
    add(Range{index, index + 1});
  }
  void add(Range rows) {
    if (rows.begin == rows.end) return;
    const bool goes_on = !ranges_->empty() && ranges_->back().end == rows.begin;
    if (goes_on && !rows.empty() && !ranges_->back().empty()) {
      ranges_->back().end = rows.end;
    } else {
      ranges_->push_back(rows);
    }
  }

  std::shared_ptr<std::vector<Range>> ranges_ = std::make_shared<std::vector<Range>>();
};

}  // namespace copyplan
