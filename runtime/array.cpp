#include <iostream>

#include "allocator.hpp"
#include "copyplan/detail/fail.hpp"
#include "copyplan/planner/scenario.hpp"
#include "opening.hpp"

namespace copyplan {
namespace {

using detail::ArrayState;
using detail::Core;
using detail::Region;

void bring_home(ArrayState& array) {
  Core& core = *array.core;
  const Box whole = array.directory.shape().whole();
  if (whole.empty()) return;
  check_no_conflict(array, Region(whole), false);
  const Request all{core.allocator->home(array)->id, whole};
  core.fetch_now({&array, {&all, 1}, Uninitialized::skip});
}

void flush_array(ArrayState& array) {
  const auto lock = array.core->enter();
  bring_home(array);
  if (const auto lost = array.lost ? array.lost->valid_boxes(0) : std::vector<Box>();
      !lost.empty()) {
    throw Error(
        ErrorCode::uninitialized,
        detail::text(lost.front(), " of \"", array.options.name, "\" was lost to a failure"),
        lost.front());
  }
}

void report_loss(const Core& core, const ArrayState& array, const std::exception& cause) {
  const Error error(ErrorCode::backend_failure,
                    detail::text("the results of \"", array.options.name,
                                 "\" did not reach their memory: ", cause.what()));
  if (core.options.on_lost_results) return core.options.on_lost_results(error);
  std::cerr << "copyplan: " << error.what() << '\n';
  if (std::uncaught_exceptions() == 0) std::terminate();
}

// Runs once the array and its last access are gone.
void destroy(ArrayState* state) noexcept {
  const std::unique_ptr<ArrayState> array(state);
  Core& core = *array->core;
  try {
    if (array->home && array->home->is_callers) detail::insist([&] { flush_array(*array); });
  } catch (const std::exception& cause) {
    report_loss(core, *array, cause);
  }
  const std::lock_guard lock(core.mutex);
  core.allocator->clear(*array);
}

std::shared_ptr<ArrayState> make_state(const std::shared_ptr<Core>& core, const Shape& shape,
                                       ArrayOptions options) {
  return {new ArrayState(core, Directory(shape, core->topology), std::move(options)), destroy};
}

}  // namespace

UntypedArray::UntypedArray(const Runtime& runtime, const Shape& shape, void* data,
                           ArrayOptions options)
    : state_(make_state(runtime.core(), shape, std::move(options))) {
  const auto lock = state_->core->enter();
  if (data != nullptr) state_->core->allocator->adopt_home(*state_, data);
}

ArrayState& UntypedArray::state() const {
  if (!state_) detail::invalid("the array was moved from");
  return *state_;
}

Box UntypedArray::whole() const {
  const std::lock_guard lock(state().core->mutex);
  return state().directory.shape().whole();
}

Claim UntypedArray::claim(Operation op, Memory memory, const Ranges& ranges) const {
  return {&state(), op, memory, ranges};
}

void UntypedArray::prefetch(Memory memory, const Ranges& ranges, Stream stream) {
  ArrayState& array = state();
  const auto lock = array.core->enter();
  const Region region = region_of(array, ranges);
  if (region.empty()) return;
  check_no_conflict(array, region, false);
  const auto resident = array.core->allocator->find_or_make(array, memory, region.bounds());
  const Request read{resident->id, region.ranges()};
  array.core->fetch(std::array{Core::Reads{&array, {&read, 1}, Uninitialized::skip}}, stream);
}

void UntypedArray::discard(const Ranges& ranges) {
  ArrayState& array = state();
  const auto lock = array.core->enter();
  const Region region = region_of(array, ranges);
  check_no_conflict(array, region, true);
  std::vector<Box> inside;
  for (const auto& resident : array.residents) {
    if (!resident) continue;
    inside.clear();
    region.ranges().for_each(
        [&](const Box& box) { inside.push_back(intersection(box, resident->window())); });
    array.directory.discard(resident->id, std::span(inside));
  }
  if (array.lost) array.lost->discard(0, region.ranges());
}

void UntypedArray::flush() { flush_array(state()); }

void UntypedArray::evict(Memory memory) {
  ArrayState& array = state();
  const auto lock = array.core->enter();
  for (const auto& resident : std::vector(array.residents)) {
    if (!resident || resident->memory() != memory || resident == array.home) continue;
    if (detail::Allocator::is_in_use(*resident)) {
      detail::fail(ErrorCode::conflict, "an open access relies on ", resident->window(), " of \"",
                   array.options.name, "\" in ", memory);
    }
    array.core->allocator->evict(resident);
  }
}

std::vector<Holding> UntypedArray::holdings() const {
  const auto lock = state().core->enter();
  std::vector<Holding> all;
  for (const auto& resident : state().residents) {
    if (resident)
      all.push_back(
          {resident->memory(), resident->window(), state().directory.valid_boxes(resident->id)});
  }
  return all;
}

void UntypedArray::start_recording() {
  const auto lock = state().core->enter();
  state().directory.start_recording();
  state().is_recording = true;
}

void UntypedArray::stop_recording() {
  const auto lock = state().core->enter();
  state().directory.stop_recording();
  state().is_recording = false;
}

Scenario UntypedArray::recording() const {
  const auto lock = state().core->enter();
  return state().directory.recording();
}

// Gathers the contents at home, copies them to a new one, and only then lets go of the old.
void UntypedArray::resize(const Shape& shape, void* data) {
  ArrayState& array = state();
  Core& core = *array.core;
  ArrayState next(array.core, Directory(shape, core.topology), array.options);
  const auto lock = core.enter();
  const bool is_callers = array.home && array.home->is_callers;
  if (shape == array.directory.shape() &&
      (data == nullptr || (is_callers && data == array.home->placement.storage.data)))
    return;
  if (is_callers && data == nullptr)
    detail::invalid("an array over the caller's memory needs new memory to be resized");
  if (array.is_recording)
    detail::invalid("a recording has one shape: take it and call stop_recording before resizing");
  if (!array.open.empty())
    detail::fail(ErrorCode::conflict, "\"", array.options.name,
                 "\" cannot be resized while an access is open");
  try {
    if (data != nullptr) core.allocator->adopt_home(next, data);
    const Box common = intersection(shape.whole(), array.directory.shape().whole());
    if (!common.empty() && !array.residents.empty()) {
      bring_home(array);
      const Placement& from = array.home->placement;
      const Placement& to = core.allocator->home(next)->placement;
      const Core::Loan stream(core, array);
      core.backend.submit({from.storage, to.storage, 0, 0, strided(common, from.layout, to.layout)},
                          stream);
      core.backend.synchronize(stream);
      next.directory.discard(next.home->id, common);
      for (const Box& box : array.directory.valid_boxes(array.home->id)) {
        next.directory.mark_valid(next.home->id, intersection(box, common));
      }
      for (const Box& box : array.lost ? array.lost->valid_boxes(0) : std::vector<Box>()) {
        if (!next.lost) next.lost = detail::empty_set(shape);
        next.lost->mark_valid(0, intersection(box, common));
      }
    }
  } catch (...) {
    core.allocator->clear(next);
    throw;
  }
  core.allocator->clear(array);
  array.directory = std::move(next.directory);
  array.residents = std::move(next.residents);
  array.placements = std::move(next.placements);
  array.home = std::move(next.home);
  array.lost = std::move(next.lost);
  if (array.home) array.home->array = &array;
}

}  // namespace copyplan
