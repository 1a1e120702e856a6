#include "access/opening.hpp"

#include "common/checks.hpp"
#include "core.hpp"

namespace copyplan {

std::shared_ptr<detail::Opening> open(std::span<Claim> claims, Stream stream) {
  if (claims.empty()) return nullptr;
  const std::shared_ptr<detail::Opening> opening(new detail::Opening(claims, stream),
                                                 detail::Opening::release);
  opening->open(claims);
  return opening;
}

namespace detail::inline runtime {
namespace {

// `may_share` says which open regions are no obstacle.
template <class Test>
void refuse_conflicts(const ArrayState& array, const Region& region, bool writes, Test may_share) {
  const auto conflicts = [&](const OpenRegion& open) {
    return !may_share(open) && overlaps(region, open.region);
  };
  const OpenRegion* other = array.open_writes.find(region.bounds(), conflicts);
  if (other == nullptr && writes) other = array.open_reads.find(region.bounds(), conflicts);
  if (other != nullptr) {
    fail(ErrorCode::conflict, region.bounds(), " of ", array.quoted(), " overlaps an access to ",
         other->region.bounds(), " in ", other->memory, " that is still open; close that first");
  }
  Lock::restart_if(array.core->submissions.wait_for(array, region));
}

// Tells a claim where its view finds the elements of a placement.
void show(Claim& claim, const void* data, const Layout& layout, const Box& bounds) {
  claim.origin = std::bit_cast<std::uintptr_t>(data);
  claim.strides = layout.strides();
  claim.bounds = bounds;
  for (std::size_t axis = 0; axis < claim.strides.size(); ++axis)
    claim.origin -= layout.window()[axis].begin * layout.stride(axis);
}

}  // namespace

void abandon(Opening& opening) noexcept { opening.abandon(); }

Region checked_region(const ArrayState& array, const Ranges& ranges) {
  try {
    return {ranges, array.whole()};
  } catch (const Error&) {
    // The same refusal, with the array's name in it.
    ranges.for_each(
        [&](const Box& box) { admit(box, array.whole(), [&] { return array.quoted(); }); });
    throw;
  }
}

void claim_or_restart(const ArrayState& array, const Region& region, bool writes) {
  refuse_conflicts(array, region, writes, [](const OpenRegion&) { return false; });
}

void borrow(ArrayState& array, bool writes, Stream stream) {
  if (!array.home) return;
  const std::shared_ptr<Resident>& home = array.home->main();
  if (!array.borrowing.is_active() && home->memory().is_gpu) {
    Core& core = *array.core;
    Lock::restart_if(core.submissions.wait_for(stream));
    core.enter(stream);
    Work earlier{{{home, Region(array.whole()), false, true}}, core.backend.position(stream)};
    core.history.record(earlier, stream);
  }
  array.borrowing.begin(home->placement, writes, array.options.name);
}

void note_written(const Resident& resident, const Region& region) {
  ArrayState& array = *resident.array;
  array.directory.overwrite(resident.id, region);
  if (!array.lost.empty()) array.lost = difference(array.lost, region);
}

Opening::Opening(std::span<const Claim> claims, Stream stream)
    : core_(claims.front().array->core), stream_(stream), parts_(claims.size()) {
  for (std::size_t i = 0; i < claims.size(); ++i) {
    if (claims[i].array->core != core_) invalid("accesses that go together must be of one runtime");
    parts_[i].array = claims[i].array;
    parts_[i].opening = this;
    parts_[i].memory = claims[i].memory;
    parts_[i].op = claims[i].op;
    (claims[i].memory.is_gpu ? is_on_stream_ : is_on_host_) = true;
  }
}

void Opening::open(std::span<Claim> claims) {
  core_->run([&] {
    try {
      try_to_open(claims);
    } catch (...) {
      withdraw();
      throw;
    }
  });
}

void Opening::try_to_open(std::span<Claim> claims) {
  const std::uint64_t stream_id = is_on_stream_ ? core_->enter(stream_) : kNoStream;
  core_->watch([&] { core_->history.tidy(); });
  for (std::size_t i = 0; i < claims.size(); ++i) declare(claims[i], parts_[i]);
  place(stream_id);
  for (std::size_t i = 0; i < claims.size(); ++i) {
    const Part& part = parts_[i];
    if (part.region.empty()) continue;
    const Placement& main = part.allocation->main()->placement;
    if (part.packing) {
      show(claims[i], main.storage.data, part.packing->layout(), part.packing->layout().window());
    } else {
      show(claims[i], main.storage.data, main.layout, part.frame.inside);
    }
    add_touches(part);
  }

  // From here on others keep off the elements, so it matters no more who has a turn.
  core_->history.open(work_);
  fetch();
  if (is_on_stream_) {
    work_.position = core_->backend.position(stream_);
    core_->order(work_.touches, stream_);
  }
  if (is_on_host_) core_->await(work_.touches);
  if (work_.has_failed)
    fail(ErrorCode::backend_failure, "work that this access relies on has failed");
  is_open_ = true;
}

// Finds a claim's elements, and lists them as open.
void Opening::declare(const Claim& claim, Part& part) {
  ArrayState& array = *part.array;
  if (array.is_destroyed) invalid(array.quoted(), " has been destroyed");
  if (const auto* const ranges = std::get_if<Ranges>(&claim.selection)) {
    part.region = checked_region(array, *ranges);
    part.frame = {part.region.bounds()};
  } else if (const auto* const halo = std::get_if<Halo>(&claim.selection)) {
    if (part.writes()) invalid("a halo can only be read; write its tile in the same launch");
    part.region = checked_region(array, halo->tile);
    if (part.region.empty()) return;
    part.frame = frame_of(*halo, array.whole(), array.options.periodic);
    std::vector<Box> windows;
    for (const LocalPiece& piece : pieces_of(part.frame, array.directory.shape()))
      windows.push_back(piece.layout.window());
    part.region = region_of(windows);
  } else {
    part.packing = std::make_unique<Packing>(array, part.memory, std::get<Packed>(claim.selection),
                                             part.writes());
    part.region = part.packing->region();
    part.is_packed = true;
  }
  if (part.region.empty()) return;
  // Within a launch, accesses in one memory get the same storage where they overlap.
  refuse_conflicts(array, part.region, part.writes(), [&](const OpenRegion& other) {
    return other.opening == this && other.memory == part.memory && !other.is_packed &&
           !part.is_packed;
  });
  borrow(array, part.writes(), stream_);
  part.tree().insert(part, part.region.bounds());
}

void Opening::place(std::uint64_t stream_id) {
  const auto is_plain = [](const Part& part) { return part.is_listed() && !part.packing; };
  const auto is_packed = [](const Part& part) { return part.is_listed() && part.packing; };
  for (Part& part : parts_ | std::views::filter(is_packed)) part.packing->allocate(stream_id);

  std::vector<Demand> demands(static_cast<std::size_t>(std::ranges::count_if(parts_, is_plain)));
  auto demand = demands.begin();
  for (const Part& part : parts_ | std::views::filter(is_plain)) {
    demand->array = part.array.get();
    demand->memory = part.memory;
    demand->frame = part.frame;
    demand->writes = part.writes();
    ++demand;
  }
  Placer(*core_, stream_, stream_id).place(demands);

  for (Part& part : parts_ | std::views::filter(is_packed)) {
    if (part.writes()) part.packing->find_targets();
    part.allocation = part.packing->storage().get();
  }
  demand = demands.begin();
  for (Part& part : parts_ | std::views::filter(is_plain)) {
    part.pin = std::move(demand->pin);
    part.allocation = part.pin.get().get();
    ++demand;
  }
}

void Opening::add_touches(const Part& part) {
  const bool reads = part.op != Operation::overwrite;
  if (work_.touches.empty()) work_.touches.reserve(parts_.size());
  if (part.packing) {
    work_.touches.push_back(part.packing->touch(reads, part.writes()));
  } else if (!part.frame.wraps()) {
    work_.touches.push_back({part.allocation->main(), part.region, reads, part.writes()});
  } else {
    add_wrapped_touches(part);
  }
}

// The allocation's frame may be larger than the part's. Its pieces then come in the same order,
// with others between them, and are known by where they put the part's elements.
void Opening::add_wrapped_touches(const Part& part) {
  const auto address_in = [](const Resident& resident, const Box& box) {
    const Placement& placement = resident.placement;
    return std::bit_cast<std::uintptr_t>(placement.storage.data) + placement.layout.offset(box);
  };
  const Resident& main = *part.allocation->main();
  const std::vector<LocalPiece> pieces =
      pieces_of(part.frame, part.array->directory.shape(), main.placement.layout.strides());
  const std::uintptr_t start = address_in(main, part.frame.inside) - pieces.front().offset;
  auto resident = part.allocation->residents.begin();
  for (const LocalPiece& piece : pieces) {
    const Box& box = piece.layout.window();
    while (!covers((*resident)->window(), box) ||
           address_in(**resident, box) != start + piece.offset)
      ++resident;
    work_.touches.push_back({*resident, Region(box), true, false});
  }
}

void Opening::fetch() {
  const auto stream = [&]() -> Stream {
    if (is_on_stream_) return stream_;
    if (!lane_) lane_ = core_->lane_for(*parts_.front().array);
    return *lane_;
  };
  std::vector<Need> needs;
  for (const Touch& touch : work_.touches) {
    const Resident& resident = *touch.resident;
    if (!touch.reads || resident.array == nullptr) continue;
    // One box is quickly looked up. For many, the plan is the lookup.
    if (touch.region.size() == 1 && resident.array->directory.holds(resident.id, touch.region))
      continue;
    needs.push_back({touch.resident, touch.region});
  }
  const auto array_of = [](const Need& need) { return need.resident->array->serial; };
  std::ranges::sort(needs, {},
                    [&](const Need& need) { return std::pair(array_of(need), need.resident->id); });
  std::vector<Reads> reads;
  for (auto first = needs.begin(); first != needs.end();) {
    const auto last = std::ranges::upper_bound(first, needs.end(), array_of(*first), {}, array_of);
    reads.push_back({first->resident->array, {first, last}, Uninitialized::refuse, this});
    first = last;
  }
  if (!reads.empty()) core_->fetch(reads, stream(), is_on_stream_);

  for (const Part& part : parts_) {
    if (!part.is_listed() || !part.packing) continue;
    const Stream own = stream();  // An overwrite will need it as it closes.
    if (part.op != Operation::overwrite) part.packing->gather(own);
  }
}

void Opening::withdraw() noexcept {
  for (Part& part : parts_) part.tree().erase(part);
  for (Part& part : parts_) {
    try {
      if (is_open_ && part.pin) drop_leftovers(*core_, *part.allocation);
    } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): evictions will take them.
    }
    part.allocation = nullptr;
    part.pin = {};
    part.packing.reset();
  }
  work_.among_open.unlink();
  work_ = {};
}

