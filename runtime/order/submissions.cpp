#include "order/submissions.hpp"

namespace copyplan::detail::inline runtime {

bool Submissions::Need::meets(std::span<const Touch> touches, Stream on) const {
  if (stream) return stream->handle() == on.handle();
  return std::ranges::any_of(touches, [&](const Touch& touch) {
    return touch.resident->array == array && overlaps(touch.region, *region);
  });
}

bool Submissions::wait(const Need& need) {
  if (made_.empty()) return false;
  Waiter own{need, lock_.ticket()};
  waiters_.push_back(own);
  const bool has_waited = lock_.wait_while([&] {
    return std::ranges::any_of(
        made_, [&](const Made& made) { return need.meets(made.touches, made.stream); });
  });
  if (has_waited) lock_.notify();
  return has_waited;
}

void Submissions::give_way_or_restart(std::span<const Touch> touches, Stream stream) {
  const std::uint64_t own = lock_.ticket();
  Lock::restart_if(lock_.wait_while([&] {
    return std::ranges::any_of(waiters_, [&](const Waiter& waiter) {
      return waiter.ticket < own && waiter.need.meets(touches, stream);
    });
  }));
}

}  // namespace copyplan::detail::inline runtime
