#include "history.hpp"

namespace copyplan::detail {
namespace {

constexpr std::size_t kMostPending = 64;  // For one replica.
constexpr std::size_t kTidyEvery = 128;
constexpr std::size_t kManyBoxes = 4096;  // Their memory is worth having back soon.
constexpr std::size_t kMostWork = 8192;

bool meets(const Directory& set, const Region& region) {
  bool found = false;
  Ranges(region).for_each([&](const Box& box) {
    set.for_each_cell(
        box, [&](const Box& /*cell*/, std::span<const ReplicaId> in) { found |= !in.empty(); });
  });
  return found;
}

}  // namespace

Directory empty_set(const Shape& shape) {
  Directory set(shape);
  set.add_replica({});
  return set;
}

bool has_passed_well(const Fence& fence) {
  try {
    fence.wait();
    return true;
  } catch (...) {
    return false;
  }
}

void take_spoilt(Resident& resident, const Ranges& spoilt) {
  ArrayState& array = *resident.array;
  if (!array.lost) array.lost = empty_set(resident.shape);
  spoilt.for_each([&](const Box& box) {
    array.directory.for_each_cell(box, [&](const Box& cell, std::span<const ReplicaId> holders) {
      if (holders.size() == 1 && holders[0] == resident.id) array.lost->mark_valid(0, cell);
    });
  });
  array.directory.discard(resident.id, spoilt);
}

void History::find_conflicts(const Touch& touch, std::vector<Mark>& marks) const {
  for (const Resident::Pending& pending : touch.resident->pending) {
    if (pending.mark.number < oldest() || !(touch.writes || pending.writes)) continue;
    const auto same = std::ranges::find(marks, pending.mark.stream, &Mark::stream);
    if ((same != marks.end() && same->number >= pending.mark.number) ||
        !overlaps(pending.region, touch.region))
      continue;
    (same != marks.end() ? *same : marks.emplace_back()) = pending.mark;
  }
}

// There is room for one more.
void History::add_pending(Resident& resident, const Touch& touch, const Mark& mark) noexcept {
  auto& pending = resident.pending;
  // What must wait for the old work now waits for the new, which came after it.
  std::erase_if(pending, [&](const Resident::Pending& old) {
    return (touch.writes || (!old.writes && old.mark.stream == mark.stream)) &&
           covers(touch.region, old.region);
  });
  // Past a limit the oldest work of a stream counts as one, so an access takes a bounded time.
  for (std::size_t first = 0; pending.size() >= kMostPending && first < pending.size(); ++first) {
    const auto oldest = pending.begin() + static_cast<std::ptrdiff_t>(first);
    const auto next = std::find_if(oldest + 1, pending.end(), [&](const Resident::Pending& other) {
      return other.mark.stream == oldest->mark.stream && other.writes == oldest->writes;
    });
    if (next == pending.end()) continue;
    next->region = Region(hull(oldest->region.bounds(), next->region.bounds()));
    pending.erase(oldest);
  }
  pending.push_back({touch.region, touch.writes, mark});
}

std::span<const Touch> History::record(Work&& work, Stream stream, bool is_incomplete) {
  const std::vector<Touch>& touches = work.touches;
  Mark mark = insist([&] {
    for (const Touch& touch : touches) {
      auto& pending = touch.resident->pending;
      if (!pending.empty() && pending.front().mark.number < oldest()) {
        std::erase_if(pending,
                      [&](const Resident::Pending& old) { return old.mark.number < oldest(); });
      }
      const std::size_t room = pending.size() + touches.size();
      if (pending.capacity() < room) pending.reserve(2 * room);
    }
    return Mark{next_number_, backend_.stream_id(stream),
                backend_.fence_since(stream, work.position)};
  });
  // Its failure has been reported, and its fence must not pass that on to the work that mends it.
  if (work.has_failed) has_passed_well(std::exchange(mark.fence, {}));
  insist([&] { log_.push_back({{}, mark, work.position, work.has_failed || is_incomplete}); });
  ++next_number_;
  for (const Touch& touch : touches) {
    add_pending(*touch.resident, touch, mark);
    if (touch.region.size() >= kManyBoxes) next_tidy_ = 0;
  }
  return log_.back().touches = std::move(work.touches);
}

void History::lose(const Work& work) noexcept {
  for (const Touch& touch : work.touches) {
    if (touch.writes && touch.resident->array != nullptr)
      insist([&] { take_spoilt(*touch.resident, touch.region); });
  }
}

void History::tidy() {
  if (next_number_ < next_tidy_) return;
  next_tidy_ = next_number_ + kTidyEvery;
  // Asking after a fence costs as much as making one, so the last of a stream answers for all
  // before it where it can. Only the older half is asked after, which is likely to have finished.
  std::map<std::uint64_t, bool> has_finished;
  const std::size_t older = log_.size() / 2;
  for (std::size_t i = older; backend_.failures_are_lasting() && i-- > 0;) {
    const Mark& mark = log_[i].mark;
    if (!has_finished.contains(mark.stream)) has_finished[mark.stream] = mark.fence.ready();
  }
  for (std::size_t i = 0; i < older; ++i, log_.pop_front()) {
    const Mark& mark = log_.front().mark;
    if (log_.size() > kMostWork) mark.fence.wait();
    if (!has_finished[mark.stream] && !mark.fence.ready()) return;
  }
}

void History::check_finished() {
  if (backend_.failures_are_lasting()) return;  // The fences that were waited for have told all.
  while (!log_.empty() && log_.front().mark.fence.ready()) log_.pop_front();
  for (const Work& work : log_) static_cast<void>(work.mark.fence.ready());
}

std::vector<Mark> History::marks() const {
  std::vector<Mark> all(log_.size());
  std::ranges::transform(log_, all.begin(), &Work::mark);
  return all;
}

void History::finish(const Mark& last) {
  for (; oldest() <= last.number; log_.pop_front()) log_.front().mark.fence.wait();
}

void History::recover(std::span<Work* const> open) {
  std::map<Resident*, Directory> spoilt;
  const auto reads_spoilt = [&](const Work& work) {
    return std::ranges::any_of(work.touches, [&](const Touch& touch) {
      const auto found = spoilt.find(touch.resident.get());
      return touch.reads && found != spoilt.end() && meets(found->second, touch.region);
    });
  };
  for (const Work& work : log_) {
    const bool is_good =
        has_passed_well(work.mark.fence) && !work.has_failed && !reads_spoilt(work);
    for (const Touch& touch : work.touches) {
      auto found = spoilt.find(touch.resident.get());
      if (!touch.writes || (is_good && found == spoilt.end())) continue;
      if (found == spoilt.end())
        found = spoilt.emplace(touch.resident.get(), empty_set(touch.resident->shape)).first;
      is_good ? found->second.discard(0, touch.region) : found->second.mark_valid(0, touch.region);
    }
  }
  for (Work* work : open) work->has_failed |= reads_spoilt(*work);
  for (const auto& [resident, set] : spoilt) {
    if (resident->array != nullptr) take_spoilt(*resident, set.valid_boxes(0));
  }
  log_.clear();
}

}  // namespace copyplan::detail
