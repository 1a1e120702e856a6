// Requests in; schedules out, as structs or as text.

#include <cstddef>

#include "copyplan/dryrun/dump.hpp"
#include "copyplan/dryrun/scenario_file.hpp"
#include "handles.hpp"

using namespace copyplan;
using namespace copyplan::capi;

// C reads a schedule's copies where they lie.
static_assert(sizeof(copyplan_copy) == sizeof(Copy) && sizeof(copyplan_box) == sizeof(Box) &&
              offsetof(copyplan_copy, from) == offsetof(Copy, from) &&
              offsetof(copyplan_copy, to) == offsetof(Copy, to) &&
              offsetof(copyplan_copy, range) == offsetof(Copy, range) &&
              offsetof(copyplan_copy, from_offset) == offsetof(Copy, from_offset) &&
              offsetof(copyplan_copy, to_offset) == offsetof(Copy, to_offset) &&
              offsetof(copyplan_copy, bytes) == offsetof(Copy, bytes) &&
              offsetof(copyplan_copy, dims) == offsetof(Copy, dims) &&
              offsetof(copyplan_copy, round) == offsetof(Copy, round));
static_assert(COPYPLAN_DISCARD == static_cast<int>(Operation::discard) &&
              COPYPLAN_GOAL_COPIES == static_cast<int>(Goal::copies) &&
              COPYPLAN_SVG == static_cast<int>(Format::svg));

namespace {

constexpr copyplan_options kDefaultOptions{};

// The caller's options, for one call.
class GivenOptions {
 public:
  // It borrows the memory of `room` for the sources, so that a warm planner allocates nothing.
  GivenOptions(const copyplan_options* options, std::size_t rank, std::vector<ReplicaId>& room)
      : GivenOptions(options != nullptr ? *options : kDefaultOptions, rank, room) {}
  GivenOptions(const GivenOptions&) = delete;
  ~GivenOptions() {
    if (options_.sources) room_ = std::move(*options_.sources);
  }

  operator const Options&() const { return options_; }

 private:
  GivenOptions(const copyplan_options& options, std::size_t rank, std::vector<ReplicaId>& room)
      : room_(room),
        keep_(options.keep, rank, "keep"),
        options_{enumerator<Goal::copies>(options.goal, "goal"),
                 cap(options.max_ranges),
                 cap(options.max_copies),
                 cap(options.max_copy_bytes),
                 options.rounds ? Overflow::rounds : Overflow::refuse,
                 options.overfetch,
                 keep_.ranges(),
                 options.skip_uninitialized ? Uninitialized::skip : Uninitialized::refuse} {
    const std::span sources = given(options.sources, options.source_count, "sources");
    if (options.sources == nullptr) return;
    room.assign(sources.begin(), sources.end());
    options_.sources = std::move(room);
  }

  static std::uint64_t cap(std::uint64_t value) { return value == 0 ? kNoCap : value; }

  std::vector<ReplicaId>& room_;
  BoxList keep_;
  Options options_;  // Borrows keep_.
};

Request request_of(const copyplan_request& request, const BoxList& list) {
  return {request.replica, list.ranges(), enumerator<Operation::discard>(request.op, "op"),
          request.to};
}

// The caller's requests, until the next are read. Once warm it allocates nothing.
class GivenRequests {
 public:
  const std::vector<Request>& read(std::span<const copyplan_request> requests, std::size_t rank) {
    lists_.clear();
    requests_.clear();
    lists_.reserve(requests.size());  // The requests borrow them, so they must not move.
    for (const copyplan_request& request : requests) {
      requests_.push_back(request_of(request, lists_.emplace_back(request.ranges, rank, "ranges")));
    }
    return requests_;
  }

 private:
  std::vector<BoxList> lists_;
  std::vector<Request> requests_;
};

// What `write` puts on a stream, as a text that the caller owns.
template <class Write>
char* written_by(Write write) {
  std::ostringstream out;
  out.exceptions(std::ios::badbit);  // Or the stream would hide a full heap.
  write(out);
  const std::string_view text = out.view();
  char* const result = new char[text.size() + 1];
  *std::ranges::copy(text, result).out = '\0';
  return result;
}

}  // namespace

struct copyplan_planner : Planner {
  GivenRequests reads;
  std::vector<ReplicaId> sources;
};

copyplan_status copyplan_planner_create(copyplan_planner** planner) {
  return produce(planner, "planner", [] { return new copyplan_planner; });
}

void copyplan_planner_destroy(copyplan_planner* planner) { delete planner; }

copyplan_status copyplan_schedule_create(copyplan_schedule** schedule) {
  return produce(schedule, "schedule", [] { return new copyplan_schedule; });
}

