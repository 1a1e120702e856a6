#include "core.hpp"

#include <bitset>

#include "allocator.hpp"
#include "copyplan/detail/fail.hpp"
#include "copyplan/detail/radix_sort.hpp"

namespace copyplan::detail {

Core::Core(Backend& used, RuntimeOptions given)
    : backend(used),
      options(std::move(given)),
      topology(used.topology()),
      allocator(std::make_unique<Allocator>(*this)) {}

Core::~Core() = default;

std::unique_lock<std::mutex> Core::enter() {
  std::unique_lock lock(mutex);
  if (broken_) std::rethrow_exception(broken_);
  return lock;
}

Core::Loan::Loan(Core& core, const ArrayState& array) : core_(core) {
  const auto on_gpu =
      std::ranges::find_if(array.residents, [](const auto& r) { return r && r->memory().is_gpu; });
  const Memory memory = on_gpu == array.residents.end() ? host() : (*on_gpu)->memory();
  if (!core.idle_streams_.contains(memory))
    core.idle_streams_.emplace(memory, OwnedStream(core.backend, memory));
  stream_ = core.idle_streams_.extract(memory);
}

void Core::watch(const std::function<void()>& call) {
  try {
    call();
  } catch (const std::bad_alloc&) {
    throw;
  } catch (const std::exception&) {
    history.recover(open_work);
    throw;
  }
}

void Core::order(std::span<const Touch> touches, Stream stream) {
  marks_.clear();
  for (const Touch& touch : touches) history.find_conflicts(touch, marks_);
  const std::uint64_t own = marks_.empty() ? 0 : backend.stream_id(stream);
  for (const Mark& mark : marks_) {
    if (mark.stream != own) backend.wait(stream, mark.fence);
  }
  marks_.clear();
}

void Core::await(std::span<const Touch> touches, std::unique_lock<std::mutex>* lock) {
  std::vector<Mark> marks;
  for (const Touch& touch : touches) history.find_conflicts(touch, marks);
  if (marks.empty()) return;
  const auto wait_for_all = [&] {
    for (const Mark& mark : marks) mark.fence.wait();
  };
  if (lock != nullptr) {
    lock->unlock();
    try {
      wait_for_all();
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): it is thrown again below.
    }
    lock->lock();
  }
  watch([&] {
    wait_for_all();
    history.check_finished();
  });
}

void Core::plan(const Reads& reads, Schedule& schedule) {
  ArrayState& array = *reads.array;
  Options& chosen = plan_options_;
  chosen.goal = array.options.goal;
  chosen.uninitialized = reads.uninitialized;
  std::vector<Box> in_use;  // Work that has not been queued yet could not be waited for.
  for (const Touch* touch : chosen.goal == Goal::bytes ? std::span<const Touch*>() : array.open) {
    touch->region.ranges().for_each([&](const Box& box) { in_use.push_back(box); });
  }
  chosen.keep = std::span(in_use);
  const auto attempt = [&] {
    reads.requests.size() == 1
        ? planner_.plan(array.directory, reads.requests[0], chosen, schedule)
        : planner_.plan_together(array.directory, reads.requests, chosen, schedule);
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
    allocator->home(array);  // The host can stage it.
    attempt();
  }
}

Schedule& Core::next_schedule(ArrayState& array) {
  if (planned_ == schedules_.size()) schedules_.emplace_back();
  schedules_[planned_].array = &array;
  return schedules_[planned_++].schedule;
}

// Small reads gain less from feeding each other than planning them together takes. They can share a
// submission if each writes only missing elements, of a replica of its own.
bool Core::plan_apart(const Reads& reads) {
  constexpr std::uint64_t kSmallBytes = 1 << 20;
  if (reads.requests.size() == 1 || reads.array->options.goal != Goal::bytes ||
      reads.array->is_recording)
    return false;
  const std::size_t first = planned_;
  std::bitset<kMaxReplicas> written;
  for (const Request& request : reads.requests) {
    Schedule& schedule = next_schedule(*reads.array);
    plan({reads.array, {&request, 1}, reads.uninitialized}, schedule);
    if (written[request.replica] || !schedule.is_flat() || schedule.bytes() > kSmallBytes) {
      planned_ = first;
      return false;
    }
    written.set(request.replica);
  }
  return true;
}

// One region for each pair of replicas serves both ends.
void Core::add_touches(const ArrayState& array, const Schedule& schedule,
                       std::vector<Touch>& touches) {
  const auto add = [&](const Copy& like, const Region& region, std::uint64_t bytes) {
    const auto& from = array.residents[like.from];
    const auto& to = array.residents[like.to];
    traffic_.push_back({&counters[{from->memory(), to->memory()}], region.count(), bytes});
    touches.push_back({from, region, true, false});
    touches.push_back({to, region, false, true});
  };
  if (const CopyList* list = schedule.list()) {
    return add(schedule[0], Region(list->ranges), schedule.bytes());
  }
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

void Core::fetch(std::span<const Reads> reads, Stream stream) {
  planned_ = 0;
  for (const Reads& each : reads) {
    if (!plan_apart(each)) plan(each, next_schedule(*each.array));
  }
  const std::span<const Planned> planned = std::span(schedules_).first(planned_);
  if (std::ranges::all_of(planned, [](const Planned& p) { return p.schedule.empty(); })) return;
  std::vector<Touch> touches;
  touches.reserve(8 * planned.size());
  bound_.clear();
  traffic_.clear();
  for (const auto& [array, schedule] : planned) {
    bound_.add(schedule, array->placements);
    add_touches(*array, schedule, touches);
  }
  order(touches, stream);

  // Nothing can change the directories meanwhile, so they are told last, and a failure leaves
  // nothing to take back. What was queued before it must still be waited for.
  std::exception_ptr failure;
  try {
    bound_.submit(backend, stream);
  } catch (...) {
    failure = std::current_exception();
  }
  try {
    history.record(std::move(touches), stream, failure != nullptr);
  } catch (...) {
    give_up();
    throw;
  }
  if (failure) std::rethrow_exception(failure);
  for (const auto& [link, copies, bytes] : traffic_) link->copies += copies, link->bytes += bytes;
  for (const auto& [array, schedule] : planned) array->directory.commit(schedule);
}

void Core::fetch_now(const Reads& reads) {
  const Loan stream(*this, *reads.array);
  fetch({&reads, 1}, stream);
  std::vector<Touch> arrivals;
  for (const Request& request : reads.requests) {
    const auto& resident = reads.array->residents[request.replica];
    std::vector<Box> boxes;
    request.ranges.for_each([&](const Box& box) { boxes.push_back(box); });
    if (!boxes.empty()) arrivals.push_back({resident, Region(std::move(boxes)), true, false});
  }
  await(arrivals);
}

}  // namespace copyplan::detail
