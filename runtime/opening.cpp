#include "opening.hpp"

#include "allocator.hpp"
#include "common/checks.hpp"

namespace copyplan {

std::shared_ptr<detail::Opening> open(std::span<Claim> claims, Stream stream) {
  return claims.empty() ? nullptr : std::make_shared<detail::Opening>(claims, stream);
}

namespace detail {
namespace {

[[noreturn]] void refuse_conflict(const ArrayState& array, const Region& region,
                                  const Touch& other) {
  fail(ErrorCode::conflict, region.bounds(), " of \"", array.options.name,
       "\" overlaps an access to ", other.region.bounds(), " in ", other.resident->memory(),
       " that is still open; close that first");
}

// The replica may be partly written. Other holders keep the old values, and the rest are lost.
void abandon(const Touch& touch) { take_spoilt(*touch.resident, touch.region); }

}  // namespace

void borrow(ArrayState& array, bool writes) {
  if (array.home && array.home->is_callers)
    array.borrowing.begin(array.home->placement, writes, array.options.name);
}

Region region_of(const ArrayState& array, const Ranges& ranges) {
  const Box& whole = array.directory.shape().whole();
  const auto name = [&] { return text('"', array.options.name, '"'); };
  try {
    return {ranges, whole};
  } catch (const Error&) {
    ranges.for_each([&](const Box& box) { admit(box, whole, name); });
    throw;
  }
}

void claim_or_restart(const ArrayState& array, const Region& region, bool writes) {
  for (const Touch* other : array.open) {
    if ((writes || other->writes) && overlaps(region, other->region))
      refuse_conflict(array, region, *other);
  }
  Lock::restart_if(array.core->submissions.wait_for(array, region));
}

Opening::Opening(std::span<Claim> claims, Stream stream)
    : core_(claims.front().array->core), stream_(stream) {
  for (const Claim& claim : claims) {
    if (claim.array->core != core_) invalid("accesses that go together must be of one runtime");
    arrays_.push_back(claim.array);
  }
  core_->run([&] { open(claims); });
}

void Opening::open(std::span<Claim> claims) {
  work_ = {};
  if (std::ranges::any_of(claims, &Memory::is_gpu, &Claim::memory)) {
    core_->refuse_capture(stream_);
    core_->submissions.wait_for(stream_);
  }
  core_->watch([&] { core_->history.tidy(); });
  try {
    place(claims);
    // From here on others keep off the elements, so it matters no more who has a turn.
    publish();
    // The host waits on a stream of the runtime's, and so for nothing else that the caller queued.
    std::optional<Core::Loan> own;
    if (!is_on_stream_ && is_on_host_) own.emplace(*core_, *arrays_.front());
    fetch(own ? Stream(*own) : stream_);
    if (is_on_stream_) {
      work_.position = core_->backend.position(stream_);
      core_->order(work_.touches, stream_);
    }
    if (is_on_host_) core_->await(work_.touches);
    if (work_.has_failed)
      fail(ErrorCode::backend_failure, "work that this access relies on has failed");
  } catch (...) {
    withdraw();
    for (const Touch& touch : work_.touches) core_->allocator->unpin(*touch.resident);
    throw;
  }
}

void Opening::place(std::span<Claim> claims) {
  work_.touches.reserve(claims.size());
  for (Claim& claim : claims) {
    ArrayState& array = *claim.array;
    const bool writes = claim.op != Operation::read;
    if (array.is_destroyed) invalid('"', array.options.name, "\" has been destroyed");
    Region region = region_of(array, claim.ranges);
    if (region.empty()) {
      claim.bounds = Box({}, {}, {});
      continue;
    }
    claim_or_restart(array, region, writes);
    for (const Touch& other : work_.touches) {
      const bool clashes = other.resident->array == &array && (writes || other.writes);
      if (clashes && overlaps(region, other.region)) refuse_conflict(array, region, other);
    }
    borrow(array, writes);
    std::shared_ptr<Resident> resident =
        core_->allocator->find_or_make(array, claim.memory, region.bounds());
    claim.data = resident->placement.storage.data;
    claim.layout = resident->placement.layout;
    claim.bounds = region.bounds();
    (claim.memory.is_gpu ? is_on_stream_ : is_on_host_) = true;
    ++resident->pins;
    work_.touches.push_back(
        {std::move(resident), std::move(region), claim.op != Operation::overwrite, writes});
  }
}

void Opening::fetch(Stream stream) {
  std::vector<const Touch*> missing;
  for (const Touch& touch : work_.touches) {
    const Resident& resident = *touch.resident;
    // One box is quickly looked up. For many, the plan is the lookup.
    const bool is_held = touch.region.size() == 1 &&
                         resident.array->directory.holds(resident.id, touch.region.bounds());
    if (touch.reads && !is_held) missing.push_back(&touch);
  }
  if (missing.empty()) return;
  std::vector<Request> requests;
  std::vector<Reads> reads;
  requests.reserve(missing.size());
  for (const Touch* leader : missing) {
    ArrayState* const array = leader->resident->array;
    if (std::ranges::count(reads, array, &Reads::array) > 0) continue;
    const std::size_t first = requests.size();
    for (const Touch* touch : missing) {
      if (touch->resident->array == array) requests.push_back({touch->resident->id, touch->region});
    }
    reads.push_back({array, std::span(requests).subspan(first), Uninitialized::refuse, &work_});
  }
  core_->fetch(reads, stream);
}

void Opening::publish() {
  core_->open_work.push_back(&work_);
  for (const Touch& touch : work_.touches) {
    ArrayState& array = *touch.resident->array;
    array.open.push_back(&touch);
    if (array.openings.empty() || array.openings.back() != this) array.openings.push_back(this);
  }
}

void Opening::withdraw() noexcept {
  std::erase(core_->open_work, &work_);
  for (const std::shared_ptr<ArrayState>& array : arrays_) {
    if (std::erase(array->openings, this) == 0) continue;
    const Touch* const first = work_.touches.data();
    std::erase_if(array->open, [&](const Touch* touch) {
      return !std::less()(touch, first) && std::less()(touch, first + work_.touches.size());
    });
  }
}

void Opening::record(Work work) noexcept {
  const bool is_abandoned = std::uncaught_exceptions() > exceptions_;
  for (const Touch& touch : work.touches) {
    if (!touch.writes || touch.resident->array == nullptr) continue;
    ArrayState& array = *touch.resident->array;
    const Ranges ranges = touch.region;
    insist([&] {
      if (is_abandoned && !touch.reads) return abandon(touch);
      array.directory.overwrite(touch.resident->id, ranges);
      if (array.lost) array.lost->discard(0, ranges);
      if (work.has_failed) take_spoilt(*touch.resident, ranges);
    });
  }
  if (!is_on_stream_) return;
  try {
    core_->refuse_capture(stream_);
    core_->history.record(std::move(work), stream_);
  } catch (...) {
    History::lose(work);  // NOLINT(bugprone-use-after-move): it is moved only on success.
  }
}

void Opening::leave(ArrayState& array) noexcept {
  Work part{.touches = {}, .mark = {}, .position = work_.position, .has_failed = work_.has_failed};
  for (const Touch& touch : work_.touches) {
    if (touch.resident->array == &array) part.touches.push_back(touch);
  }
  record(std::move(part));
}

Opening::~Opening() {
  if (core_->is_inherited()) return;
  const std::lock_guard lock(core_->lock);
  if (is_on_stream_) core_->submissions.wait_for(stream_);
  withdraw();
  record(insist([&] { return work_; }));
  for (const Touch& touch : work_.touches) core_->allocator->unpin(*touch.resident);
}

}  // namespace detail
}  // namespace copyplan
