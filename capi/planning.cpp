// Requests in; schedules out, as structs or as text.

#include <cstddef>

#include "copyplan/dryrun/dump.hpp"
#include "copyplan/dryrun/scenario_file.hpp"
#include "copyplan/planner/verify.hpp"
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
        options_{enumerator<Goal::copies>(options.goal, "goal"),
                 cap(options.max_ranges),
                 cap(options.max_copies),
                 cap(options.max_copy_bytes),
                 options.rounds ? Overflow::rounds : Overflow::refuse,
                 options.overfetch,
                 from_c(options.keep, rank, "keep"),
                 options.skip_uninitialized ? Uninitialized::skip : Uninitialized::refuse} {
    const std::span sources = given(options.sources, options.source_count, "sources");
    if (options.sources == nullptr) return;
    room.assign(sources.begin(), sources.end());
    options_.sources = std::move(room);
  }

  static std::uint64_t cap(std::uint64_t value) { return value == 0 ? kNoCap : value; }

  std::vector<ReplicaId>& room_;
  Options options_;
};

Request request_of(const copyplan_request& request, std::size_t rank) {
  return {request.replica, from_c(request.ranges, rank, "ranges"),
          enumerator<Operation::discard>(request.op, "op"), request.to};
}

// These two write to `room`, so that a warm planner allocates nothing.
const std::vector<Request>& read_requests(const copyplan_request* requests, std::size_t count,
                                          std::size_t rank, std::vector<Request>& room) {
  room.clear();
  for (const copyplan_request& request : given(requests, count, "requests")) {
    room.push_back(request_of(request, rank));
  }
  return room;
}

Holdings read_holdings(const copyplan_holdings& holdings, const Shape& shape,
                       std::vector<Replica>& room) {
  room.clear();
  for (const auto& replica : given(holdings.replicas, holdings.replica_count, "replicas")) {
    room.push_back(from_c(replica, shape.rank()));
  }
  return {shape, or_default(holdings.topology), room};
}

Shape shape_of(const copyplan_holdings& holdings) {
  return {given(holdings.extents, holdings.rank, "extents"), holdings.element_bytes};
}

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

template <class Source>
copyplan_violation violation_of(const Source& source, std::size_t rank,
                                const copyplan_request* requests, std::size_t count,
                                const copyplan_options* options,
                                const copyplan_schedule* schedule) {
  std::vector<Request> room;
  std::vector<ReplicaId> sources;
  const std::span<const Request> step = read_requests(requests, count, rank, room);
  const std::optional<Violation> violation =
      verify(source, step, GivenOptions(options, rank, sources), given(schedule, "schedule"));
  if (!violation) return {nullptr, SIZE_MAX, nullptr};
  const char* const rule = to_string(violation->rule).data();  // NOLINT(*-data-usage): a literal.
  return {rule, violation->copy.value_or(SIZE_MAX),
          written_by([&](std::ostream& out) { out << violation->message; })};
}

void check_index(const copyplan_schedule* schedule, std::size_t index) {
  if (index >= given(schedule, "schedule").size()) detail::invalid("there is no copy ", index);
}

}  // namespace

struct copyplan_planner : Planner {
  std::vector<ReplicaId> sources;
  std::vector<Request> requests;
  std::vector<Replica> replicas;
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
    const GivenOptions given_options(options, rank, given(planner, "planner").sources);
    planner->plan(*directory, request_of(given(request, "request"), rank), given_options,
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
    const auto& requests = read_requests(reads, count, rank, given(planner, "planner").requests);
    planner->plan_together(*directory, requests, GivenOptions(options, rank, planner->sources),
                           given(schedule, "schedule"));
    schedule->note_plan();
  });
}

copyplan_status copyplan_plan_stateless(copyplan_planner* planner,
                                        const copyplan_holdings* holdings,
                                        const copyplan_request* requests, size_t count,
                                        const copyplan_options* options,
                                        copyplan_schedule* schedule) {
  return guarded([&] {
    const Shape shape = shape_of(given(holdings, "holdings"));
    const Holdings source = read_holdings(*holdings, shape, given(planner, "planner").replicas);
    const auto& step = read_requests(requests, count, shape.rank(), planner->requests);
    const GivenOptions given_options(options, shape.rank(), planner->sources);
    if (count == 1) {
      planner->plan(source, step.front(), given_options, given(schedule, "schedule"));
    } else {
      planner->plan_together(source, step, given_options, given(schedule, "schedule"));
    }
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
    check_index(schedule, index);
    const std::span waits = schedule->after(index);
    given(earlier, "earlier") = waits.data();
    return waits.size();
  });
}

copyplan_status copyplan_schedule_shape(const copyplan_schedule* schedule, size_t index,
                                        copyplan_shape* shape) {
  return produce(shape, "shape", [&] {
    check_index(schedule, index);
    const Copy copy = (*schedule)[index];
    const Layout* const from = schedule->layout(copy.from);
    if (from == nullptr) detail::invalid("a schedule of your own has no layouts");
    const Strided runs = strided(copy.range, *from, *schedule->layout(copy.to));
    copyplan_shape result{copy.from_offset, copy.to_offset, runs.width(), 0, {}};
    for (const Axis& axis : runs.axes()) {
      result.axes[result.axis_count++] = {axis.count, axis.from, axis.to};
    }
    return result;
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
    const std::optional<Pitched> pitched = copyplan::strided(range, from, to).pitched();
    if (!pitched) {
      detail::fail(ErrorCode::unsupported, "the copy of ", range,
                   " is not rows and planes; copyplan_schedule_shape gives any shape");
    }
    const auto [extent, from_pitch, to_pitch] = *pitched;
    return copyplan_strided{from.offset(range), to.offset(range), extent.width,  extent.rows,
                            extent.planes,      to_c(from_pitch), to_c(to_pitch)};
  });
}

copyplan_status copyplan_schedule_add(copyplan_schedule* schedule, const copyplan_copy* copy,
                                      size_t rank, const uint32_t* after, size_t after_count) {
  return guarded([&] {
    if (rank < 1 || rank > kMaxRank) detail::invalid("`rank` is ", rank, ", not from 1 to 8");
    const auto& [from, to, range, from_offset, to_offset, bytes, dims, round] = given(copy, "copy");
    given(schedule, "schedule")
        .add({from, to, from_c(range.axes, rank), from_offset, to_offset, bytes, dims, round},
             given(after, after_count, "after"));
    schedule->note_plan();
  });
}

copyplan_status copyplan_verify(const copyplan_directory* directory,
                                const copyplan_request* requests, size_t count,
                                const copyplan_options* options, const copyplan_schedule* schedule,
                                copyplan_violation* violation) {
  return produce(violation, "violation", [&] {
    const Directory& source = given(directory, "directory");
    return violation_of(source, directory->rank, requests, count, options, schedule);
  });
}

copyplan_status copyplan_verify_stateless(const copyplan_holdings* holdings,
                                          const copyplan_request* requests, size_t count,
                                          const copyplan_options* options,
                                          const copyplan_schedule* schedule,
                                          copyplan_violation* violation) {
  return produce(violation, "violation", [&] {
    const Shape shape = shape_of(given(holdings, "holdings"));
    std::vector<Replica> replicas;
    const Holdings source = read_holdings(*holdings, shape, replicas);
    return violation_of(source, shape.rank(), requests, count, options, schedule);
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
    Step step{{}, count != 1, given_options};
    read_requests(requests, count, rank, step.requests);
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
