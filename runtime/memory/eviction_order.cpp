#include "memory/eviction_order.hpp"

#include <algorithm>

namespace copyplan::detail::inline runtime {

void EvictionOrder::start_launch() noexcept {
  if (has_launch_ended_) ++now_;
  has_launch_ended_ = false;
}

std::uint64_t EvictionOrder::recall(std::uint64_t key) noexcept {
  start_launch();
  for (const auto& generation : evicted_) {
    const auto found = generation.find(key);
    if (found == generation.end()) continue;
    cycle_ = now_ - found->second;
    return found->second;
  }
  return 0;
}

void EvictionOrder::note_use(Usage& usage, bool is_prefetch) noexcept {
  start_launch();
  if (usage.last != 0 && usage.last != now_) usage.gap = now_ - usage.last;
  usage.last = now_;
  usage.due = is_prefetch ? 0 : now_ + (usage.gap != 0 ? usage.gap : cycle_);
}

void EvictionOrder::offer(Usage& usage) noexcept {
  withdraw(usage);
  by_use_.push_back(usage);
  if (usage.due != 0) recent_.push_back(usage);
  offered_bytes_ += usage.bytes;
  ++offered_count_;
}

void EvictionOrder::withdraw(Usage& usage) noexcept {
  if (!usage.in_order_of_use.is_linked()) return;
  usage.in_order_of_use.unlink();
  usage.among_recent.unlink();
  usage.in_order_of_due.unlink();
  offered_bytes_ -= usage.bytes;
  --offered_count_;
}

void EvictionOrder::remember(const Usage& usage) {
  constexpr std::uint64_t kLeastRemembered = 1024;
  if (evicted_[0].size() >= std::max(kLeastRemembered, 2 * offered_count_)) {
    evicted_[1] = std::move(evicted_[0]);
    evicted_[0].clear();
  }
  evicted_[0][usage.key] = usage.last;
}

// While one launch's kernel runs, the next one's data is uploaded, and the results of the one
// before are written back.
bool EvictionOrder::is_in_flight(const Usage& usage) const {
  return now_ - usage.last <= (usage.was_written ? 2 : 1);
}

Usage* EvictionOrder::choose(const std::function<bool(Usage&)>& may_go) {
  start_launch();
  while (!recent_.empty() && !is_in_flight(recent_.front())) {
    by_due_.insert(recent_.front());
    recent_.pop_front();
  }
  const auto oldest = std::find_if(by_use_.begin(), by_use_.end(), may_go);
  if (oldest == by_use_.end()) return nullptr;
  const std::uint64_t expected = std::max(oldest->gap, cycle_);
  if (now_ - oldest->last > expected + expected / 4) return &*oldest;
  const auto due_last = std::find_if(by_due_.rbegin(), by_due_.rend(), may_go);
  return due_last != by_due_.rend() ? &*due_last : &*oldest;
}

std::uint64_t EvictionOrder::bytes_just_used_by_others(std::uint64_t owner) const {
  constexpr std::uint64_t kLaunches = 4;
  int looks = 64;
  std::uint64_t bytes = 0;
  for (auto usage = by_use_.rbegin(); usage != by_use_.rend() && looks-- > 0; ++usage) {
    if (now_ - usage->last > kLaunches) break;
    if (usage->owner != owner) bytes += usage->bytes;
  }
  return bytes;
}

}  // namespace copyplan::detail::inline runtime
