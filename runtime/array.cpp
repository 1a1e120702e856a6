#include <iostream>

#include "allocator.hpp"
#include "common/fail.hpp"
#include "copyplan/planner/scenario.hpp"
#include "opening.hpp"

namespace copyplan {
namespace {

using detail::ArrayState;
using detail::Core;

void bring_home(ArrayState& array) {
  Core& core = *array.core;
  const Box whole = array.directory.shape().whole();
  if (whole.empty()) return;
  claim_or_restart(array, Region(whole), false);
  const Request all{core.allocator->home(array)->id, whole};
  core.fetch_now_or_restart({&array, {&all, 1}, Uninitialized::skip});
}

bool is_over_callers_memory(const ArrayState& array) {
  return array.home && array.home->is_callers;
}

void refuse_lost(const ArrayState& array) {
  const auto lost = array.lost ? array.lost->valid_boxes(0) : std::vector<Box>();
  if (lost.empty()) return;
  throw Error(ErrorCode::uninitialized,
              detail::text(lost.front(), " of \"", array.options.name, "\" was lost to a failure"),
              lost.front());
}

// The caller may store anywhere next, so no work may still read its memory, and no other replica
// can be trusted. One with an open read keeps its values for that read alone.
void hand_back(ArrayState& array) {
  Core& core = *array.core;
  const Box whole = array.directory.shape().whole();
  if (whole.empty()) return;
  core.await_or_restart(std::array{detail::Touch{array.home, Region(whole), true, true}});
  refuse_lost(array);
  array.directory.overwrite(array.home->id, whole);
  for (const detail::Touch* touch : array.open) {
    if (touch->resident != array.home && touch->resident->array != nullptr)
      core.allocator->orphan(touch->resident);
  }
  array.borrowing.end();
}

void flush_array(ArrayState& array) {
  array.core->run([&] {
    bring_home(array);
    is_over_callers_memory(array) ? hand_back(array) : refuse_lost(array);
  });
}

void report_loss(const Core& core, const ArrayState& array, const std::exception& cause) {
  const Error error(ErrorCode::backend_failure,
                    detail::text("the results of \"", array.options.name,
                                 "\" did not reach their memory: ", cause.what()));
  if (core.options.on_lost_results) return core.options.on_lost_results(error);
  std::cerr << "copyplan: " << error.what() << '\n';
  if (std::uncaught_exceptions() == 0) std::terminate();
}

// Open accesses keep their storage, but what they do from now on goes nowhere.
void destroy(ArrayState& array) noexcept {
  Core& core = *array.core;
  if (core.is_inherited()) return;
  const bool has_results = core.run([&] {
    for (detail::Opening* opening : std::exchange(array.openings, {})) opening->leave(array);
    array.open.clear();
    array.is_destroyed = true;
    return array.borrowing.has_written();
  });
  try {
    if (has_results) detail::insist([&] { flush_array(array); });
  } catch (const std::exception& cause) {
    report_loss(core, array, cause);
  }
  const std::lock_guard lock(core.lock);
  core.allocator->clear(array);
  array.borrowing.end();
}

// Gathers the contents at home, and copies what both shapes have to the home of `next`.
void carry_over(ArrayState& array, ArrayState& next) {
  Core& core = *array.core;
  const Box common = intersection(next.directory.shape().whole(), array.directory.shape().whole());
  if (common.empty() || array.residents.empty()) return;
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
    if (!next.lost) next.lost = detail::empty_set(next.directory.shape());
    next.lost->mark_valid(0, intersection(box, common));
  }
}

void resize_array(ArrayState& array, const Shape& shape, void* data) {
  Core& core = *array.core;
  const bool is_callers = array.home && array.home->is_callers;
  if (shape == array.directory.shape() &&
      (data == nullptr || (is_callers && data == array.home->placement.storage.data)))
    return;
  if (is_callers && data == nullptr)
    detail::invalid("an array over the caller's memory needs new memory to be resized");
  if (array.directory.is_recording())
    detail::invalid("a recording has one shape: take it and call stop_recording before resizing");
  if (!array.open.empty())
    detail::fail(ErrorCode::conflict, "\"", array.options.name,
                 "\" cannot be resized while an access is open");
  claim_or_restart(array, Region(array.directory.shape().whole()), true);

  ArrayState other(array.core, Directory(shape, core.topology), array.options);
  try {
    if (data != nullptr) core.allocator->adopt_home(other, data);
    carry_over(array, other);
  } catch (...) {
    core.allocator->clear(other);
    throw;
  }
  std::swap(array.directory, other.directory);
  std::swap(array.residents, other.residents);
  std::swap(array.placements, other.placements);
  std::swap(array.home, other.home);
  std::swap(array.lost, other.lost);
  if (array.home) array.home->array = &array;
  core.allocator->clear(other);
  array.borrowing.end();
}

}  // namespace

