#include "fetcher.hpp"

#include <bitset>

#include "allocator.hpp"
#include "common/fail.hpp"
#include "common/radix_sort.hpp"

namespace copyplan::detail {

void Fetcher::plan(const Reads& reads, Schedule& schedule) {
  ArrayState& array = *reads.array;
  options_.goal = array.options.goal;
  options_.uninitialized = reads.uninitialized;
  std::vector<Box> in_use;  // Work that has not been queued yet could not be waited for.
  for (const Work* work : options_.goal == Goal::bytes ? std::span<Work*>() : core_.open_work) {
    if (work == reads.reader) continue;
    for (const Touch& touch : work->touches) {
      if (touch.resident->array != &array) continue;
      Ranges(touch.region).for_each([&](const Box& box) { in_use.push_back(box); });
    }
  }
  options_.keep = std::span(in_use);
  const auto attempt = [&] {
    reads.requests.size() == 1
        ? planner_.plan(array.directory, reads.requests[0], options_, schedule)
        : planner_.plan_together(array.directory, reads.requests, options_, schedule);
  };
  try {
    attempt();
  } catch (const Error& error) {
    if (error.code == ErrorCode::uninitialized) {
      const bool is_lost = array.lost && !array.lost->holders(*error.range).empty();
      throw Error(
          error.code,
          text(*error.range, " of \"", array.options.name,
               is_lost ? "\" was lost to a failure" : "\" has no contents", "; overwrite it first"),
          error.range);
    }
    if (error.code != ErrorCode::no_route || array.home) throw;
    core_.allocator->home(array);  // The host can stage it.
    attempt();
  }
}

Schedule& Fetcher::next_schedule(ArrayState& array) {
  if (planned_ == schedules_.size()) schedules_.emplace_back();
  Planned& next = schedules_[planned_];
  next.array = &array;
  if (next.schedule.use_count() != 1) next.schedule = std::make_shared<Schedule>();
  ++planned_;
  return *next.schedule;
}

// Small reads gain less from feeding each other than planning them together takes. They can share a
// submission if each writes only missing elements, of a replica of its own.
bool Fetcher::plan_apart(const Reads& reads) {
  constexpr std::uint64_t kSmallBytes = 1 << 20;
  if (reads.requests.size() == 1 || reads.array->options.goal != Goal::bytes ||
      reads.array->directory.is_recording())
    return false;
  const std::size_t first = planned_;
  std::vector<bool> written(reads.array->residents.size());
  for (const Request& request : reads.requests) {
    Schedule& schedule = next_schedule(*reads.array);
    plan({reads.array, {&request, 1}, reads.uninitialized, reads.reader}, schedule);
    if (written[request.replica] || !schedule.is_flat() || schedule.bytes() > kSmallBytes) {
      planned_ = first;
      return false;
    }
    written[request.replica] = true;
  }
  return true;
}

// One region for each pair of replicas serves both ends.
void Fetcher::add_touches(const Planned& planned) {
  const ArrayState& array = *planned.array;
  const Schedule& schedule = *planned.schedule;
  const auto add = [&](const Copy& like, const Region& region, std::uint64_t bytes) {
    const auto& from = array.residents[like.from];
    const auto& to = array.residents[like.to];
    traffic_.push_back({&core_.counters[{from->memory(), to->memory()}], region.size(), bytes});
    work_.touches.push_back({from, region, true, false});
    work_.touches.push_back({to, region, false, true});
  };
  if (schedule.groups().size() == 1)
    return add(schedule[0], schedule.region(schedule.group(0)), schedule.bytes());
  order_.clear();
  for (const Copy& copy : schedule)
    order_.push_back({copy.from * kMaxReplicas + copy.to, order_.size()});
  radix_sort(std::span(order_), spare_order_, &Ends::key);
  for (auto first = order_.begin(), last = first; first != order_.end(); first = last) {
    last = std::ranges::upper_bound(first, order_.end(), first->key, {}, &Ends::key);
    const Copy like = schedule[first->copy];
    if (last - first == 1) {
      add(like, Region(like.range), like.bytes);
      continue;
    }
    std::vector<Box> boxes;
    boxes.reserve(static_cast<std::size_t>(last - first));
    std::uint64_t bytes = 0;
    for (const Ends& ends : std::span(first, last)) {
      const Copy copy = schedule[ends.copy];
      boxes.push_back(copy.range);
      bytes += copy.bytes;
    }
    add(like, Region(std::move(boxes)), bytes);
  }
}

// Returns whether other threads have had a turn. The directories are told last, while the copies
// already run, so a failure leaves nothing to take back.
bool Fetcher::submit(Stream stream) {
  std::exception_ptr failure;
  const auto try_to_submit = [&] {
    try {
      bound_.submit(core_.backend, stream);
    } catch (...) {
      failure = std::current_exception();
    }
  };
  // A recording needs each schedule committed before the next is planned.
  const bool is_recorded = std::ranges::any_of(
      planned(), [](const Planned& p) { return p.array->directory.is_recording(); });
  bool is_disturbed = false;
  if (is_recorded) {
    try_to_submit();
  } else {
    core_.open_work.push_back(&work_);
    is_disturbed = core_.submissions.make(work_.touches, stream, try_to_submit);
    std::erase(core_.open_work, &work_);
  }

  const bool is_spoilt = work_.has_failed;
  // What was queued before a failure must still be waited for.
  std::span<const Touch> touches;
  try {
    if (is_spoilt) {
      for (const Touch& touch : work_.touches) {
        if (touch.writes) insist([&] { take_spoilt(*touch.resident, touch.region); });
      }
    }
    touches = core_.history.record(std::move(work_), stream, failure != nullptr);
  } catch (...) {
    History::lose(work_);
    throw;
  }
  if (failure) std::rethrow_exception(failure);
  if (is_spoilt) fail(ErrorCode::backend_failure, "work that a copy relies on has failed");
  commit(touches, is_disturbed);
  return is_disturbed;
}

void Fetcher::commit(std::span<const Touch> touches, bool is_disturbed) {
  for (const auto& [link, copies, bytes] : traffic_) link->copies += copies, link->bytes += bytes;
  if (!is_disturbed) {
    for (const auto& [array, schedule] : planned()) array->directory.commit(*schedule);
    return;
  }
  // A write to other elements has made the schedules stale, but not what they have copied.
  for (const Touch& touch : touches) {
    if (touch.writes) touch.resident->array->directory.mark_valid(touch.resident->id, touch.region);
  }
}

bool Fetcher::fetch(std::span<const Reads> reads, Stream stream) {
  const auto finish = [](Fetcher* self) { self->is_idle_ = true, self->work_ = {}; };
  const std::unique_ptr<Fetcher, decltype(finish)> in_use(this);
  is_idle_ = false;
  planned_ = 0;
  for (const Reads& each : reads) {
    if (!plan_apart(each)) plan(each, next_schedule(*each.array));
  }
  if (std::ranges::all_of(planned(), [](const Planned& p) { return p.schedule->empty(); }))
    return false;
  work_.touches.reserve(8 * planned_);
  bound_.clear();
  traffic_.clear();
  for (const Planned& each : planned()) {
    bound_.add(*each.schedule, each.array->placements);
    add_touches(each);
  }
  core_.submissions.give_way_or_restart(work_.touches, stream);
  work_.position = core_.backend.position(stream);
  core_.order(work_.touches, stream);
  return submit(stream);
}

}  // namespace copyplan::detail
