#pragma once

// The C interface, in C99: link copyplan::c, or ask pkg-config for `copyplan`. It keeps the
// promises of the C++ interface, whose headers have the details.
//
// A call that fails changes nothing, its results included, and `copyplan_last_error` says why. No
// pointer may be null, unless its comment allows that or its count is zero. No call keeps a list or
// a text that it was given. A struct of zeros has the default values. Destroying null does nothing.

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

// Enumerations only name values. What carries them is an `int32_t`, as every language can say.
// NOLINTBEGIN(performance-enum-size)

// ---- Ranges

/// The elements from `begin` up to, but not including, `end`.
typedef struct copyplan_range {
  uint64_t begin, end;
} copyplan_range;

/// One range for each dimension of the array, slowest first. The rest of `axes` means nothing.
typedef struct copyplan_box {
  copyplan_range axes[8];
} copyplan_box;

/// The union of `count` boxes, which may be unsorted, overlapping or empty. `axes` holds, for one
/// box after another, a range for each dimension of the array.
typedef struct copyplan_ranges {
  const copyplan_range* axes;
  size_t count;
} copyplan_ranges;

// ---- Errors

typedef int32_t copyplan_status;
enum {
  COPYPLAN_OK,
  COPYPLAN_INVALID_ARGUMENT,  ///< The input breaks a rule.
  COPYPLAN_UNINITIALIZED,     ///< No replica holds a requested element.
  COPYPLAN_NO_ROUTE,          ///< An element cannot reach its destination.
  COPYPLAN_CAP_EXCEEDED,      ///< No schedule fits the caps.
  COPYPLAN_TOO_LARGE,         ///< A documented limit would be passed.
  COPYPLAN_STALE_SCHEDULE,    ///< The directory has changed since the schedule was planned.
  COPYPLAN_SOLE_HOLDER,       ///< The only copy of some elements would be lost.
  COPYPLAN_OVERLAP,           ///< A transfer's destination overlaps a source or a destination.
  COPYPLAN_CONFLICT,          ///< An access conflicts with one that is still open.
  COPYPLAN_OUT_OF_MEMORY,     ///< A memory is full, or the heap is.
  COPYPLAN_UNSUPPORTED,       ///< This machine, build or stream cannot do what was asked.
  COPYPLAN_BACKEND_FAILURE,   ///< A copy or a driver call failed.
  COPYPLAN_INTERNAL = -1      ///< None of the above: a fault of the library or of the system.
};

typedef struct copyplan_error {
  copyplan_status status;
  const char* message;
  /// With `UNINITIALIZED`, `NO_ROUTE` and `SOLE_HOLDER` from a directory: one range at fault.
  copyplan_box range;
  /// With `CAP_EXCEEDED`: the value of each cap that would do, were it the only one.
  uint64_t least_copies, least_ranges;
} copyplan_error;

/// This thread's latest failure, until its next one. Never null, nor is its message.
const copyplan_error* copyplan_last_error(void);
/// `"ok"`, `"invalid_argument"` and so on.
const char* copyplan_status_name(copyplan_status status);

// ---- Topologies

enum { COPYPLAN_HOST, COPYPLAN_GPU, COPYPLAN_NUMBERED_HOST };

/// `host`, whose number is 0, `gpuN` or `hostN`.
typedef struct copyplan_memory {
  int32_t kind;
  uint32_t number;
} copyplan_memory;

/// A one-way link. A copy over it costs `latency_ns + bytes / gb_per_s` nanoseconds.
typedef struct copyplan_link {
  copyplan_memory from, to;
  double latency_ns, gb_per_s;
} copyplan_link;

/// Wherever one is taken it is copied, and null links every pair of memories at default costs.
typedef struct copyplan_topology copyplan_topology;

/// Has only these links, also within one memory.
copyplan_status copyplan_topology_create(const copyplan_link* links, size_t count,
                                         copyplan_topology** topology);
