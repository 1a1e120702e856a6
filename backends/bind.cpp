#include "copyplan/backends/bind.hpp"

#include "common/borrowed.hpp"
#include "common/fail.hpp"
#include "common/radix_sort.hpp"
#include "common/room.hpp"

namespace copyplan {
namespace {

constexpr int kIdBits = 18;
static_assert(kMaxReplicas == 1 << kIdBits);

struct Route {
  std::uint32_t wave;
  ReplicaId to;
  ReplicaId from;

  [[nodiscard]] std::uint64_t key() const {
    return (std::uint64_t{wave} << kIdBits | to) << kIdBits | from;
  }
  static Route of(std::uint64_t key) {
    constexpr std::uint64_t kIdMask = kMaxReplicas - 1;
    return {static_cast<std::uint32_t>(key >> 2 * kIdBits),
            static_cast<ReplicaId>(key >> kIdBits & kIdMask),
            static_cast<ReplicaId>(key & kIdMask)};
  }
};

void check_named(const Schedule& schedule, std::span<const Placement> placements) {
  const std::size_t count = std::min(placements.size(), kMaxReplicas);
  for (const CopyGroup& group : schedule.groups()) {
    if (group.from >= count || group.to >= count) {
      detail::invalid("replica ", std::max(group.from, group.to), " has no storage");
    }
  }
}

// Throws if the replica is placed otherwise than the schedule has planned. Returns whether that
// vouches for all of its copies, as it does not in a schedule of the caller's or in a short
// storage.
bool check_placement(const Schedule& schedule, ReplicaId id, const Placement& placement) {
  if (placement.storage.data == nullptr) detail::invalid("replica ", id, " has no storage");
  const Layout* const planned = schedule.layout(id);
  if (planned == nullptr) return false;
  if (*planned != placement.layout) {
    detail::fail(ErrorCode::stale_schedule, "replica ", id, " is placed with the window ",
                 placement.layout.window(), ", but the schedule was planned for ",
                 planned->window() == placement.layout.window() ? "other strides"
                                                                : detail::text(planned->window()));
  }
  return planned->reach(planned->window()) <= placement.storage.bytes;
}

void check_end(const Copy& copy, ReplicaId id, std::uint64_t offset, const Placement& placement) {
  const auto& [storage, layout] = placement;
  if (!covers(layout.window(), copy.range) || copy.range.rank() != layout.window().rank() ||
      layout.reach(copy.range) > storage.bytes) {
    detail::invalid("the ", storage.bytes, " bytes of replica ", id, " do not hold ", copy.range);
  }
  if (offset != layout.offset(copy.range) ||
      copy.bytes != copy.range.size() * layout.element_bytes()) {
    detail::invalid("the offset and bytes of the copy of ", copy.range,
                    " do not agree with the layout of replica ", id);
  }
}

// Turns the boxes between two replicas into one list of blocks, and a transfer for each box that is
// not contiguous. A `Rank` of zero stands for any.
template <std::size_t Rank>
class Binder {
 public:
  Binder(const Placement& from, const Placement& to, std::vector<Transfer>& wave)
      : from_(from), to_(to), wave_(wave), element_bytes_(from.layout.element_bytes()) {
    for (std::size_t axis = 0; axis < kAxes && from.layout.window().has(axis); ++axis) {
      from_strides_[axis] = from.layout.stride(axis);
      to_strides_[axis] = to.layout.stride(axis);
      from_origin_ -= from.layout.window()[axis].begin * from_strides_[axis];
      to_origin_ -= to.layout.window()[axis].begin * to_strides_[axis];
    }
  }

  // Returns the end of the blocks that it has written.
  Block* bind(BoxSpan boxes, Block* next) const {
    const std::size_t rank = Rank == 0 ? boxes.rank() : Rank;
    for (std::size_t i = 0; i < boxes.size(); ++i) {
      const Range* const box = boxes.axes(0) + i * rank;
      Block block{from_origin_, to_origin_, element_bytes_};
      Index spanned = element_bytes_;
      bool are_alike = true;
      for (std::size_t axis = 0; axis < rank; ++axis) {
        const auto [begin, end] = box[axis];
        block.from += begin * from_strides_[axis];
        block.to += begin * to_strides_[axis];
        block.bytes *= end - begin;
        spanned += (end - begin - 1) * from_strides_[axis];
        are_alike &= from_strides_[axis] == to_strides_[axis] || end - begin == 1;
      }
      if (are_alike && spanned == block.bytes) [[likely]] {
        *next++ = block;
      } else {
        add_strided(boxes[i], block.from, block.to);
      }
    }
    return next;
  }

 private:
  static constexpr std::size_t kAxes = Rank == 0 ? kMaxRank : Rank;

  [[gnu::noinline]] void add_strided(const Box& box, Index from_offset, Index to_offset) const {
    wave_.emplace_back(from_.storage, to_.storage, from_offset, to_offset,
                       strided(box, from_.layout, to_.layout));
  }

