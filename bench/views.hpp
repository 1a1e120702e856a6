#pragma once

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <numeric>
#include <string>
#include <vector>

#include "copyplan/planner/strided.hpp"
#include "copyplan/testing/random.hpp"

namespace copyplan::bench {

/// A view of a dense tensor, to be copied to a dense destination.
class View {
 public:
  View(std::string title, const std::vector<Index>& extents, Index element_bytes)
      : name(std::move(title)), element(element_bytes), axes(extents.size()) {
    Index stride = element;
    for (std::size_t i = extents.size(); i-- > 0;) {
      axes[i] = {extents[i], static_cast<Stride>(stride)};
      stride *= extents[i];
    }
  }

  View& slice(std::size_t axis, Index begin, Index end, Index step = 1) {
    offset += begin * static_cast<Index>(axes[axis].from);
    axes[axis] = {(end - begin + step - 1) / step, axes[axis].from * static_cast<Stride>(step)};
    return *this;
  }
  View& permute(const std::vector<std::size_t>& order) {
    const std::vector<Axis> before = axes;
    for (std::size_t i = 0; i < order.size(); ++i) axes[i] = before[order[i]];
    return *this;
  }

  /// Its axes are fastest first.
  [[nodiscard]] Strided shape() const {
    Strided made(element);
    for (std::size_t i = axes.size(); i-- > 0;) {
      made.repeat({axes[i].count, axes[i].from, static_cast<Stride>(made.bytes())});
    }
    return made;
  }

  std::string name;
  Index element;
  Index offset = 0;
  std::vector<Axis> axes;  ///< Slowest first. Only their source strides are set.
};

/// Views that are common in machine learning.
inline std::vector<View> common_views() {
  return {
      View("small columns", {512, 4096}, 4).slice(1, 1024, 1536),
      View("column shard", {8192, 16384}, 2).slice(1, 4096, 8192),
      View("every second", {4096, 4096}, 4).slice(1, 0, 4096, 2),
      View("4D crop", {32, 64, 128, 128}, 4).slice(1, 8, 40).slice(2, 16, 112).slice(3, 16, 112),
      View("5D crop", {8, 24, 64, 64, 64}, 2)
          .slice(1, 6, 18)
          .slice(2, 8, 56)
          .slice(3, 8, 56)
          .slice(4, 4, 60),
      View("heads first", {16, 512, 32, 128}, 2).permute({0, 2, 1, 3}),
      View("transpose, 4 B", {4096, 4096}, 4).permute({1, 0}),
      View("transpose, odd, 2 B", {5001, 6007}, 2).permute({1, 0}),
      View("channels first", {64, 224, 224, 3}, 1).permute({0, 3, 1, 2}),
  };
}

/// Permutations of 16 MiB or more, with elements of each size.
inline std::vector<View> permutations() {
  return {
      View("transpose, 1 B", {8192, 8192}, 1).permute({1, 0}),
      View("transpose, 2 B", {4096, 8192}, 2).permute({1, 0}),
      View("transpose, 8 B", {2048, 4096}, 8).permute({1, 0}),
      View("transpose, 16 MiB, 1 B", {4096, 4096}, 1).permute({1, 0}),
      View("transpose, 16 MiB, 4 B", {2048, 2048}, 4).permute({1, 0}),
      View("transpose, odd, 1 B", {7001, 9007}, 1).permute({1, 0}),
      View("transpose, odd, 4 B", {3001, 5003}, 4).permute({1, 0}),
      View("transpose, odd, 8 B", {2003, 3001}, 8).permute({1, 0}),
      View("channels last", {256, 3, 224, 224}, 1).permute({0, 2, 3, 1}),
      View("4D reversed", {61, 67, 59, 71}, 4).permute({3, 2, 1, 0}),
  };
}

/// A random permutation of 24 to 96 MiB, with some of its axes cropped.
inline View random_view(testing::Random& random, std::size_t rank) {
  const auto element = random.pick<Index>({1, 2, 4, 8});
  std::vector<Index> extents(rank, 2);
  for (Index bytes = element << rank; bytes < Index{48} << 20;) {
    Index& extent = extents[random.below(rank)];
    const Index grown = extent + random.between(1, extent);
    bytes = bytes / extent * grown;
    extent = grown;
  }
  std::vector<std::size_t> order(rank);
  std::iota(order.begin(), order.end(), 0);
  random.shuffle(order);
  View view(fmt::format("{} B {} as {}", element, fmt::join(extents, "x"), fmt::join(order, "")),
            extents, element);
  const std::size_t cropped = random.below(rank);
  view.slice(cropped, extents[cropped] / 8, extents[cropped]);
  return view.permute(order);
}

}  // namespace copyplan::bench