void copyplan_schedule_destroy(copyplan_schedule* schedule) { delete schedule; }

copyplan_status copyplan_plan(copyplan_planner* planner, const copyplan_directory* directory,
                              const copyplan_request* request, const copyplan_options* options,
                              copyplan_schedule* schedule) {
  return guarded([&] {
    const std::size_t rank = given(directory, "directory").rank;
    const BoxList list(given(request, "request").ranges, rank, "ranges");
    const GivenOptions given_options(options, rank, given(planner, "planner").sources);
    planner->plan(*directory, request_of(*request, list), given_options,
                  given(schedule, "schedule"));
    schedule->note_plan();
  });
}

copyplan_status copyplan_plan_together(copyplan_planner* planner,
                                       const copyplan_directory* directory,
                                       const copyplan_request* reads, size_t count,
                                       const copyplan_options* options,
                                       copyplan_schedule* schedule) {
  return guarded([&] {
    const std::size_t rank = given(directory, "directory").rank;
    const auto& requests = given(planner, "planner").reads.read(given(reads, count, "reads"), rank);
    planner->plan_together(*directory, requests, GivenOptions(options, rank, planner->sources),
                           given(schedule, "schedule"));
    schedule->note_plan();
  });
}

copyplan_status copyplan_commit(copyplan_directory* directory, const copyplan_schedule* schedule) {
  return guarded([&] { given(directory, "directory").commit(given(schedule, "schedule")); });
}

copyplan_status copyplan_retract(copyplan_directory* directory, const copyplan_schedule* schedule) {
  return guarded([&] { given(directory, "directory").retract(given(schedule, "schedule")); });
}

copyplan_status copyplan_schedule_summary(const copyplan_schedule* schedule,
                                          copyplan_summary* summary) {
  return produce(summary, "summary", [&] {
    const Schedule& copies = given(schedule, "schedule");
    return copyplan_summary{reinterpret_cast<const copyplan_copy*>(schedule->copies()),
                            copies.size(),
                            copies.bytes(),
                            copies.cost_ns(),
                            copies.finish_ns(),
                            copies.rounds(),
                            copies.is_flat(),
                            copies.optimal()};
  });
}

copyplan_status copyplan_schedule_after(const copyplan_schedule* schedule, size_t index,
                                        const uint32_t** earlier, size_t* count) {
  return produce(count, "count", [&] {
    if (index >= given(schedule, "schedule").size()) detail::invalid("there is no copy ", index);
    const std::span waits = schedule->after(index);
    given(earlier, "earlier") = waits.data();
    return waits.size();
  });
}

copyplan_status copyplan_copy_strides(const copyplan_directory* directory,
                                      const copyplan_copy* copy, copyplan_strided* strided) {
  return produce(strided, "strided", [&] {
    const Box range = from_c(given(copy, "copy").range.axes, given(directory, "directory").rank);
    const Layout& from = directory->layout(copy->from);
    const Layout& to = directory->layout(copy->to);
    if (range.empty() || !covers(intersection(from.window(), to.window()), range)) {
      detail::invalid("the copy's range ", range, " is empty or leaves a window");
    }
    const auto [extent, from_pitch, to_pitch] =
        copyplan::strided(range, from, to).pitched().value();
    return copyplan_strided{from.offset(range), to.offset(range), extent.width,  extent.rows,
                            extent.planes,      to_c(from_pitch), to_c(to_pitch)};
  });
}

copyplan_status copyplan_dump(const copyplan_directory* directory, const copyplan_request* requests,
                              size_t count, const copyplan_options* options, int32_t format,
                              char** text) {
  return produce(text, "text", [&] {
    const std::size_t rank = given(directory, "directory").rank;
    const Format style = enumerator<Format::svg>(format, "format");
    std::vector<ReplicaId> sources;
    const GivenOptions given_options(options, rank, sources);
    GivenRequests given_requests;
    const Step step{given_requests.read(given(requests, count, "requests"), rank), count != 1,
                    given_options};
    Planner planner;
    Schedule schedule;
    plan_step(planner, *directory, step, schedule);
    return written_by([&](std::ostream& out) { dump(*directory, step, schedule, style, out); });
  });
}

copyplan_status copyplan_start_recording(copyplan_directory* directory) {
  return guarded([&] { given(directory, "directory").start_recording(); });
}

copyplan_status copyplan_dump_recording(const copyplan_directory* directory, char** text) {
  return produce(text, "text", [&] {
    const Scenario scenario = given(directory, "directory").recording();
    return written_by([&](std::ostream& out) { write_scenario(scenario, out); });
  });
}

void copyplan_text_destroy(char* text) { delete[] text; }
