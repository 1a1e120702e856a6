#pragma once

#include <array>
#include <span>

#include "copyplan/backends/transfer.hpp"
#include "side.hpp"

namespace copyplan::detail {

/// The addresses that one side of a strided copy touches: a run, repeated along some axes. Its
/// questions are answered from the strides, without listing the runs.
class Lattice {
 public:
  /// `count` repeats, `bytes` apart.
  struct Step {
    std::uint64_t count;
    std::uint64_t bytes;
  };
  /// A shape's axes, and one for a table of such items.
  static constexpr std::size_t kMaxSteps = Strided::kMaxAxes + 1;

  Lattice(std::uint64_t first, std::uint64_t width) : span_{first, first + width}, width_(width) {}
  /// One side of a strided or indexed transfer that is not empty. A side with a list of indices is
  /// its whole table. Throws `invalid_argument` if it leaves the storage.
  Lattice(const Transfer& transfer, Side side);

  /// From its first address to just past its last.
  [[nodiscard]] Range span() const { return span_; }
  /// Throws `invalid_argument` if two of its runs share a byte.
  void check_runs_apart() const;
  /// Whether they share an address. Throws `too_large` for strides that are so irregular that only
  /// a long search could tell.
  [[nodiscard]] bool meets(const Lattice& other) const;

 private:
  [[nodiscard]] std::span<const Step> steps() const { return {steps_.data(), step_count_}; }
  /// The step is no shorter than those before it.
  void repeat(Step step);

  Range span_;
  std::uint64_t width_;
  std::size_t step_count_ = 0;
  std::array<Step, kMaxSteps> steps_{};  // The shortest is first.
};

}  // namespace copyplan::detail