  const Placement& from_;
  const Placement& to_;
  std::vector<Transfer>& wave_;
  Index element_bytes_;
  Index from_origin_ = 0;  // The offset that element 0 would have. It wraps around.
  Index to_origin_ = 0;
  std::array<Index, kAxes> from_strides_{};
  std::array<Index, kAxes> to_strides_{};
};

// Calls `see(route, entries)` for each stretch of sorted entries with one key.
void for_each_route(const auto& entries, const auto& see) {
  for (auto first = entries.begin(); first != entries.end();) {
    const auto stop = std::find_if(first, entries.end(),
                                   [&](const auto& entry) { return entry.key != first->key; });
    see(Route::of(first->key), std::span(first, stop));
    first = stop;
  }
}

}  // namespace

void BoundSchedule::clear() {
  for (std::vector<Transfer>& wave : std::span(waves_).first(wave_count_)) wave.clear();
  wave_count_ = 0;
  list_count_ = 0;
}

void BoundSchedule::assign_waves(const Schedule& schedule, std::span<const Placement> placements) {
  // A source that feeds a relay sends this much in a wave, so that the next hop can start on it
  // while the rest follows. Less would not pay for the wave.
  constexpr std::uint64_t kWaveBytes = 4 << 20;
  constexpr std::uint32_t kFeeds =
      1;  // Marks a copy that another waits for, until it gets its wave.
  wave_of_.clear();
  if (schedule.is_flat()) return;
  wave_of_.resize(schedule.size());
  for (std::size_t i = 0; i < schedule.size(); ++i) {
    for (const std::uint32_t earlier : schedule.after(i)) {
      if (earlier >= i) detail::invalid("copy ", i, " waits for one that is not earlier");
      wave_of_[earlier] = kFeeds;
    }
  }
  detail::grow_to(senders_, placements.size());
  for (const CopyGroup& group : schedule.groups()) senders_[group.from] = {};

  std::uint32_t round = 0;
  std::uint32_t round_start = 0;
  std::uint32_t wave_count = 0;
  for (const CopyGroup& group : schedule.groups()) {
    if (std::exchange(round, group.round) != group.round) round_start = wave_count;
    for (std::size_t i = group.first; i < group.first + group.boxes.size(); ++i) {
      std::uint32_t wave = round_start;
      for (const std::uint32_t earlier : schedule.after(i))
        wave = std::max(wave, wave_of_[earlier] + 1);
      if (wave_of_[i] == kFeeds) {
        Sender& sender = senders_[group.from];
        if (sender.bytes >= kWaveBytes) sender = {sender.wave + 1, 0};
        if (wave > sender.wave) sender = {wave, 0};
        sender.bytes += schedule.boxes()[i].size() * placements[group.from].layout.element_bytes();
        wave = sender.wave;
      }
      wave_of_[i] = wave;
      wave_count = std::max(wave_count, wave + 1);
    }
  }
}

void BoundSchedule::list_entries(const Schedule& schedule) {
  const auto entry = [&](const CopyGroup& group, std::size_t first, std::size_t count) {
    return Entry{Route{wave_of(first), group.to, group.from}.key(),
                 static_cast<std::uint32_t>(first), static_cast<std::uint32_t>(count)};
  };
  entries_.resize(wave_of_.empty() ? schedule.groups().size() : schedule.size());
  Entry* next = entries_.data();
  for (const CopyGroup& group : schedule.groups()) {
    if (wave_of_.empty()) {
      *next++ = entry(group, group.first, group.boxes.size());
    } else {
      for (std::size_t i = 0; i < group.boxes.size(); ++i)
        *next++ = entry(group, group.first + i, 1);
    }
  }
  detail::radix_sort(std::span(entries_), spare_entries_, &Entry::key);
}

std::vector<Block>& BoundSchedule::next_list() {
  if (list_count_ == lists_.size()) lists_.emplace_back();
  return lists_[list_count_++];
}

std::vector<Transfer>& BoundSchedule::wave_for(std::size_t index) {
  if (waves_.size() <= index) waves_.resize(index + 1);
  wave_count_ = std::max(wave_count_, index + 1);
  return waves_[index];
}

void BoundSchedule::add(const Schedule& schedule, std::span<const Placement> placements) {
  check_named(schedule, placements);
  assign_waves(schedule, placements);
  list_entries(schedule);
  for_each_route(entries_, [&](Route route, std::span<const Entry> entries) {
    const bool is_source_sure = check_placement(schedule, route.from, placements[route.from]);
    const bool is_target_sure = check_placement(schedule, route.to, placements[route.to]);
    if (is_source_sure && is_target_sure) return;
    for (const Entry& entry : entries) {
      for (std::size_t i = entry.first; i < entry.first + entry.count; ++i) {
        const Copy copy = schedule[i];
        check_end(copy, copy.from, copy.from_offset, placements[copy.from]);
        check_end(copy, copy.to, copy.to_offset, placements[copy.to]);
      }
    }
  });

  std::vector<Block>& blocks = next_list();
  detail::grow_to(blocks, schedule.size());
  Block* next = blocks.data();
  const BoxSpan boxes = schedule.boxes();
  for_each_route(entries_, [&](Route route, std::span<const Entry> entries) {
    const Placement& from = placements[route.from];
    const Placement& to = placements[route.to];
    std::vector<Transfer>& wave = wave_for(route.wave);
    Block* const first = next;
    const auto bind_with = [&](const auto& binder) {
      for (const Entry& entry : entries)
        next = binder.bind(boxes.subspan(entry.first, entry.count), next);
    };
    switch (boxes.rank()) {
      case 1: bind_with(Binder<1>(from, to, wave)); break;
      case 2: bind_with(Binder<2>(from, to, wave)); break;
      default: bind_with(Binder<0>(from, to, wave));
    }
    if (next != first) wave.emplace_back(from.storage, to.storage, std::span(first, next));
  });
}

void BoundSchedule::submit(Backend& backend, Stream stream) const {
  for (std::size_t i = 0; i < waves(); ++i) backend.submit(wave(i), stream, Checks::none);
}

void submit(Backend& backend, const Schedule& schedule, std::span<const Placement> placements,
            Stream stream) {
  const detail::Borrowed<BoundSchedule> bound;
  bound->clear();
  bound->add(schedule, placements);
  bound->submit(backend, stream);
}

}  // namespace copyplan
