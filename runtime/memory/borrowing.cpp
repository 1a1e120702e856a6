#include "memory/borrowing.hpp"

#include <pthread.h>

#include <map>
#include <mutex>

#include "common/fail.hpp"

namespace copyplan::detail::inline runtime {
namespace {

struct Registry {
  std::mutex mutex;
  BoxTree<Borrowing> readers;  // By their addresses.
  BoxTree<Borrowing> writers;
};

// It is never destroyed, since an array may outlive any static object.
Registry& registry() {
  static Registry& one = []() -> Registry& {
    const auto unlock = [] { registry().mutex.unlock(); };
    Registry& made = *new Registry;
    pthread_atfork([] { registry().mutex.lock(); }, unlock, unlock);
    return made;
  }();
  return one;
}

Range addresses_of(const Placement& memory) {
  const auto first = std::bit_cast<std::uintptr_t>(memory.storage.data);
  return {first, first + memory.storage.bytes};
}

__extension__ using Offset = __int128;

struct Interval {
  Offset least = 0;
  Offset most = 0;
};

// For each stride, largest first: how many more steps of it one element may take than the other.
using Steps = std::map<Offset, Interval, std::greater<>>;

// Whether some choice of steps, from `axis` on, adds up to a distance in `wanted`.
bool can_reach(const Steps& steps, Steps::const_iterator axis, Interval wanted, int& tries_left) {
  if (axis == steps.end()) return wanted.least <= 0 && 0 <= wanted.most;
  Interval reachable = wanted;
  for (auto finer = std::next(axis); finer != steps.end(); ++finer) {
    reachable.least -= finer->first * finer->second.most;
    reachable.most -= finer->first * finer->second.least;
  }
  const auto& [stride, counts] = *axis;
  const Offset first = std::max(counts.least, reachable.least / stride);
  const Offset last = std::min(counts.most, reachable.most / stride);
  for (Offset count = first; count <= last; ++count) {
    if (--tries_left < 0) return true;
    const Interval rest{wanted.least - count * stride, wanted.most - count * stride};
    if (can_reach(steps, std::next(axis), rest, tries_left)) return true;
  }
  return false;
}

}  // namespace

bool share_bytes(const Placement& a, const Placement& b) {
  if (!overlaps(addresses_of(a), addresses_of(b))) return false;
  Steps steps;
  for (std::size_t axis = 0; axis < a.layout.window().rank(); ++axis) {
    const Index count = a.layout.window()[axis].size();
    if (count > 1) steps[a.layout.stride(axis)].most += count - 1;
  }
  for (std::size_t axis = 0; axis < b.layout.window().rank(); ++axis) {
    const Index count = b.layout.window()[axis].size();
    if (count > 1) steps[b.layout.stride(axis)].least -= count - 1;
  }
  const Offset distance = Offset{addresses_of(b).begin} - addresses_of(a).begin;
  const Interval touching{distance - a.layout.element_bytes() + 1,
                          distance + b.layout.element_bytes() - 1};
  int tries_left = 1 << 20;
  return can_reach(steps, steps.begin(), touching, tries_left);
}

void Borrowing::begin(const Placement& memory, bool writes, const std::string& name,
                      const Borrowing* predecessor) {
  const Use use = writes ? Use::writing : Use::reading;
  if (use <= use_ || memory.storage.bytes == 0) return;
  Registry& all = registry();
  const std::lock_guard lock(all.mutex);
  const Range addresses = addresses_of(memory);
  const auto is_rival = [&](const Borrowing& other) {
    return &other != this && &other != predecessor && share_bytes(memory, other.memory_);
  };
  const Borrowing* rival = all.writers.find(addresses, is_rival);
  if (rival == nullptr && writes) rival = all.readers.find(addresses, is_rival);
  if (rival != nullptr) {
    fail(ErrorCode::conflict, "the memory of \"", name, "\" is in use by another array, \"",
         rival->name_, "\", and one of the two writes; flush or destroy that array first");
  }
  name_ = name;
  memory_ = memory;
  use_ = use;
  all.readers.erase(*this);
  (writes ? all.writers : all.readers).insert(*this, addresses);
}

void Borrowing::end() noexcept {
  if (use_ == Use::none) return;
  Registry& all = registry();
  const std::lock_guard lock(all.mutex);
  (use_ == Use::writing ? all.writers : all.readers).erase(*this);
  use_ = Use::none;
}

}  // namespace copyplan::detail::inline runtime
