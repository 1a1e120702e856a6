#include "core.hpp"

#include "allocator.hpp"
#include "common/fail.hpp"

namespace copyplan::detail {

Core::Core(Backend& used, RuntimeOptions given)
    : backend(used),
      options(std::move(given)),
      topology(used.topology()),
      allocator(std::make_unique<Allocator>(*this)) {}

Core::~Core() = default;

Core::Loan::Loan(Core& core, const ArrayState& array) : core_(core) {
  const auto on_gpu =
      std::ranges::find_if(array.residents, [](const auto& r) { return r && r->memory().is_gpu; });
  const Memory memory = on_gpu == array.residents.end() ? host() : (*on_gpu)->memory();
  if (!core.idle_streams_.contains(memory))
    core.idle_streams_.emplace(memory, OwnedStream(core.backend, memory));
  stream_ = core.idle_streams_.extract(memory);
}

void Core::refuse_capture(Stream stream) {
  if (!backend.is_capturing(stream)) return;
  fail(ErrorCode::unsupported,
       "an array cannot be used on a stream that is being captured; open the access before the "
       "capture begins, and close it after the graph is launched");
}

void Core::watch(const std::function<void()>& call) {
  try {
    call();
  } catch (const std::bad_alloc&) {
    throw;
  } catch (...) {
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

std::vector<Mark> Core::conflicts(std::span<const Touch> touches) const {
  std::vector<Mark> marks;
  for (const Touch& touch : touches) history.find_conflicts(touch, marks);
  return marks;
}

// It leaves failures to be found with the lock.
bool Core::let_go_until(std::span<const Mark> marks) {
  return lock.let_go_for([&] {
    for (const Mark& mark : marks) has_passed_well(mark.fence);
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
  bool are_ready = false;  // So they are the next time, and the call gets on.
  watch([&] { are_ready = std::ranges::all_of(marks, &Fence::ready, &Mark::fence); });
  const bool is_disturbed = !are_ready && let_go_until(marks);
  confirm(marks);
  Lock::restart_if(is_disturbed);
}

void Core::synchronize() {
  const std::vector<Mark> marks = history.marks();
  if (marks.empty()) return;
  let_go_until(marks);
  watch([&] { history.finish(marks.back()); });
}

bool Core::fetch(std::span<const Reads> reads, Stream stream) {
  const auto idle = std::ranges::find_if(fetchers_, &Fetcher::is_idle);
  return (idle != fetchers_.end() ? *idle : fetchers_.emplace_back(*this)).fetch(reads, stream);
}

void Core::fetch_now_or_restart(const Reads& reads) {
  const Loan stream(*this, *reads.array);
  std::vector<Touch> arrivals;
  for (const Request& request : reads.requests) {
    std::vector<Box> boxes;
    request.ranges.for_each([&](const Box& box) { boxes.push_back(box); });
    arrivals.push_back(
        {reads.array->residents[request.replica], Region(std::move(boxes)), true, false});
  }
  // The stream stays on loan until it is empty, whatever else has happened.
  const bool is_disturbed = fetch({&reads, 1}, stream);
  await_or_restart(arrivals);
  Lock::restart_if(is_disturbed);
}

}  // namespace copyplan::detail
