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

// Lets the like entries of each stream in the older half count as one, so that an access takes a
// bounded time. Later work may then wait for old work that it does not overlap.
void merge_older_half(std::vector<Resident::Pending>& pending) {
  struct Merged {
    Resident::Pending* latest;
    Box bounds;
  };
  const auto half = pending.begin() + static_cast<std::ptrdiff_t>(pending.size() / 2);
  std::vector<Merged> merged;
  for (Resident::Pending& old : std::span(pending.begin(), half)) {
    const auto like = std::ranges::find_if(merged, [&](const Merged& other) {
      return other.latest->mark.stream == old.mark.stream && other.latest->writes == old.writes;
    });
    if (like == merged.end()) {
      merged.push_back({&old, old.region.bounds()});
    } else {
      *like = {&old, hull(like->bounds, old.region.bounds())};
    }
  }
  std::ranges::sort(merged, {}, &Merged::latest);
  auto kept = pending.begin();
  for (const auto& [latest, bounds] : merged)
    *kept++ = {Region(bounds), latest->writes, latest->mark};
  pending.erase(kept, half);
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

void History::find_conflicts(const Touch& touch, std::vector<Mark>& marks,
                             std::uint64_t stream) const {
  // Most uses are dismissed by their marks, which is quicker than by their boxes.
  const auto is_unordered = [&](const Resident::Pending& use) {
    return use.mark.stream != stream && !is_forgotten(use.mark);
  };
  const Uses<Mark>& uses = touch.resident->pending;
  if (std::ranges::none_of(uses, is_unordered)) return;
  // Newest first: once a stream has a mark, its older regions need no comparing.
  for_each_rival(uses, touch.region.bounds(), touch.writes, [&](const Resident::Pending& rival) {
    if (!is_unordered(rival)) return;
    const auto same = std::ranges::find(marks, rival.mark.stream, &Mark::stream);
    if (same != marks.end() && same->number >= rival.mark.number) return;
    if (overlaps(rival.region, touch.region)) keep_latest(marks, rival.mark);
  });
}

void History::find_uses(const Resident& resident, std::vector<Mark>& marks) const {
  for (const Resident::Pending& pending : resident.pending) {
    if (!is_forgotten(pending.mark)) keep_latest(marks, pending.mark);
  }
}

void History::add_pending(const Touch& touch, const Mark& mark) const {
  std::vector<Resident::Pending>& pending = touch.resident->pending;
  const auto is_remembered = [&](const Resident::Pending& old) { return !is_forgotten(old.mark); };
  pending.erase(pending.begin(), std::ranges::find_if(pending, is_remembered));
  if (pending.size() >= kMostPending) merge_older_half(pending);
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
