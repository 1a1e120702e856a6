#include "copyplan/planner/schedule.hpp"

#include <algorithm>

#include "common/fail.hpp"
#include "common/room.hpp"

namespace copyplan {

CopyIterator::CopyIterator(const Schedule& schedule, std::size_t index)
    : schedule_(&schedule), index_(index) {
  const std::span groups(schedule.groups_.data(), schedule.group_count_);
  const auto found = std::ranges::upper_bound(groups, index, {}, &Schedule::Group::end);
  group_ = static_cast<std::size_t>(found - groups.begin());
}

Copy Schedule::copy_at(std::size_t index, const Group& group) const {
  Copy copy{.from = group.from, .to = group.to, .range = boxes()[index], .round = group.round};
  if (stated_.empty()) {
    const Layout& from = *layout(group.from);
    const Layout& to = *layout(group.to);
    copy.from_offset = from.offset(copy.range);
    copy.to_offset = to.offset(copy.range);
    copy.bytes = copy.range.size() * from.element_bytes();
    copy.dims = strided(copy.range, from, to).dims();
  } else {
    const Stated& stated = stated_[index];
    copy.from_offset = stated.from_offset;
    copy.to_offset = stated.to_offset;
    copy.bytes = stated.bytes;
    copy.dims = stated.dims;
  }
  return copy;
}

const Layout* Schedule::layout(ReplicaId replica) const {
  const std::span parties(parties_.data(), party_count_);
  const auto found = std::ranges::lower_bound(parties, replica, {}, &Party::id);
  return found != parties.end() && found->id == replica ? &found->layout : nullptr;
}

Region Schedule::region(const CopyGroup& group) const {
  // Nothing is known of the boxes that were added by hand.
  return stated_.empty() ? Region(group.boxes, axes_) : Region(Ranges(group.boxes));
}

std::ranges::subrange<CopyIterator> Schedule::round(std::uint32_t number) const {
  const std::span groups(groups_.data(), group_count_);
  const auto found = std::ranges::equal_range(groups, number, {}, &Group::round);
  const auto first_copy = [&](auto group) {
    return CopyIterator(*this, group == groups.begin() ? 0 : group[-1].end);
  };
  return {first_copy(found.begin()), first_copy(found.end())};
}

std::span<const Copy> Schedule::as_array(std::vector<Copy>& room) const {
  room.reserve(size());
  room.assign(begin(), end());
  return room;
}

bool Schedule::operator==(const Schedule& other) const {
  return std::ranges::equal(*this, other) && waits_ == other.waits_ &&
         wait_ends_ == other.wait_ends_;
}

// Writes down what the layouts tell about each copy, and then forgets them.
void Schedule::state_all() {
  std::vector<Stated> stated;
  stated.reserve(size());
  for (const Copy& copy : *this) {
    stated.push_back({copy.from_offset, copy.to_offset, copy.bytes, copy.dims});
  }
  stated_ = std::move(stated);
  party_count_ = 0;
}

void Schedule::add(const Copy& copy, std::span<const std::uint32_t> after) {
  const std::size_t index = size();
  const std::size_t rank = empty() ? std::max<std::size_t>(copy.range.rank(), 1) : rank_;
  if (copy.range.rank() > rank) {
    detail::invalid("the range ", copy.range, " has more dimensions than the schedule's first");
  }
  if (index == kMaxCopies) {
    detail::fail(ErrorCode::too_large, "a schedule has at most ", kMaxCopies, " copies");
  }

  // All that can fail comes first, and changes no copy.
  if (!axes_ || axes_->use_count() > 1) {
    axes_ = new detail::SharedAxes({boxes().axes(0), boxes().axes(index)});
  }
  if (stated_.empty()) state_all();
  detail::grow_to(axes_->axes, (index + 1) * rank);
  detail::grow_to(groups_, group_count_ + 1);
  detail::make_room(stated_, index + 1);
  if (!after.empty()) {
    detail::make_room(wait_ends_, index + 1);
    detail::make_room(waits_, waits_.size() + after.size());
    wait_ends_.resize(index, waits_.size());
    waits_.insert(waits_.end(), after.begin(), after.end());
    wait_ends_.push_back(waits_.size());
  }

  rank_ = rank;
  std::copy_n(&copy.range[0], rank, &axes_->axes[index * rank]);
  stated_.push_back({copy.from_offset, copy.to_offset, copy.bytes, copy.dims});
  const Group* const last = empty() ? nullptr : &groups_[group_count_ - 1];
  if (last == nullptr || last->from != copy.from || last->to != copy.to ||
      last->round != copy.round) {
    group_count_ = group_count_ + 1;
  }
  groups_[group_count_ - 1] = {copy.from, copy.to, copy.round,
                               static_cast<std::uint32_t>(index + 1)};
  bytes_ += copy.bytes;
  optimal_ = false;
  effect_.directory.reset();
}

}  // namespace copyplan