void copyplan_topology_destroy(copyplan_topology* topology);
/// Fails with `NO_ROUTE` if there is no such link.
copyplan_status copyplan_topology_link(const copyplan_topology* topology, copyplan_memory from,
                                       copyplan_memory to, copyplan_link* link);

// ---- Directories

/// Bytes from one row, and from one plane, to the next. Zero means dense.
typedef struct copyplan_pitch {
  uint64_t row, plane;
} copyplan_pitch;

typedef struct copyplan_replica {
  const char* name;  ///< For messages and dumps; may be null.
  copyplan_memory memory;
  const copyplan_range* window;  ///< A range for each dimension; null is the whole array.
  copyplan_ranges valid;         ///< Where it holds the current value.
  copyplan_pitch pitch;
  /// In place of `pitch`: the bytes between neighbours along each axis. May be null.
  const uint64_t* strides;
} copyplan_replica;

/// Who holds what of one array. Calls that take it as const may run on several threads at once.
typedef struct copyplan_directory copyplan_directory;

/// The array has from 1 to 8 extents, slowest first.
copyplan_status copyplan_directory_create(const uint64_t* extents, size_t rank,
                                          uint64_t element_bytes, const copyplan_topology* topology,
                                          copyplan_directory** directory);
/// The copy is another directory: it refuses the schedules of this one.
copyplan_status copyplan_directory_copy(const copyplan_directory* directory,
                                        copyplan_directory** copy);
void copyplan_directory_destroy(copyplan_directory* directory);

/// The replica gets the lowest free id.
copyplan_status copyplan_add_replica(copyplan_directory* directory, const copyplan_replica* replica,
                                     uint32_t* id);
/// These three fail with `SOLE_HOLDER` if elements would be lost. A null window is the whole array,
/// and null strides are dense.
copyplan_status copyplan_drop_replica(copyplan_directory* directory, uint32_t replica);
copyplan_status copyplan_resize_replica(copyplan_directory* directory, uint32_t replica,
                                        const copyplan_range* window, copyplan_pitch pitch);
copyplan_status copyplan_set_layout(copyplan_directory* directory, uint32_t replica,
                                    const copyplan_range* window, const uint64_t* strides);
/// The storage that a replica needs, padding included.
copyplan_status copyplan_replica_bytes(const copyplan_directory* directory, uint32_t replica,
                                       uint64_t* bytes);

/// Afterwards the replica alone holds the ranges; does not hold them; holds them as well.
copyplan_status copyplan_overwrite(copyplan_directory* directory, uint32_t replica,
                                   copyplan_ranges ranges);
copyplan_status copyplan_discard(copyplan_directory* directory, uint32_t replica,
                                 copyplan_ranges ranges);
copyplan_status copyplan_mark_valid(copyplan_directory* directory, uint32_t replica,
                                    copyplan_ranges ranges);

/// Whether the replica holds all of the ranges.
copyplan_status copyplan_holds(const copyplan_directory* directory, uint32_t replica,
                               copyplan_ranges ranges, bool* holds);
/// Counts the disjoint boxes that a replica holds, and writes the first `capacity` of them.
copyplan_status copyplan_valid_boxes(const copyplan_directory* directory, uint32_t replica,
                                     copyplan_box* boxes, size_t capacity, size_t* count);

// ---- Planning

enum { COPYPLAN_READ, COPYPLAN_WRITE, COPYPLAN_OVERWRITE, COPYPLAN_EVICT, COPYPLAN_DISCARD };

typedef struct copyplan_request {
  uint32_t replica;
  copyplan_ranges ranges;
  int32_t op;
  uint32_t to;  ///< Where `EVICT` saves to.
} copyplan_request;

enum { COPYPLAN_GOAL_BYTES, COPYPLAN_GOAL_TIME, COPYPLAN_GOAL_COPIES };

