#pragma once

#include <cstddef>
#include <cstdint>

/// A watch on this thread's use of `operator new`.
namespace copyplan::allocations {

std::uint64_t count();
std::int64_t live_bytes();
/// The most live bytes since the last time that this was asked.
std::int64_t take_peak();

/// While it lives, the allocation after `successes` more throws `std::bad_alloc`, and with
/// `for_good` so do all that follow.
class Failure {
 public:
  explicit Failure(std::uint64_t successes, bool for_good = false);
  Failure(const Failure&) = delete;
  Failure& operator=(const Failure&) = delete;
  ~Failure();

  [[nodiscard]] bool has_struck() const { return count() > at_; }

 private:
  std::uint64_t at_;
};

template <class Call>
std::uint64_t during(Call call) {
  const std::uint64_t before = count();
  call();
  return count() - before;
}

}  // namespace copyplan::allocations
