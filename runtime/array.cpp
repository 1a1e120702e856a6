#include "array.hpp"

#include <iostream>

#include "access/opening.hpp"
#include "common/fail.hpp"
#include "copyplan/planner/scenario.hpp"
#include "core.hpp"

namespace copyplan {
namespace detail::inline runtime {

void bring_home(ArrayState& array) {
  Core& core = *array.core;
  const Region whole(array.whole());
  if (whole.empty()) return;
  claim_or_restart(array, whole, false);
  if (array.home) {
    const Need all{array.home->main(), whole};
    if (!array.directory.holds(all.resident->id, whole))
      core.fetch_now_or_restart({&array, {&all, 1}, Uninitialized::skip});
  } else {
    const Region away = array.where(array.whole(), [&](std::span<const ReplicaId> holders) {
      const auto is_on_host = [&](ReplicaId id) { return array.residents[id]->memory() == host(); };
      return !holders.empty() && std::ranges::none_of(holders, is_on_host);
    });
    if (!away.empty())
      core.fetch_now_or_restart({&array, core.allocator.needs_in(array, host(), away)});
  }
  // Earlier write-backs may still be under way, and earlier uploads may still read the memory.
  std::vector<Touch> all;
  for (const std::shared_ptr<Resident>& resident : array.residents) {
    if (resident && resident->memory() == array.home_memory())
      all.push_back({resident, Region(resident->window()), true, array.home != nullptr});
  }
  core.await_or_restart(all);
}

Placement placement_of(Core& core, const Shape& shape, void* data, const ArrayOptions& options) {
  const Layout layout = options.strides.empty()
                            ? Layout(shape)
                            : Layout::with_strides(shape, shape.whole(), options.strides);
  const Storage storage{options.memory, data, layout.reach(shape.whole())};
  if (options.memory.is_gpu && storage.bytes > 0) {
    // Preparing a checked copy makes the backend refuse memory that is not where it is said to be.
    std::byte unused{};
    const Transfer probe(storage, {host(), &unused, 1}, Block{0, 0, 1});
    static_cast<void>(core.backend.prepare({&probe, 1}));
  }
  return {storage, layout};
}

}  // namespace detail::inline runtime

namespace {

using detail::ArrayState;
using detail::Core;
using detail::OpenRegion;

void refuse_lost(const ArrayState& array) {
  if (array.lost.empty()) return;
  const Box first = *array.lost.begin();
  throw Error(ErrorCode::uninitialized,
              detail::text(first, " of ", array.quoted(), " was lost to a failure"), first);
}

// The caller may store anywhere next, so no other replica can be trusted. One with an open read
// keeps its values for that read alone.
void hand_back(ArrayState& array) {
  if (array.whole().empty()) return;
  array.directory.overwrite(array.home->main()->id, array.whole());
  array.open_reads.for_each(array.whole(), [&](const OpenRegion& reader) {
    detail::Allocation* const used = reader.allocation;
    if (used != nullptr && used->array != nullptr && used->lease) array.core->allocator.drop(*used);
  });
  array.borrowing.end();
  array.ready_lanes.clear();
}

// Kernels that read the caller's memory on a GPU may have been queued under an access that is open.
void record_open_reads_of_home(ArrayState& array) {
  if (!array.home_memory().is_gpu) return;
  array.open_reads.for_each(array.whole(), [&](const OpenRegion& reader) {
    if (reader.allocation == array.home.get()) reader.opening->record_so_far(array);
  });
}

void flush_array(ArrayState& array) {
  array.core->run([&] { record_open_reads_of_home(array); });
  array.core->run([&] {
    bring_home(array);
    refuse_lost(array);
    if (array.home) hand_back(array);
  });
}

void report_loss(const ArrayState& array, const std::exception& cause) {
  const Error error(ErrorCode::backend_failure,
                    detail::text("the results of ", array.quoted(),
                                 " did not reach their memory: ", cause.what()));
  if (array.core->options.on_lost_results) return array.core->options.on_lost_results(error);
  std::cerr << "copyplan: " << error.what() << '\n';
  if (std::uncaught_exceptions() == 0) std::terminate();
}

detail::Opening* any_opening(const ArrayState& array) {
  const auto& open = array.open_writes.empty() ? array.open_reads : array.open_writes;
  const OpenRegion* const found = open.find(array.whole(), [](const OpenRegion&) { return true; });
  return found == nullptr ? nullptr : found->opening;
}

// Open accesses keep their storage, but what they do from now on goes nowhere.
void destroy(ArrayState& array) noexcept {
  Core& core = *array.core;
  std::unique_lock lock(core.lock);
  core.close_postponed();
  while (detail::Opening* const opening = any_opening(array)) {
    const bool has_waited =
        core.lock.wait_while([&] { return any_opening(array) == opening && opening->is_ending(); });
    if (!has_waited) opening->leave(array);
  }
  array.is_destroyed = true;
  if (array.borrowing.has_written()) {
    lock.unlock();
    try {
      detail::insist([&] { flush_array(array); });
    } catch (const std::exception& cause) {
      report_loss(array, cause);
    }
    lock.lock();
  }
  core.allocator.clear(array);
  array.borrowing.end();
}

}  // namespace

UntypedArray::UntypedArray(const Runtime& runtime, const Shape& shape, void* data,
                           ArrayOptions options) {
  Core& core = *runtime.core();
  if (data == nullptr && (options.memory != host() || !options.strides.empty()))
    detail::invalid("`memory` and `strides` describe the caller's memory, and this array has none");
  std::optional<Placement> home;
  if (data != nullptr) home = placement_of(core, shape, data, options);
  auto state = std::make_shared<ArrayState>(runtime.core(), Directory(shape, core.topology),
                                            std::move(options));
  core.run([&] {
    state->serial = ++core.arrays_made;
    if (home) core.allocator.adopt_home(*state, *home);
  });
  state_ = std::move(state);
}

UntypedArray& UntypedArray::operator=(UntypedArray&& other) noexcept {
  UntypedArray old(std::move(other));
  std::swap(state_, old.state_);
  return *this;
}

UntypedArray::~UntypedArray() {
  if (!state_) return;
  if (state_->core->is_inherited()) {
    std::construct_at(&state_);  // Forgets the state without destroying it.
  } else {
    destroy(*state_);
  }
}

ArrayState& UntypedArray::state() const {
  if (!state_) detail::invalid("the array was moved from");
  return *state_;
}

Box UntypedArray::whole() const {
  const auto lock = state().core->lock.glance();
  return state().whole();
}

const std::shared_ptr<ArrayState>& UntypedArray::shared_state() const {
  static_cast<void>(state());
  return state_;
}

void UntypedArray::prefetch(Memory memory, const Ranges& ranges, Stream stream) {
  ArrayState& array = state();
  Core& core = *array.core;
  core.run([&] {
    const std::uint64_t stream_id = core.enter(stream);
    core.watch([&] { core.history.tidy(); });
    const Region region = checked_region(array, ranges);
    if (region.empty()) return;
    claim_or_restart(array, region, false);
    borrow(array, false, stream);
    detail::Demand demand;
    demand.array = &array;
    demand.memory = memory;
    demand.frame = {region.bounds()};
    detail::Placer(core, stream, stream_id, true).place({&demand, 1});
    const detail::Need need{demand.pin->main(), region};
    demand.pin = {};  // Others wait for its submission, where an access would be refused.
    core.fetch(std::array{detail::Reads{&array, {&need, 1}, Uninitialized::skip}}, stream);
  });
}

void UntypedArray::discard(const Ranges& ranges) {
  ArrayState& array = state();
  array.core->run([&] {
    const Region region = checked_region(array, ranges);
    if (region.empty()) return;
    claim_or_restart(array, region, true);
    std::map<ReplicaId, std::vector<Box>> held;
    for (const Box& box : region) {
      array.directory.for_each_cell(box, [&](const Box& cell, std::span<const ReplicaId> holders) {
        for (const ReplicaId id : holders) held[id].push_back(cell);
      });
    }
    for (const auto& [id, cells] : held) array.directory.discard(id, std::span(cells));
    array.lost = difference(array.lost, region);
  });
}

void UntypedArray::flush() { flush_array(state()); }

void UntypedArray::evict(Memory memory) {
  ArrayState& array = state();
  array.core->run([&] {
    if (!array.home && memory == host()) return;
    for (const std::shared_ptr<detail::Allocation>& allocation : array.allocations(memory)) {
      if (allocation == array.home) continue;
      if (detail::Allocator::is_in_use(*allocation)) {
        detail::fail(ErrorCode::conflict, "an open access relies on ", allocation->frame.inside,
                     " of ", array.quoted(), " in ", memory);
      }
      array.core->allocator.evict(allocation);
    }
  });
}

std::vector<Holding> UntypedArray::holdings() const {
  const ArrayState& array = state();
  return array.core->run([&] {
    std::vector<Holding> all;
    for (const std::shared_ptr<detail::Resident>& resident : array.residents) {
      if (!resident) continue;
      all.push_back(
          {resident->memory(), resident->window(), array.directory.valid_boxes(resident->id)});
    }
    return all;
  });
}

void UntypedArray::start_recording() {
  state().core->run([&] { state().directory.start_recording(); });
}

void UntypedArray::stop_recording() {
  state().core->run([&] { state().directory.stop_recording(); });
}

Scenario UntypedArray::recording() const {
  return state().core->run([&] { return state().directory.recording(); });
}

void UntypedArray::resize(const Shape& shape, void* data, const Strides& strides) {
  ArrayState& array = state();
  array.core->run([&] { detail::resize(array, shape, data, strides); });
  try {
    array.core->run([&] { compact(array); });
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the resize has succeeded.
  }
}

}  // namespace copyplan