/// Wherever options are taken, null means the defaults.
typedef struct copyplan_options {
  int32_t goal;
  uint64_t max_ranges, max_copies, max_copy_bytes;  ///< Zero is no cap.
  bool rounds;              ///< What does not fit the caps is cut into rounds, and not refused.
  bool overfetch;           ///< Copies may cover elements outside the requested ranges.
  bool skip_uninitialized;  ///< Elements that no replica holds are left out, and not refused.
  copyplan_ranges keep;     ///< In use: not rewritten where the destination holds them.
  const uint32_t* sources;  ///< The only replicas that copies may read. Null is all of them.
  size_t source_count;
} copyplan_options;

/// Scratch memory: once it and a schedule are warm, planning allocates nothing. One for each
/// thread.
typedef struct copyplan_planner copyplan_planner;
copyplan_status copyplan_planner_create(copyplan_planner** planner);
void copyplan_planner_destroy(copyplan_planner* planner);

/// The copies of one step. It starts empty, and each plan replaces what it held.
typedef struct copyplan_schedule copyplan_schedule;
copyplan_status copyplan_schedule_create(copyplan_schedule** schedule);
void copyplan_schedule_destroy(copyplan_schedule* schedule);

copyplan_status copyplan_plan(copyplan_planner* planner, const copyplan_directory* directory,
                              const copyplan_request* request, const copyplan_options* options,
                              copyplan_schedule* schedule);
/// Plans reads as one schedule, so that one's destination can feed another.
copyplan_status copyplan_plan_together(copyplan_planner* planner,
                                       const copyplan_directory* directory,
                                       const copyplan_request* reads, size_t count,
                                       const copyplan_options* options,
                                       copyplan_schedule* schedule);
/// Records a schedule's effect, before any byte moves.
copyplan_status copyplan_commit(copyplan_directory* directory, const copyplan_schedule* schedule);
/// Takes back a committed schedule whose copies failed.
copyplan_status copyplan_retract(copyplan_directory* directory, const copyplan_schedule* schedule);

/// Who holds what, for a runtime that tracks that itself. A replica's id is its place in the list.
typedef struct copyplan_holdings {
  const uint64_t* extents;
  size_t rank;
  uint64_t element_bytes;
  const copyplan_topology* topology;  ///< May be null.
  const copyplan_replica* replicas;
  size_t replica_count;
} copyplan_holdings;

/// Plans one request, or several reads together, without a directory.
copyplan_status copyplan_plan_stateless(copyplan_planner* planner,
                                        const copyplan_holdings* holdings,
                                        const copyplan_request* requests, size_t count,
                                        const copyplan_options* options,
                                        copyplan_schedule* schedule);

// ---- Reading a schedule

typedef struct copyplan_copy {
  uint32_t from, to;
  copyplan_box range;
  uint64_t from_offset, to_offset;  ///< Bytes from the start of each replica's storage.
  uint64_t bytes;
  uint32_t dims;   ///< If more than 1, `copyplan_schedule_shape` gives the shape.
  uint32_t round;  ///< A copy waits for all copies of earlier rounds.
} copyplan_copy;

/// Running the copies in the listed order is always safe.
typedef struct copyplan_summary {
  const copyplan_copy* copies;  ///< The schedule's own, until it is planned into or destroyed.
  size_t count;
  uint64_t bytes;
  double cost_ns, finish_ns;
  uint32_t rounds;
  bool is_flat;  ///< All copies may run at once.
  bool optimal;
} copyplan_summary;

/// `planes` times `rows` runs of `width` bytes. Zero rows or planes mean one, and a zero pitch is
/// dense.
typedef struct copyplan_strided {
  uint64_t from_offset, to_offset;
  uint64_t width, rows, planes;
  copyplan_pitch from_pitch, to_pitch;
} copyplan_strided;

/// `count` steps, each of `from` bytes in the source and `to` bytes in the destination.
typedef struct copyplan_axis {
  uint64_t count;
  int64_t from, to;
} copyplan_axis;

