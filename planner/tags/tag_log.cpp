#include "tags/tag_log.hpp"

#include <algorithm>

#include "common/room.hpp"

namespace copyplan {

std::span<const Tag> Dependencies::of_access(ReplicaId replica) const {
  const auto found = std::ranges::lower_bound(accessed_, replica);
  if (found == accessed_.end() || *found != replica) return {};
  return list(copy_count_ + static_cast<std::size_t>(found - accessed_.begin()));
}

namespace detail {
namespace {

// Whether a region meets a box whose bounds it meets.
bool meets(const Region& region, const Box& box) {
  if (region.size() == 1) return true;
  const BoxSpan boxes = region.boxes();
  if (boxes.rank() > 1) return overlaps(region, Region(box));
  const std::span ranges(boxes.axes(0), boxes.size());
  const auto first = std::ranges::upper_bound(ranges, box[0].begin, {}, &Range::end);
  return first != ranges.end() && first->begin < box[0].end;
}

}  // namespace

void TagLog::add_rivals(ReplicaId replica, bool writes, const Box& box,
                        std::vector<Tag>& out) const {
  for_each_rival(uses_of(replica), box, writes, [&](const Use<Tag>& use) {
    if (meets(use.region, box)) out.push_back(use.mark);
  });
}

void TagLog::find_dependencies(const Schedule& schedule, Dependencies& out) const {
  std::vector<Tag>& tags = out.tags_;
  tags.clear();
  out.ends_.clear();
  out.accessed_.clear();
  out.copy_count_ = 0;
  const auto end_list = [&] {
    const auto first =
        tags.begin() + static_cast<std::ptrdiff_t>(out.ends_.empty() ? 0 : out.ends_.back());
    if (tags.end() - first > 1) {
      std::sort(first, tags.end());
      tags.erase(std::unique(first, tags.end()), tags.end());
    }
    out.ends_.push_back(tags.size());
  };
  for (const CopyGroup& group : schedule.groups()) {
    for (const Box& box : group.boxes) {
      add_rivals(group.from, false, box, tags);
      add_rivals(group.to, true, box, tags);
      end_list();
    }
  }
  out.copy_count_ = schedule.size();

  const bool writes = ScheduleAccess::effect(schedule).op != Operation::read;
  ScheduleAccess::for_each_request(schedule, [&](ReplicaId replica, BoxSpan ranges) {
    if (ranges.size() == 1) {
      add_rivals(replica, writes, ranges[0], tags);
    } else {
      const Region region(ranges);
      for_each_rival(uses_of(replica), region.bounds(), writes, [&](const Use<Tag>& use) {
        if (overlaps(use.region, region)) tags.push_back(use.mark);
      });
    }
    end_list();
    out.accessed_.push_back(replica);
  });
}

// One use for all that the copies read of a replica, and one for all that they write.
void TagLog::prepare_touches() {
  const auto side = [](const Touch& touch) { return std::pair(touch.replica, touch.writes); };
  std::ranges::sort(touches_, {}, [&](const Touch& touch) {
    return std::pair(side(touch), touch.boxes.axes(0));
  });
  for (auto touch = touches_.begin(); touch != touches_.end();) {
    const Touch& first = *touch;
    joined_.clear(first.boxes.rank());
    for (; touch != touches_.end() && side(*touch) == side(first); ++touch)
      joined_.append(touch->boxes);
    prepared_.push_back({first.replica, first.writes, Region(joined_.span())});
  }
}

void TagLog::prepare(const Schedule& schedule, std::size_t replicas) {
  touches_.clear();
  prepared_.clear();
  for (const CopyGroup& group : schedule.groups()) {
    touches_.push_back({group.from, false, group.boxes});
    touches_.push_back({group.to, true, group.boxes});
  }
  prepare_touches();
  // Giving elements up leaves them as they are, so nothing need follow that.
  const Operation op = ScheduleAccess::effect(schedule).op;
  if (op != Operation::evict && op != Operation::discard) {
    ScheduleAccess::for_each_request(schedule, [&](ReplicaId replica, BoxSpan ranges) {
      if (!ranges.empty()) prepared_.push_back({replica, op != Operation::read, Region(ranges)});
    });
  }

  constexpr std::size_t kMostUsesOfOneReplica = 3;  // Copies from it, copies to it, and the access.
  grow_to(uses_, replicas);
  for (const Prepared& use : prepared_) {
    Uses<Tag>& list = uses_[use.replica];
    make_room(list, list.size() + kMostUsesOfOneReplica);
  }
  make_room(visits_, visits_.size() + prepared_.size());
}

void TagLog::add_prepared(Tag tag) noexcept {
  const auto live = visits_.begin() + static_cast<std::ptrdiff_t>(first_visit_);
  // Tags mostly ascend, and then this is the end.
  auto place = std::ranges::upper_bound(live, visits_.end(), tag, {}, &Visit::tag);
  for (auto& [replica, writes, region] : prepared_) {
    Uses<Tag>& uses = uses_[replica];
    // Whatever would have to follow a use that a write covers now follows the write.
    if (writes && region.size() == 1) {
      const Box& box = region.bounds();
      std::erase_if(uses, [&](const Use<Tag>& old) {
        // The first axis alone dismisses most.
        const Box& bounds = old.region.bounds();
        return box[0].begin <= bounds[0].begin && bounds[0].end <= box[0].end &&
               covers(box, bounds);
      });
    }
    uses.push_back({std::move(region), writes, tag});
    place = visits_.insert(place, {tag, replica}) + 1;
  }
  prepared_.clear();
}

void TagLog::retire(Tag first, Tag last) noexcept {
  const auto live = visits_.begin() + static_cast<std::ptrdiff_t>(first_visit_);
  const auto begin = std::ranges::lower_bound(live, visits_.end(), first, {}, &Visit::tag);
  const auto end = std::ranges::upper_bound(begin, visits_.end(), last, {}, &Visit::tag);
  std::ranges::sort(begin, end, {}, &Visit::replica);
  for (auto visit = begin; visit != end; ++visit) {
    if (visit != begin && visit[-1].replica == visit->replica) continue;
    std::erase_if(uses_[visit->replica],
                  [&](const Use<Tag>& use) { return first <= use.mark && use.mark <= last; });
  }
  // Tags mostly finish oldest first, so the gap is closed from the front, and the front is taken
  // off only when it has grown as long as the rest.
  std::copy_backward(live, begin, end);
  first_visit_ += static_cast<std::size_t>(end - begin);
  if (2 * first_visit_ >= visits_.size()) {
    visits_.erase(visits_.begin(),
                  visits_.begin() + static_cast<std::ptrdiff_t>(std::exchange(first_visit_, 0)));
  }
}

std::vector<Tag> TagLog::live_tags(Tag first, Tag last) const {
  std::vector<Tag> tags;
  for (const Visit& visit : std::span(visits_).subspan(first_visit_)) {
    const bool is_new = tags.empty() || tags.back() != visit.tag;
    if (is_new && first <= visit.tag && visit.tag <= last) tags.push_back(visit.tag);
  }
  return tags;
}

void TagLog::forget(ReplicaId replica) noexcept {
  if (replica < uses_.size()) uses_[replica].clear();
}

}  // namespace detail
}  // namespace copyplan
