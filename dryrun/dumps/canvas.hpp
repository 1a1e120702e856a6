#pragma once

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <string>
#include <tuple>
#include <vector>

#include "copyplan/planner/range.hpp"

namespace copyplan::detail {

/// What a step does to an element of a replica, in the order of painting.
enum class Paint : std::uint8_t { stale, valid, copied, bridged };
inline constexpr std::array kPaintNames{"stale", "valid", "copied", "bridged"};

/// One replica's picture: a bar, or a rectangle of rows and columns.
///
/// A few patches are drawn exactly, and never thinner than can be seen. Many are gathered into bins
/// that show each paint's share, so the picture's size is bounded and its colours stay in
/// proportion.
class Canvas {
 public:
  struct Frame {
    double x, y, width, height;
  };

  Canvas(const Frame& frame, Index rows, Index columns)
      : frame_(frame), rows_(rows), columns_(columns) {}

  void add(Range rows, Range columns, Paint paint) { patches_.push_back({rows, columns, paint}); }

  [[nodiscard]] bool is_binned() const {
    constexpr std::size_t kMostPatches = 1000;
    return patches_.size() > (rows_ == 1 ? kMostPatches / 3 : kMostPatches);
  }

  /// Patches of `copied` and `bridged` lie on top of those of `stale` and `valid`.
  void draw(std::string& svg) {
    if (is_binned()) return draw_bins(svg);
    std::ranges::sort(patches_, {},
                      [](const Patch& p) { return std::tuple(p.paint, p.rows, p.columns); });
    for (const auto& [rows, columns, paint] : patches_) {
      const double least = paint >= Paint::copied ? 2 : 0.5;
      const auto [y, height] = scaled(rows, rows_, frame_.height, least);
      const auto [x, width] = scaled(columns, columns_, frame_.width, least);
      rectangle(svg, {x, y, width, height}, paint,
                paint == Paint::copied && std::min(width, height) > 6 ? " edged" : "");
    }
  }

 private:
  struct Patch {
    Range rows;
    Range columns;
    Paint paint;
  };

  static std::pair<double, double> scaled(Range range, Index count, double length,
                                          double least = 0) {
    const double unit = length / static_cast<double>(count);
    const double size = std::max(static_cast<double>(range.size()) * unit, least);
    return {std::min(static_cast<double>(range.begin) * unit, length - size), size};
  }

  void rectangle(std::string& svg, const Frame& at, Paint paint, std::string_view more = "",
                 double opacity = 1) const {
    svg += fmt::format(
        R"(<rect class="{}{}" x="{:.1f}" y="{:.1f}" width="{:.1f}" height="{:.1f}"{}/>)"
        "\n",
        kPaintNames.at(static_cast<std::size_t>(paint)), more, frame_.x + at.x, frame_.y + at.y,
        at.width, at.height, opacity < 1 ? fmt::format(R"( opacity="{:.2f}")", opacity) : "");
  }

  // Calls `see(bin, share)` for each bin that a range meets.
  static void for_each_bin(Range range, Index count, std::size_t bins, const auto& see) {
    const auto [begin, size] = scaled(range, count, static_cast<double>(bins), 1e-9);
    for (auto bin = static_cast<std::size_t>(begin);
         bin < bins && static_cast<double>(bin) < begin + size; ++bin) {
      see(bin, std::min(begin + size, static_cast<double>(bin + 1)) -
                   std::max(begin, static_cast<double>(bin)));
    }
  }

  void draw_bins(std::string& svg) const {
    constexpr double kBin = 4;
    const auto across = static_cast<std::size_t>(frame_.width / kBin);
    const std::size_t down = rows_ == 1 ? 1 : static_cast<std::size_t>(frame_.height / kBin);
    std::vector<std::array<double, 4>> shares(across * down);
    for (const Patch& patch : patches_) {
      for_each_bin(patch.rows, rows_, down, [&](std::size_t row, double height) {
        for_each_bin(patch.columns, columns_, across, [&](std::size_t column, double width) {
          shares[row * across + column].at(static_cast<std::size_t>(patch.paint)) += width * height;
        });
      });
    }
    // Bins end at whole pixels, which leaves no hairline between them.
    const auto edge = [](std::size_t bin, std::size_t bins, double length) {
      return std::round(length * static_cast<double>(bin) / static_cast<double>(bins));
    };
    for (std::size_t bin = 0; bin < shares.size(); ++bin) {
      const double x = edge(bin % across, across, frame_.width);
      const double y = edge(bin / across, down, frame_.height);
      draw_bin(svg,
               {x, y, edge(bin % across + 1, across, frame_.width) - x,
                edge(bin / across + 1, down, frame_.height) - y},
               shares[bin]);
    }
  }

  // In a bar the shares are stacked. In a rectangle a bin is tinted by them, visibly however small.
  void draw_bin(std::string& svg, const Frame& bin, const std::array<double, 4>& shares) const {
    const auto [stale, valid, copied, bridged] = shares;
    if (stale + valid == 0) return;
    const double kept = std::max(valid - bridged, 0.0);
    if (rows_ == 1) {
      const auto layer = [&](double share, Paint paint, double own) {
        const double height = std::min(bin.height, std::max(share * bin.height, 2.0));
        if (own > 0) rectangle(svg, {bin.x, bin.height - height, bin.width, height}, paint);
      };
      layer(1, Paint::stale, 1);
      layer(kept + bridged + copied, Paint::valid, kept);
      layer(bridged + copied, Paint::bridged, bridged);
      return layer(copied, Paint::copied, copied);
    }
    rectangle(svg, bin, kept >= stale - copied && kept > 0 ? Paint::valid : Paint::stale);
    if (copied + bridged == 0) return;
    rectangle(svg, bin, bridged > copied ? Paint::bridged : Paint::copied, "",
              0.4 + 0.6 * (copied + bridged));
  }

  Frame frame_;
  Index rows_;
  Index columns_;
  std::vector<Patch> patches_;
};

}  // namespace copyplan::detail
