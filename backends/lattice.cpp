#include "lattice.hpp"

#include <algorithm>
#include <bit>
#include <numeric>

#include "bounds.hpp"
#include "sort_few.hpp"

namespace copyplan::detail {
namespace {

using Step = Lattice::Step;

// Decides whether a sum of multiples of some steps can fall in a window. That is hard in general,
// but the strides of real tensors nest or divide each other, which leaves a few cases to try.
class Sums {
 public:
  Sums(std::span<const Step> a, std::span<const Step> b) {
    std::array<Step, kMaxTerms> sorted{};
    std::ranges::merge(a, b, sorted.begin(), {}, &Step::bytes, &Step::bytes);
    for (const Step& step : std::span(sorted).first(a.size() + b.size())) add(step);
  }

  [[nodiscard]] bool reach(std::uint64_t low, std::uint64_t high) {
    return search(count_, low, high);
  }

 private:
  static constexpr std::size_t kMaxTerms = 2 * Lattice::kMaxSteps;
  static constexpr std::uint64_t kMostTries = 1 << 24;

  // A step joins the one before it if their sums are all the multiples of that one.
  void add(Step step) {
    if (step.bytes == 0) return;
    const std::uint64_t largest = largest_[count_] + (step.count - 1) * step.bytes;
    Step& last = terms_[count_ - (count_ > 0)];
    if (count_ > 0 && step.bytes % last.bytes == 0 && step.bytes / last.bytes <= last.count) {
      last.count += (step.count - 1) * (step.bytes / last.bytes);
    } else {
      terms_[count_++] = step;
    }
    largest_[count_] = largest;
  }

  // The longest steps sum to a multiple of their common divisor, and the others must make up the
  // rest. False if they cannot.
  [[nodiscard]] bool divisors_allow(std::size_t terms, std::uint64_t low,
                                    std::uint64_t high) const {
    std::uint64_t divisor = 0;
    while (terms-- > 0) {
      divisor = std::gcd(divisor, terms_[terms].bytes);
      if (high / divisor * divisor + largest_[terms] < low) return false;
    }
    return true;
  }

  // Tries each multiple of the longest step that leaves the others a chance.
  bool search(std::size_t terms, std::uint64_t low, std::uint64_t high) {
    if (low == 0) return true;
    if (low > largest_[terms]) return false;
    const Step step = terms_[terms - 1];
    const std::uint64_t needed = low - std::min(low, largest_[terms - 1]);
    const std::uint64_t first = needed == 0 ? 0 : (needed - 1) / step.bytes + 1;
    const std::uint64_t last = std::min(step.count - 1, high / step.bytes);
    if (first + 2 < last && !divisors_allow(terms, low, high)) return false;
    for (std::uint64_t times = first; times <= last; ++times) {
      if (++tries_ > kMostTries) {
        fail(ErrorCode::too_large,
             "the strides are too irregular to tell whether they overlap; submit the transfers one "
             "after the other, or waive the checks");
      }
      const std::uint64_t taken = times * step.bytes;
      if (search(terms - 1, low - std::min(low, taken), high - taken)) return true;
    }
    return false;
  }

  std::array<Step, kMaxTerms> terms_{};
  std::array<std::uint64_t, kMaxTerms + 1> largest_{};  // The largest sum of the first N terms.
  std::size_t count_ = 0;
  std::uint64_t tries_ = 0;
};

}  // namespace

Lattice::Lattice(const Transfer& transfer, Side side) : width_(transfer.shape.width()) {
  const bool is_source = side == Side::source;
  const Source storage = is_source ? transfer.from : Source(transfer.to);
  const std::uint64_t offset = is_source ? transfer.from_offset : transfer.to_offset;
  const char* const role = is_source ? "source" : "destination";
  std::uint64_t before = 0;
  std::uint64_t after = width_;
  const auto add = [&](std::uint64_t count, Stride stride) {
    if (count == 1) return;
    const Step step{count, magnitude(stride)};
    std::uint64_t& reach = stride < 0 ? before : after;
    reach = saturated_sum(reach, saturated_product(step.count - 1, step.bytes));
    steps_[step_count_++] = step;
  };
  for (const Axis& axis : transfer.shape.axes()) add(axis.count, is_source ? axis.from : axis.to);
  if (transfer.indexing) {
    const Table& table = is_source ? transfer.indexing->from : transfer.indexing->to;
    add(table.indices.exists() ? table.items : transfer.items(), table.stride);
  }
  sort_few(std::span(steps_).first(step_count_), [](const Step& step) { return step.bytes; });
  check_inside(storage, saturated_sum(offset, after), role);
  if (before > offset) {
    invalid("a transfer reaches ", before - offset, " bytes before the start of its ", role, " in ",
            storage.memory);
  }
  const std::uint64_t first_run = std::bit_cast<std::uintptr_t>(storage.data) + offset;
  span_ = {first_run - before, first_run + after};
}

void Lattice::repeat(Step step) {
  steps_[step_count_++] = step;
  span_.end += (step.count - 1) * step.bytes;
}

// Along each axis in turn, the first copy of what the shorter axes make must miss the later copies.
void Lattice::check_runs_apart() const {
  Lattice inner(0, width_);
  for (const Step& step : steps()) {
    if (step.bytes < inner.span_.end) {
      Lattice later = inner;
      later.span_ = {step.bytes, step.bytes + inner.span_.end};
      later.repeat({step.count - 1, step.bytes});
      if (inner.meets(later)) {
        invalid("the destination folds onto itself: a stride or pitch of ", step.bytes,
                " bytes repeats something that spans ", inner.span_.end);
      }
    }
    inner.repeat(step);
  }
}

// Counting this lattice's runs from its first, and the other's back from its last, makes all steps
// positive: two runs meet if their steps sum to about the distance between those two.
bool Lattice::meets(const Lattice& other) const {
  if (!overlaps(span_, other.span_)) return false;
  const std::uint64_t high = other.span_.end - 1 - span_.begin;
  const std::uint64_t low = high - std::min(high, width_ + other.width_ - 2);
  return Sums(steps(), other.steps()).reach(low, high);
}

}  // namespace copyplan::detail