void Opening::note_writes(const Part& part) {
  if (!part.is_listed() || !part.writes() || part.packing) return;
  const Resident& resident = *part.allocation->main();
  insist([&] {
    // An abandoned overwrite may be half done. Other holders keep the old values.
    const bool is_half_done = is_abandoned_ && part.op == Operation::overwrite;
    if (!is_half_done) note_written(resident, part.region);
    if (is_half_done || work_.has_failed) take_spoilt(resident, part.region);
  });
}

void Opening::write_back(const Part& part, bool has_failed) {
  if (!part.is_listed() || !part.writes() || !part.packing) return;
  if (is_abandoned_ && part.op == Operation::overwrite) return;
  part.packing->scatter(is_on_stream_ ? stream_ : lane_->get(), has_failed);
}

bool Opening::is_captured() const noexcept {
  try {
    return is_on_stream_ && core_->backend.is_capturing(stream_);
  } catch (...) {
    return false;  // Its fence will fail too.
  }
}

void Opening::close() noexcept {
  core_->lock.wait_while([&] { return is_ending_; });
  is_ending_ = true;
  if (is_on_stream_) core_->submissions.wait_for(stream_);
  try {
    for (const Part& part : parts_) note_writes(part);
    bool has_failed = work_.has_failed;
    try {
      if (is_on_stream_ && !work_.touches.empty()) core_->record(work_, stream_);
    } catch (const Error&) {
      has_failed = true;
    }
    for (const Part& part : parts_) write_back(part, has_failed);
  } catch (...) {
    core_->give_up();
  }
  withdraw();
  core_->lock.notify();
}