UntypedArray::UntypedArray(const Runtime& runtime, const Shape& shape, void* data,
                           ArrayOptions options)
    : state_(std::make_shared<ArrayState>(
          runtime.core(), Directory(shape, runtime.core()->topology), std::move(options))) {
  state_->core->run([&] {
    if (data != nullptr) state_->core->allocator->adopt_home(*state_, data);
  });
}

UntypedArray& UntypedArray::operator=(UntypedArray&& other) noexcept {
  UntypedArray old(std::move(other));
  std::swap(state_, old.state_);
  return *this;
}

UntypedArray::~UntypedArray() {
  if (state_) destroy(*state_);
}

ArrayState& UntypedArray::state() const {
  if (!state_) detail::invalid("the array was moved from");
  return *state_;
}

Box UntypedArray::whole() const {
  const auto lock = state().core->lock.glance();
  return state().directory.shape().whole();
}

Claim UntypedArray::claim(Operation op, Memory memory, const Ranges& ranges) const {
  static_cast<void>(state());
  return {state_, op, memory, ranges};
}

void UntypedArray::prefetch(Memory memory, const Ranges& ranges, Stream stream) {
  ArrayState& array = state();
  array.core->run([&] {
    array.core->refuse_capture(stream);
    array.core->submissions.wait_for(stream);
    const Region region = region_of(array, ranges);
    if (region.empty()) return;
    claim_or_restart(array, region, false);
    borrow(array, false);
    const auto resident = array.core->allocator->find_or_make(array, memory, region.bounds());
    const Request read{resident->id, region};
    array.core->fetch(std::array{detail::Reads{&array, {&read, 1}, Uninitialized::skip}}, stream);
  });
}

void UntypedArray::discard(const Ranges& ranges) {
  ArrayState& array = state();
  array.core->run([&] {
    const Region region = region_of(array, ranges);
    claim_or_restart(array, region, true);
    std::vector<Box> inside;
    for (const auto& resident : array.residents) {
      if (!resident) continue;
      inside.clear();
      Ranges(region).for_each(
          [&](const Box& box) { inside.push_back(intersection(box, resident->window())); });
      array.directory.discard(resident->id, std::span(inside));
    }
    if (array.lost) array.lost->discard(0, region);
  });
}

void UntypedArray::flush() { flush_array(state()); }

void UntypedArray::evict(Memory memory) {
  ArrayState& array = state();
  array.core->run([&] {
    for (const auto& resident : std::vector(array.residents)) {
      if (!resident || resident->memory() != memory || resident == array.home) continue;
      if (detail::Allocator::is_in_use(*resident)) {
        detail::fail(ErrorCode::conflict, "an open access relies on ", resident->window(), " of \"",
                     array.options.name, "\" in ", memory);
      }
      array.core->allocator->evict(resident);
    }
  });
}

std::vector<Holding> UntypedArray::holdings() const {
  return state().core->run([&] {
    std::vector<Holding> all;
    for (const auto& resident : state().residents) {
      if (resident)
        all.push_back(
            {resident->memory(), resident->window(), state().directory.valid_boxes(resident->id)});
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

void UntypedArray::resize(const Shape& shape, void* data) {
  state().core->run([&] { resize_array(state(), shape, data); });
}

}  // namespace copyplan