/// A run of `width` bytes, repeated along some axes in any order. The offsets are the first run's.
typedef struct copyplan_shape {
  uint64_t from_offset, to_offset;
  uint64_t width;
  size_t axis_count;
  copyplan_axis axes[8];
} copyplan_shape;

copyplan_status copyplan_schedule_summary(const copyplan_schedule* schedule,
                                          copyplan_summary* summary);
/// The earlier copies that one waits for, beside earlier rounds. The list lasts as the copies do.
copyplan_status copyplan_schedule_after(const copyplan_schedule* schedule, size_t index,
                                        const uint32_t** earlier, size_t* count);
/// The shape of a planned copy, in its fewest axes.
copyplan_status copyplan_schedule_shape(const copyplan_schedule* schedule, size_t index,
                                        copyplan_shape* shape);
/// The same as rows and planes. Fails with `UNSUPPORTED` if the copy has another shape.
copyplan_status copyplan_copy_strides(const copyplan_directory* directory,
                                      const copyplan_copy* copy, copyplan_strided* strided);

// ---- Checking a schedule

/// Adds a copy of your own, whose range has `rank` dimensions, and the earlier copies that it waits
/// for. No directory will commit the schedule.
copyplan_status copyplan_schedule_add(copyplan_schedule* schedule, const copyplan_copy* copy,
                                      size_t rank, const uint32_t* after, size_t after_count);

/// The first rule that a schedule breaks. Both texts are null if it is safe.
typedef struct copyplan_violation {
  const char* rule;  ///< `"source"`, `"race"` and so on.
  size_t copy;       ///< The copy that breaks it, or `SIZE_MAX` if no one copy does.
  char* message;     ///< Yours, for `copyplan_text_destroy`.
} copyplan_violation;

/// Checks any schedule for one request, or several reads together, against the state before it. An
/// unsafe schedule is no failure of the call.
copyplan_status copyplan_verify(const copyplan_directory* directory,
                                const copyplan_request* requests, size_t count,
                                const copyplan_options* options, const copyplan_schedule* schedule,
                                copyplan_violation* violation);
copyplan_status copyplan_verify_stateless(const copyplan_holdings* holdings,
                                          const copyplan_request* requests, size_t count,
                                          const copyplan_options* options,
                                          const copyplan_schedule* schedule,
                                          copyplan_violation* violation);

// ---- Dependencies

/// The earlier tags that the copies and the access of one step must follow. A tag is the caller's
/// name for a step's work, such as a task id. Each commit replaces what it held.
typedef struct copyplan_dependencies copyplan_dependencies;
copyplan_status copyplan_dependencies_create(copyplan_dependencies** dependencies);
void copyplan_dependencies_destroy(copyplan_dependencies* dependencies);

/// As `copyplan_commit`. Later steps follow this tag until it is retired.
copyplan_status copyplan_commit_tagged(copyplan_directory* directory,
                                       const copyplan_schedule* schedule, uint64_t tag,
                                       copyplan_dependencies* dependencies);
/// Both give an ascending list, which lasts until the next commit into `dependencies`.
copyplan_status copyplan_copy_follows(const copyplan_dependencies* dependencies, size_t index,
                                      const uint64_t** tags, size_t* count);
copyplan_status copyplan_access_follows(const copyplan_dependencies* dependencies, uint32_t replica,
                                        const uint64_t** tags, size_t* count);
/// Cuts each copy of a schedule that is not yet committed wherever the tag that last wrote its
/// source changes. The parts may exceed the caps on copies and ranges.
copyplan_status copyplan_cut_at_producers(const copyplan_directory* directory,
                                          copyplan_schedule* schedule);
/// Says that the work of a tag, or of all tags up to one, has finished.
copyplan_status copyplan_retire(copyplan_directory* directory, uint64_t tag);
copyplan_status copyplan_retire_through(copyplan_directory* directory, uint64_t tag);

// ---- Dumps