void Opening::record_so_far(const ArrayState& array) {
  if (!is_on_stream_ || !is_open_) return;
  Work so_far{{}, work_.position, work_.has_failed};
  // All reads belong to it, since a failure of what they read spoils its writes.
  for (const Touch& touch : work_.touches) {
    const bool is_others = touch.resident->array != nullptr && touch.resident->array != &array;
    so_far.touches.push_back(
        {touch.resident, touch.region, touch.reads, touch.writes && !is_others});
  }
  if (is_captured()) {
    take_spoilt(so_far.touches);
    core_->enter(stream_);  // It refuses the stream.
  }
  core_->record(so_far, stream_);
}

void Opening::leave(ArrayState& array) noexcept {
  is_ending_ = true;
  if (std::uncaught_exceptions() > exceptions_) is_abandoned_ = true;
  auto own =
      parts_ | std::views::filter([&](const Part& part) { return part.array.get() == &array; });
  try {
    for (const Part& part : own) note_writes(part);
    bool has_failed = work_.has_failed;
    try {
      record_so_far(array);
    } catch (const Error&) {
      has_failed = true;
    }
    for (const Part& part : own) write_back(part, has_failed);
  } catch (...) {
    core_->give_up();
  }
  for (Part& part : own) part.tree().erase(part);
  is_ending_ = false;
  core_->lock.notify();
}

void Opening::release(Opening* opening) noexcept {
  Core& core = *opening->core_;
  if (core.is_inherited()) return;
  std::unique_ptr<Opening> owned(opening);
  if (!opening->is_open_) return;
  if (std::uncaught_exceptions() > opening->exceptions_) opening->abandon();
  const std::lock_guard lock(core.lock);
  if (opening->is_captured()) {
    insist([&] { core.postponed.push_back(opening); });
    std::ignore = owned.release();
  } else {
    opening->close();
  }
}

}  // namespace detail::inline runtime
}  // namespace copyplan
