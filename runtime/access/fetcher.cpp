#include "access/fetcher.hpp"

#include "common/fail.hpp"
#include "core.hpp"

namespace copyplan::detail::inline runtime {
namespace {

// A copy may bridge elements that its destination holds, but not those of an open access: work that
// has not been queued yet cannot be waited for.
std::vector<Box> open_elements(const Reads& reads) {
  std::vector<Box> boxes;
  const auto add = [&](const OpenRegion& open) {
    if (open.opening == reads.reader) return;
    for (const Box& box : open.region) boxes.push_back(box);
  };
  for (const Need& need : reads.needs) {
    reads.array->open_reads.for_each(need.region.bounds(), add);
    reads.array->open_writes.for_each(need.region.bounds(), add);
  }
  return boxes;
}

}  // namespace

void refuse_uninitialized(const ArrayState& array, const Box& box) {
  const bool is_lost = overlaps(array.lost, Region(box));
  throw Error(ErrorCode::uninitialized,
              text(box, " of ", array.quoted(),
                   is_lost ? " was lost to a failure" : " has no contents", "; overwrite it first"),
              box);
}

void Fetcher::plan(const Reads& reads, Schedule& schedule) {
  ArrayState& array = *reads.array;
  const std::vector<Box> kept =
      array.options.goal == Goal::bytes ? std::vector<Box>() : open_elements(reads);
  options_.goal = array.options.goal;
  options_.uninitialized = reads.uninitialized;
  options_.keep = std::span(kept);
  requests_.clear();
  for (const Need& need : reads.needs) requests_.push_back({need.resident->id, need.region});
  const auto attempt = [&] {
    if (requests_.size() == 1)
      return planner_.plan(array.directory, requests_[0], options_, schedule);
    planner_.plan_together(array.directory, requests_, options_, schedule);
  };
  try {
    attempt();
  } catch (const Error& error) {
    if (error.code == ErrorCode::uninitialized) refuse_uninitialized(array, *error.range);
    if (error.code != ErrorCode::no_route) throw;
    for (const Need& need : reads.needs) core_.allocator.make_on_host(array, need.region);
    attempt();  // The host can relay it now.
  }
}

Schedule& Fetcher::next_schedule(ArrayState& array) {
  if (planned_ == schedules_.size()) schedules_.emplace_back();
  Planned& next = schedules_[planned_++];
  next.array = &array;
  return next.schedule;
}

// Small reads gain less from feeding each other than planning them together takes. They can share a
// submission if each writes only missing elements, of a replica of its own. The needs are sorted by
// replica.
bool Fetcher::plan_apart(const Reads& reads) {
  constexpr std::uint64_t kSmallBytes = 1 << 20;
  const bool shares_a_replica =
      std::ranges::adjacent_find(reads.needs, {}, &Need::resident) != reads.needs.end();
  if (reads.needs.size() == 1 || shares_a_replica || reads.array->options.goal != Goal::bytes ||
      reads.array->directory.is_recording())
    return false;
  const std::size_t first = planned_;
  for (const Need& need : reads.needs) {
    Schedule& schedule = next_schedule(*reads.array);
    plan({reads.array, {&need, 1}, reads.uninitialized, reads.reader}, schedule);
    if (!schedule.is_flat() || schedule.bytes() > kSmallBytes) {
      planned_ = first;
      return false;
    }
  }
  return true;
}

void Fetcher::add_touches(const Planned& planned) {
  const auto add = [&](ReplicaId source, ReplicaId target, const Region& region,
                       std::size_t copies) {
    const std::shared_ptr<Resident>& from = planned.array->residents[source];
    const std::shared_ptr<Resident>& to = planned.array->residents[target];
    const bool is_upload = !from->memory().is_gpu && to->memory().is_gpu;
    const std::uint64_t bytes = region.elements() * to->placement.layout.element_bytes();
    traffic_.push_back(
        {to->memory(), copies, bytes, &core_.counters[{from->memory(), to->memory()}], is_upload});
    work_.touches.push_back({from, region, true, false});
    work_.touches.push_back({to, region, false, true});
  };
  constexpr std::size_t kFewGroups = 32;
  const Schedule& schedule = planned.schedule;
  if (schedule.groups().size() <= kFewGroups) {
    for (const CopyGroup& group : schedule.groups())
      add(group.from, group.to, schedule.region(group), group.boxes.size());
    return;
  }
  // Sources that alternate make many groups. One region for each pair of replicas is less to keep.
  std::map<std::pair<ReplicaId, ReplicaId>, std::vector<Range>> pairs;
  for (const CopyGroup& group : schedule.groups()) {
    std::vector<Range>& axes = pairs[{group.from, group.to}];
    axes.insert(axes.end(), group.boxes.axes(0), group.boxes.axes(group.boxes.size()));
  }
  const std::size_t rank = schedule.boxes().rank();
  for (const auto& [ends, axes] : pairs) {
    const BoxSpan boxes(axes.data(), axes.size() / rank, rank);
    add(ends.first, ends.second, Region(boxes), boxes.size());
  }
}

// On the caller's stream an upload would wait for the kernels before it. A lane costs a few
// microseconds more, and lets it run beside them.
Lane Fetcher::upload_lane(Stream stream) {
  constexpr std::uint64_t kLeastBytes = 128 << 10;
  std::uint64_t bytes = 0;
  Memory memory;
  for (const Traffic& traffic : traffic_) {
    if (!traffic.is_upload) continue;
    bytes += traffic.bytes;
    memory = traffic.to;
  }
  if (bytes < kLeastBytes) return nullptr;
  Backend& backend = core_.backend;
  const Lane lane = core_.lanes.for_uploads(memory, backend.stream_id(stream));
  Lock::restart_if(core_.submissions.wait_for(*lane));

  // Work that the stream was given before the array took the caller's memory may still be filling
  // that memory. So a lane follows the stream once for each such array.
  const std::uint64_t id = backend.stream_id(*lane);
  Fence earlier_work;
  for (const Planned& each : planned()) {
    std::vector<std::uint64_t>& ready = each.array->ready_lanes;
    if (!each.array->home || std::ranges::find(ready, id) != ready.end()) continue;
    if (earlier_work.signal() == nullptr) {
      earlier_work = backend.fence_since(stream, backend.position(stream));
      backend.wait(*lane, earlier_work);
    }
    constexpr std::size_t kMostRemembered = 64;
    if (ready.size() == kMostRemembered) ready.clear();
    ready.push_back(id);
  }
  return lane;
}

void Fetcher::arrive(bool is_disturbed) {
  for (const Traffic& traffic : traffic_) {
    traffic.link->copies += traffic.copies;
    traffic.link->bytes += traffic.bytes;
  }
  if (!is_disturbed) {
    for (const auto& [array, schedule] : planned()) array->directory.commit(schedule);
    return;
  }
  // A write to other elements has made the schedules stale, but not what they have copied.
  for (const Touch& touch : work_.touches) {
    if (touch.writes) touch.resident->array->directory.mark_valid(touch.resident->id, touch.region);
  }
}

bool Fetcher::fetch(std::span<const Reads> reads, Stream stream, bool may_use_lane) {
  const auto finish = [](Fetcher* self) {
    self->is_idle_ = true;
    self->work_ = {};
    self->traffic_.clear();
    self->requests_.clear();
  };
  const std::unique_ptr<Fetcher, decltype(finish)> in_use(this);
  is_idle_ = false;
  planned_ = 0;
  for (const Reads& each : reads) {
    if (!plan_apart(each)) plan(each, next_schedule(*each.array));
  }
  if (std::ranges::all_of(planned(), &Schedule::empty, &Planned::schedule)) return false;

  bound_.clear();
  work_.touches.reserve(16 * planned_);
  for (const Planned& each : planned()) {
    bound_.add(each.schedule, each.array->placements);
    add_touches(each);
  }
  const Lane lane = may_use_lane ? upload_lane(stream) : nullptr;
  if (lane) stream = *lane;
  core_.submissions.give_way_or_restart(work_.touches, stream);
  const auto copy = [this, stream] {
    for (std::size_t wave = 0; wave < bound_.waves(); ++wave)
      core_.transmit(bound_.wave(wave), stream);
  };
  return core_.submit(work_, stream, copy, [this](bool is_disturbed) { arrive(is_disturbed); });
}

}  // namespace copyplan::detail::inline runtime