enum { COPYPLAN_TEXT, COPYPLAN_JSON, COPYPLAN_DOT, COPYPLAN_TRACE, COPYPLAN_SVG };

/// Describes the schedule that one request, or several reads together, would get now.
copyplan_status copyplan_dump(const copyplan_directory* directory, const copyplan_request* requests,
                              size_t count, const copyplan_options* options, int32_t format,
                              char** text);
/// From now on, keeps all that changes the directory.
copyplan_status copyplan_start_recording(copyplan_directory* directory);
/// What was kept, as a scenario file for the `copyplan` command.
copyplan_status copyplan_dump_recording(const copyplan_directory* directory, char** text);
void copyplan_text_destroy(char* text);

// ---- Backends

/// Moves bytes. Any number of threads may call one at once. Destroying it releases the storage,
/// registrations and streams that it still has.
typedef struct copyplan_backend copyplan_backend;

/// A strict stand-in for GPUs: work runs only when it is waited for, in an order that `seed` picks.
copyplan_status copyplan_mock_create(const copyplan_topology* topology, uint64_t seed,
                                     copyplan_backend** backend);
/// The mock's next submission is accepted, writes only some bytes, and fails its fence.
copyplan_status copyplan_mock_fail_next(copyplan_backend* mock);
/// Copies within the host's memory, and finishes before it returns. Zero threads mean one for each
/// core that the process may use, up to 16.
copyplan_status copyplan_host_create(uint32_t threads, copyplan_backend** backend);
/// Uses the listed devices, or all if `count` is zero. Fails with `UNSUPPORTED` without a GPU, a
/// driver or a build with CUDA.
copyplan_status copyplan_cuda_create(const int* devices, size_t count, copyplan_backend** backend);

/// C++'s `CudaOptions`.
typedef struct copyplan_cuda_options {
  const int* devices;
  size_t device_count;
  uint32_t memories;
  uint32_t threads;
  double gpu_share;
  uint64_t ring_bytes;
  bool copy_engines_only;
  bool no_peer_access;
} copyplan_cuda_options;
/// `options` may be null.
copyplan_status copyplan_cuda_create_with(const copyplan_cuda_options* options,
                                          copyplan_backend** backend);
void copyplan_backend_destroy(copyplan_backend* backend);
/// A new topology of the backend's links, to plan with.
copyplan_status copyplan_backend_topology(const copyplan_backend* backend,
                                          copyplan_topology** topology);

/// Bytes in one memory: an allocation, a part of one, or memory of your own.
typedef struct copyplan_storage {
  copyplan_memory memory;
  void* data;
  uint64_t bytes;
} copyplan_storage;

/// Aligned to 256 bytes, and pinned if in a host's memory. Zero bytes give null data.
copyplan_status copyplan_allocate(copyplan_backend* backend, copyplan_memory memory, uint64_t bytes,
                                  copyplan_storage* storage);
copyplan_status copyplan_deallocate(copyplan_backend* backend, void* data);
/// Pins memory of your own.
copyplan_status copyplan_register_host(copyplan_backend* backend, const void* data, uint64_t bytes);
copyplan_status copyplan_unregister_host(copyplan_backend* backend, const void* data);

/// A queue of work; null is the default stream. On CUDA it is a `cudaStream_t`, and yours will do.
typedef struct CUstream_st* copyplan_stream;
copyplan_status copyplan_stream_create(copyplan_backend* backend, copyplan_memory memory,
                                       copyplan_stream* stream);
/// Work that is queued on it still runs.
copyplan_status copyplan_stream_destroy(copyplan_backend* backend, copyplan_stream stream);
copyplan_status copyplan_stream_synchronize(copyplan_backend* backend, copyplan_stream stream);

/// Contiguous bytes, by their offsets in a source and a destination.
typedef struct copyplan_block {
  uint64_t from, to, bytes;
} copyplan_block;

