#include "order/history.hpp"

namespace copyplan::detail::inline runtime {
namespace {

constexpr std::size_t kMostPending = 64;  // For one replica.
constexpr std::size_t kTidyEvery = 128;
constexpr std::size_t kManyBoxes = 4096;  // Their memory is worth having back soon.
constexpr std::size_t kMostWork = 8192;

bool has_passed_well(const Fence& fence) {
  try {
    fence.wait();
    return true;
  } catch (...) {
    return false;
  }
}

// Lets the two oldest like entries of a stream count as one, so that an access takes a bounded
// time.
void merge_oldest(std::vector<Resident::Pending>& pending) {
  for (auto oldest = pending.begin(); oldest != pending.end(); ++oldest) {
    const auto next = std::find_if(oldest + 1, pending.end(), [&](const Resident::Pending& other) {
      return other.mark.stream == oldest->mark.stream && other.writes == oldest->writes;
    });
    if (next == pending.end()) continue;
    next->region = Region(hull(oldest->region.bounds(), next->region.bounds()));
    pending.erase(oldest);
    return;
  }
}

}  // namespace

void take_spoilt(const Resident& resident, const Region& spoilt) {
  if (resident.array == nullptr) return;
  ArrayState& array = *resident.array;
  // A resize may have cut the window since the work was queued.
  const Region inside = intersection(spoilt, Region(resident.window()));
  const Region only_here = array.where(inside.bounds(), [&](std::span<const ReplicaId> holders) {
    return holders.size() == 1 && holders[0] == resident.id;
  });
  array.lost = united(array.lost, intersection(inside, only_here));
  array.directory.discard(resident.id, inside);
}

void take_spoilt(std::span<const Touch> touches) {
  for (const Touch& touch : touches) {
    if (touch.writes) insist([&] { take_spoilt(*touch.resident, touch.region); });
  }
}

void History::find_conflicts(const Touch& touch, std::vector<Mark>& marks) const {
  // Newest first: once a stream has a mark, its older regions need no comparing.
  for (const Resident::Pending& pending : touch.resident->pending | std::views::reverse) {
    if (is_forgotten(pending.mark) || !(touch.writes || pending.writes)) continue;
    const auto same = std::ranges::find(marks, pending.mark.stream, &Mark::stream);
    if (same != marks.end() && same->number >= pending.mark.number) continue;
    if (overlaps(pending.region, touch.region)) keep_latest(marks, pending.mark);
  }
}

void History::find_uses(const Resident& resident, std::vector<Mark>& marks) const {
  for (const Resident::Pending& pending : resident.pending) {
    if (!is_forgotten(pending.mark)) keep_latest(marks, pending.mark);
  }
}

void History::add_pending(const Touch& touch, const Mark& mark) const {
  std::vector<Resident::Pending>& pending = touch.resident->pending;
  const bool is_one_box = touch.region.size() == 1;
  // What must wait for the old work now waits for the new, which came after it.
  std::erase_if(pending, [&](const Resident::Pending& old) {
    const bool follows = touch.writes || (!old.writes && old.mark.stream == mark.stream);
    return is_forgotten(old.mark) ||
           (follows && is_one_box && covers(touch.region.bounds(), old.region.bounds()));
  });
  if (pending.size() >= kMostPending) merge_oldest(pending);
  pending.push_back({touch.region, touch.writes, mark});
}

Mark History::record(Work& work, Stream stream, bool is_incomplete) {
  Mark mark = insist([&] {
    return Mark{next_number_, backend_.stream_id(stream),
                backend_.fence_since(stream, work.position)};
  });
  // Its failure has been reported, and its fence must not pass that on to the work that mends it.
  if (work.has_failed) outlast(std::exchange(mark.fence, {}));
  insist([&] { log_.push_back({{}, mark, work.has_failed || is_incomplete}); });
  ++next_number_;
  for (const Touch& touch : work.touches) {
    insist([&] { add_pending(touch, mark); });
    if (touch.region.size() >= kManyBoxes) next_tidy_ = 0;
  }
  log_.back().touches = std::exchange(work.touches, {});
  return mark;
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
  for (std::size_t i = 0; i < older; ++i) {
    const Mark& mark = log_.front().mark;
    if (log_.size() > kMostWork) mark.fence.wait();
    if (!has_finished[mark.stream] && !mark.fence.ready()) return;
    log_.pop_front();
  }
}

void History::check_finished() {
  if (backend_.failures_are_lasting()) return;  // The fences that were waited for have told all.
  while (!log_.empty() && log_.front().mark.fence.ready()) log_.pop_front();
  for (const Entry& entry : log_) static_cast<void>(entry.mark.fence.ready());
}

std::vector<Mark> History::marks() const {
  std::vector<Mark> all(log_.size());
  std::ranges::transform(log_, all.begin(), &Entry::mark);
  return all;
}

void History::finish(const Mark& last) {
  while (!is_forgotten(last)) {
    log_.front().mark.fence.wait();
    log_.pop_front();
  }
}

void History::recover() {
  std::map<const Resident*, Region> spoilt;
  const auto reads_spoilt = [&](std::span<const Touch> touches) {
    return std::ranges::any_of(touches, [&](const Touch& touch) {
      const auto found = spoilt.find(touch.resident.get());
      return touch.reads && found != spoilt.end() && overlaps(found->second, touch.region);
    });
  };
  for (const Entry& entry : log_) {
    const bool is_good =
        has_passed_well(entry.mark.fence) && !entry.has_failed && !reads_spoilt(entry.touches);
    for (const Touch& touch : entry.touches) {
      if (!touch.writes || (is_good && !spoilt.contains(touch.resident.get()))) continue;
      Region& region = spoilt[touch.resident.get()];
      region = is_good ? difference(region, touch.region) : united(region, touch.region);
    }
  }
  for (Work& work : open_) work.has_failed |= reads_spoilt(work.touches);
  for (const auto& [resident, region] : spoilt) take_spoilt(*resident, region);
  log_.clear();
}

}  // namespace copyplan::detail::inline runtime
