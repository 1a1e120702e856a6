#include "copyplan/backends/bind.hpp"

#include "bounds.hpp"
#include "common/prefetch.hpp"
#include "common/radix_sort.hpp"

namespace copyplan {
namespace {

constexpr int kIdBits = 10;
static_assert(kMaxReplicas == 1 << kIdBits);

void check_placed(ReplicaId id, const Copy& copy, std::uint64_t offset,
                  std::span<const Placement> placements) {
  if (id >= std::min(placements.size(), kMaxReplicas) || placements[id].storage.data == nullptr) {
    detail::invalid("replica ", id, " has no storage");
  }
  const auto& [storage, layout] = placements[id];
  const Box& range = copy.range;
  std::uint64_t end = detail::saturated_sum(offset, copy.bytes);
  if (copy.dims > 1) {
    const Box last{{range[0].end - 1, 0}, {range[1].end - 1, 0}, {range[2].end - 1, 0}};
    end = !range.empty() && covers(layout.window(), range)
              ? layout.offset(last) + layout.element_bytes()
              : kNoCap;
  }
  if (end > storage.bytes)
    detail::invalid("the ", storage.bytes, " bytes of replica ", id, " do not hold ", range);
}

void check_placed(const Copy& copy, std::span<const Placement> placements) {
  check_placed(copy.from, copy, copy.from_offset, placements);
  check_placed(copy.to, copy, copy.to_offset, placements);
}

}  // namespace

void BoundSchedule::clear() {
  for (std::vector<Transfer>& wave : std::span(waves_).first(wave_count_)) wave.clear();
  wave_count_ = 0;
  list_count_ = 0;
}

void BoundSchedule::assign_waves(const Schedule& schedule) {
  // A source that feeds a relay sends this much in a wave, so that the next hop can start on it
  // while the rest follows. Less would not pay for the wave.
  constexpr std::uint64_t kWaveBytes = 4 << 20;
  wave_of_.assign(schedule.size(), 0);
  if (schedule.is_flat()) return;
  for (std::size_t i = 0; i < schedule.size(); ++i) {
    for (const std::uint32_t earlier : schedule.after(i)) {
      if (earlier >= i) detail::invalid("copy ", i, " waits for one that is not earlier");
      wave_of_[earlier] = 1;  // Marks it as feeding, until it gets its wave below.
    }
  }
  senders_.assign(kMaxReplicas, {});
  std::uint32_t round_start = 0;
  std::uint32_t latest = 0;
  for (std::size_t i = 0; i < schedule.size(); ++i) {
    if (i > 0 && schedule[i].round != schedule[i - 1].round) round_start = latest + 1;
    std::uint32_t wave = round_start;
    for (const std::uint32_t earlier : schedule.after(i))
      wave = std::max(wave, wave_of_[earlier] + 1);
    if (wave_of_[i] != 0) {
      Sender& sender = senders_[schedule[i].from];
      if (sender.bytes >= kWaveBytes) sender = {sender.wave + 1, 0};
      if (wave > sender.wave) sender = {wave, 0};
      sender.bytes += schedule[i].bytes;
      wave = sender.wave;
    }
    latest = std::max(latest, wave_of_[i] = wave);
  }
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

void BoundSchedule::add_list(const CopyList& list, std::span<const Placement> placements) {
  check_placed(list.copy_of(list.ranges.back()), placements);  // No other reaches as far.
  std::vector<Block>& blocks = next_list();
  blocks.resize(list.ranges.size());
  // The offsets need no more of the list than this, which no store below can be taken to change.
  const CopyList ends{list.from, list.to, list.from_origin, list.to_origin, list.element_bytes, {}};
  for (Block* block = blocks.data(); const Range range : list.ranges) {
    detail::prefetch_past(block);
    const Copy copy = ends.copy_of(range);
    *block++ = {copy.from_offset, copy.to_offset, copy.bytes};
  }
  wave_for(0).emplace_back(placements[list.from].storage, placements[list.to].storage, blocks);
}

void BoundSchedule::add(const Schedule& schedule, std::span<const Placement> placements) {
  wave_of_.clear();
  if (schedule.list() != nullptr) return add_list(*schedule.list(), placements);
  for (const Copy& copy : schedule) check_placed(copy, placements);
  assign_waves(schedule);
  entries_.clear();
  for (std::uint32_t i = 0; i < schedule.size(); ++i) {
    const std::uint64_t wave = wave_of_[i];
    entries_.push_back({(wave << kIdBits | schedule[i].to) << kIdBits | schedule[i].from, i});
  }
  detail::radix_sort(std::span(entries_), spare_entries_, &Entry::key);

  std::vector<Block>& blocks = next_list();
  blocks.clear();
  blocks.reserve(schedule.size());
  for (auto entry = entries_.begin(); entry != entries_.end();) {
    std::vector<Transfer>& wave = wave_for(wave_of_[entry->copy]);
    const Placement& from = placements[schedule[entry->copy].from];
    const Placement& to = placements[schedule[entry->copy].to];
    const std::size_t first = blocks.size();
    for (const std::uint64_t key = entry->key; entry != entries_.end() && entry->key == key;
         ++entry) {
      const Copy& copy = schedule[entry->copy];
      if (copy.dims == 1) {
        blocks.push_back({copy.from_offset, copy.to_offset, copy.bytes});
      } else {
        wave.emplace_back(from.storage, to.storage, from.layout.offset(copy.range),
                          to.layout.offset(copy.range),
                          strided(copy.range, from.layout, to.layout));
      }
    }
    if (first < blocks.size()) {
      wave.emplace_back(from.storage, to.storage, std::span(blocks).subspan(first));
    }
  }
}

void BoundSchedule::submit(Backend& backend, Stream stream) const {
  for (std::size_t i = 0; i < waves(); ++i) backend.submit(wave(i), stream, Checks::none);
}

void submit(Backend& backend, const Schedule& schedule, std::span<const Placement> placements,
            Stream stream) {
  thread_local BoundSchedule spare;
  BoundSchedule bound = std::exchange(spare, {});  // A backend may itself call this function.
  bound.clear();
  bound.add(schedule, placements);
  bound.submit(backend, stream);
  spare = std::move(bound);
}

}  // namespace copyplan