/// Bytes to move between two storages: a list of blocks, one strided copy, or both. One that
/// has neither is refused.
typedef struct copyplan_transfer {
  copyplan_storage from, to;
  const copyplan_block* blocks;
  size_t block_count;
  const copyplan_strided* strided;  ///< May be null.
} copyplan_transfer;

/// Checks bounds and overlaps, then queues transfers that may run in any order.
copyplan_status copyplan_submit(copyplan_backend* backend, const copyplan_transfer* transfers,
                                size_t count, copyplan_stream stream);

enum { COPYPLAN_NO_INDICES, COPYPLAN_INT32, COPYPLAN_UINT32, COPYPLAN_INT64, COPYPLAN_UINT64 };

/// One side of an indexed transfer: `items` items that lie `stride` bytes apart, and a list of
/// those that take part. With no list, they are items 0, 1, 2 and so on.
typedef struct copyplan_table {
  uint64_t items;
  int64_t stride;
  copyplan_memory memory;  ///< That of the list. One on a GPU is read each time the transfer runs.
  const void* indices;
  int32_t index_type;
  bool wraps;  ///< Whether -1 is the last item. If not, it is out of range.
} copyplan_table;

/// A strided copy. If a table has a list, `shape` is that of item 0, and `index_count` items move.
/// Where a destination repeats, the last wins. An index out of range moves nothing, and fails the
/// call or else the next fence.
typedef struct copyplan_tensor_transfer {
  copyplan_storage from, to;
  copyplan_shape shape;
  uint64_t index_count;
  copyplan_table from_table, to_table;
} copyplan_tensor_transfer;

/// Transfers of both kinds, which may run in any order.
typedef struct copyplan_submission {
  const copyplan_transfer* transfers;
  size_t transfer_count;
  const copyplan_tensor_transfer* tensors;
  size_t tensor_count;
  bool waives_checks;  ///< The caller vouches for bounds and overlaps.
} copyplan_submission;

copyplan_status copyplan_submit_all(copyplan_backend* backend,
                                    const copyplan_submission* submission, copyplan_stream stream);

/// A submission that was checked and laid out once. Keep its storage until its last run has ended.
typedef struct copyplan_prepared copyplan_prepared;
copyplan_status copyplan_prepare(copyplan_backend* backend, const copyplan_submission* submission,
                                 copyplan_prepared** prepared);
copyplan_status copyplan_prepared_submit(copyplan_prepared* prepared, copyplan_stream stream);
void copyplan_prepared_destroy(copyplan_prepared* prepared);

/// Repeats up to 1,024 bytes along each run of the destination's side of `shape`.
copyplan_status copyplan_fill(copyplan_backend* backend, const copyplan_storage* storage,
                              const copyplan_shape* shape, const void* pattern,
                              size_t pattern_bytes, copyplan_stream stream);

/// Queues the copies of a schedule of this directory. `storages` is indexed by replica id.
copyplan_status copyplan_submit_schedule(copyplan_backend* backend,
                                         const copyplan_directory* directory,
                                         const copyplan_schedule* schedule,
                                         const copyplan_storage* storages, size_t count,
                                         copyplan_stream stream);

/// A point in a stream. Asking or waiting fails if work since the stream's previous fence did.
typedef struct copyplan_fence copyplan_fence;
copyplan_status copyplan_fence_create(copyplan_backend* backend, copyplan_stream stream,
                                      copyplan_fence** fence);
void copyplan_fence_destroy(copyplan_fence* fence);
/// Whether all work before it has finished. Never blocks.
copyplan_status copyplan_fence_ready(const copyplan_fence* fence, bool* ready);
copyplan_status copyplan_fence_wait(const copyplan_fence* fence);
/// Makes the stream's later work wait for a fence.
copyplan_status copyplan_stream_wait(copyplan_backend* backend, copyplan_stream stream,
                                     const copyplan_fence* fence);

// NOLINTEND(performance-enum-size)

#ifdef __cplusplus
}
#endif
