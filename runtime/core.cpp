#include "core.hpp"

#include <set>

#include "access/opening.hpp"
#include "common/fail.hpp"

namespace copyplan::detail::inline runtime {
namespace {

Topology with_host_link(const Topology& topology) {
  if (topology.link(host(), host())) return topology;
  std::vector<Link> links = topology.links();
  links.push_back(Topology::default_link(host(), host()));
  return topology.groups().empty() ? Topology(links)
                                   : Topology::of_groups(topology.groups(), links);
}

}  // namespace

Core::Core(Backend& used, RuntimeOptions given)
    : backend(used), options(std::move(given)), topology(with_host_link(used.topology())) {
  if (!backend.topology().link(host(), host())) cpu_.emplace();
  run([&] {
    for (const auto& [memory, bytes] : options.budgets) allocator.set_budget(memory, bytes);
  });
}

void Core::close_postponed() noexcept {
  const auto is_due = [](const Opening* opening) { return !opening->is_captured(); };
  for (auto due = std::ranges::find_if(postponed, is_due); due != postponed.end();
       due = std::ranges::find_if(postponed, is_due)) {
    const std::unique_ptr<Opening> opening(*due);
    postponed.erase(due);
    opening->close();
  }
}

std::uint64_t Core::enter(Stream stream) {
  if (backend.is_capturing(stream)) {
    fail(ErrorCode::unsupported,
         "an array cannot be used on a stream that is being captured; open the access before the "
         "capture begins, and close it after the graph is launched");
  }
  submissions.wait_for(stream);
  return backend.stream_id(stream);
}

bool Core::fetch(std::span<const Reads> reads, Stream stream, bool may_use_lane) {
  const auto idle = std::ranges::find_if(fetchers_, &Fetcher::is_idle);
  Fetcher& fetcher = idle != fetchers_.end() ? *idle : fetchers_.emplace_back(*this);
  return fetcher.fetch(reads, stream, may_use_lane);
}

Lane Core::lane_for(const ArrayState& array) {
  for (const auto& [memory, allocations] : array.placed) {
    if (memory.is_gpu && !allocations.empty()) return lanes.for_this_thread(memory);
  }
  return lanes.for_this_thread(host());
}

void Core::fetch_now_or_restart(const Reads& reads) {
  std::vector<Touch> arrivals;
  for (const Need& need : reads.needs)
    arrivals.push_back({need.resident, need.region, true, false});
  Lock::restart_if(fetch({&reads, 1}, *lane_for(*reads.array)));
  await_or_restart(arrivals);
}

void Core::transmit(std::span<const Transfer> transfers, Stream stream, Checks checks) {
  const auto is_within_host = [](const Transfer& transfer) {
    return transfer.from.memory == host() && transfer.to.memory == host();
  };
  if (!cpu_ || std::ranges::none_of(transfers, is_within_host))
    return backend.submit(transfers, stream, checks);
  backend.fence_since(stream, backend.position(stream)).wait();
  std::vector<Transfer> within_host;
  std::vector<Transfer> others;
  std::ranges::partition_copy(transfers, std::back_inserter(within_host),
                              std::back_inserter(others), is_within_host);
  cpu_->submit(within_host, {}, checks);
  if (!others.empty()) backend.submit(others, stream, checks);
}

void Core::count(const Transfer& transfer) {
  LinkCounters& link = counters[{transfer.from.memory, transfer.to.memory}];
  link.copies += std::max<std::size_t>(transfer.blocks.size(), 1);
  link.bytes += transfer.bytes();
}

void Core::record(Work& work, Stream stream, bool is_incomplete) {
  try {
    if (work.has_failed) take_spoilt(work.touches);
    history.record(work, stream, is_incomplete);
  } catch (const Error&) {
    lose(work);
    throw;
  } catch (...) {
    give_up();
    throw;
  }
}

void Core::lose(const Work& work) noexcept {
  try {
    take_spoilt(work.touches);
    // Freeing is the one call that waits for work on a stream which can no longer be named.
    std::set<Memory> memories;
    for (const Touch& touch : work.touches) memories.insert(touch.resident->memory());
    for (const Memory memory : memories)
      backend.deallocate(insist([&] { return backend.allocate(memory, 1); }));
  } catch (...) {
    give_up();
  }
}

bool Core::submit(Work& work, Stream stream, const std::function<void()>& copy,
                  const std::function<void(bool)>& arrive) {
  work.position = backend.position(stream);
  order(work.touches, stream);
  for (const Touch& touch : work.touches) {
    if (touch.reads && touch.resident->array != nullptr) touch.resident->allocation->has_fed = true;
  }
  std::exception_ptr failure;
  const auto try_to_copy = [&] {
    try {
      copy();
    } catch (...) {
      failure = std::current_exception();
    }
  };
  // A recording needs each schedule committed before the next is planned.
  const bool is_recorded = std::ranges::any_of(work.touches, [](const Touch& touch) {
    return touch.resident->array != nullptr && touch.resident->array->directory.is_recording();
  });
  bool is_disturbed = false;
  if (is_recorded) {
    try_to_copy();
  } else {
    history.open(work);
    is_disturbed = submissions.make(work.touches, stream, try_to_copy);
    work.among_open.unlink();
  }

  // The directories are told while the copies already run, so a failure leaves nothing to take
  // back. What was queued before a failure must still be waited for.
  const bool is_spoilt = work.has_failed;
  try {
    if (!failure && !is_spoilt) arrive(is_disturbed);
  } catch (...) {
    failure = std::current_exception();
  }
  record(work, stream, failure != nullptr);
  if (failure) std::rethrow_exception(failure);
  if (is_spoilt) fail(ErrorCode::backend_failure, "work that a copy relies on has failed");
  return is_disturbed;
}

void Core::order(std::span<const Touch> touches, Stream stream) {
  const std::uint64_t own = backend.stream_id(stream);
  marks_.clear();
  for (const Touch& touch : touches) history.find_conflicts(touch, marks_, own);
  for (const Mark& mark : marks_) backend.wait(stream, mark.fence);
  marks_.clear();
}

std::vector<Mark> Core::conflicts(std::span<const Touch> touches) const {
  std::vector<Mark> marks;
  for (const Touch& touch : touches) history.find_conflicts(touch, marks);
  return marks;
}

// It leaves failures to be found with the lock.
bool Core::let_go_until(std::span<const Mark> marks) {
  return lock.let_go_for([&] {
    for (const Mark& mark : marks) outlast(mark.fence);
  });
}

void Core::confirm(std::span<const Mark> marks) {
  watch([&] {
    for (const Mark& mark : marks) mark.fence.wait();
    history.check_finished();
  });
}

void Core::await(std::span<const Touch> touches) {
  const std::vector<Mark> marks = conflicts(touches);
  if (marks.empty()) return;
  let_go_until(marks);
  confirm(marks);
}

void Core::await_or_restart(std::span<const Touch> touches) {
  const std::vector<Mark> marks = conflicts(touches);
  if (marks.empty()) return;
  // After a restart the marks have been passed, so the call then keeps the lock and gets on.
  const bool have_ended = std::ranges::all_of(marks, has_ended, &Mark::fence);
  const bool is_disturbed = !have_ended && let_go_until(marks);
  confirm(marks);
  Lock::restart_if(is_disturbed);
}

void Core::synchronize() {
  const std::vector<Mark> marks = history.marks();
  if (marks.empty()) return;
  let_go_until(marks);
  watch([&] { history.finish(marks.back()); });
}

}  // namespace copyplan::detail::inline runtime
