#include "copyplan/backends/mock.hpp"

#include <algorithm>
#include <cstring>

#include "common/fail.hpp"
#include "copyplan/backends/batch.hpp"
#include "fill_source.hpp"
#include "index_lists.hpp"
#include "kept_transfers.hpp"
#include "mock/queues.hpp"

namespace copyplan {
namespace {

constexpr std::align_val_t kAlignment{256};
constexpr int kGarbage = 0xd5;

// Moves the items in order, so that the last wins, until `budget` bytes have been written. Returns
// whether all indices were in range.
bool run(const Transfer& transfer, std::uint64_t& budget) {
  const auto copy = [&](const Block& block) {
    const std::uint64_t bytes = std::min(block.bytes, budget);
    std::memcpy(transfer.target(block.to), transfer.source(block.from), bytes);
    budget -= bytes;
  };
  if (!transfer.indexing) {
    transfer.for_each_block(copy);
    return true;
  }
  const auto& [count, from, to] = *transfer.indexing;
  bool all_in_range = true;
  for (Index position = 0; position < count; ++position) {
    if (from.at(position) >= from.items || to.at(position) >= to.items) {
      all_in_range = false;
      continue;
    }
    Transfer(transfer.from, transfer.to, transfer.from_offset + from.offset_at(position),
             transfer.to_offset + to.offset_at(position), transfer.shape)
        .for_each_block(copy);
  }
  return all_in_range;
}

// The first of the stretches, keyed by address, that meets the given one.
template <class Map>
auto find_meeting(Map& stretches, const Source& given) {
  const auto* const first = static_cast<const std::byte*>(given.data);
  auto found = stretches.upper_bound(first);
  if (found != stretches.begin() &&
      first < std::prev(found)->first + std::prev(found)->second.bytes) {
    return std::prev(found);
  }
  return found != stretches.end() && found->first < first + given.bytes ? found : stretches.end();
}

}  // namespace

struct MockBackend::Impl {
  explicit Impl(MockOptions given)
      : options(std::move(given)), queues(std::make_shared<detail::Queues>(options.seed)) {}

  [[nodiscard]] std::unique_lock<std::mutex> lock() const {
    return std::unique_lock(queues->mutex);
  }

  // Throws, or says whether the work is to fail later.
  [[nodiscard]] bool fails_later(Call call) const {
    const Fault fault = decide ? decide(call) : Fault::none;
    if (fault == Fault::none) return false;
    if (fault == Fault::later && (call == Call::submit || call == Call::fill)) return true;
    detail::fail(call == Call::allocate ? ErrorCode::out_of_memory : ErrorCode::backend_failure,
                 "an injected failure");
  }
  void may_fail(Call call) const { static_cast<void>(fails_later(call)); }

  void check_placed(const Source& storage) const {
    const auto found = find_meeting(allocations, storage);
    if (found == allocations.end()) {
      if (storage.memory.is_gpu)
        detail::invalid("the storage was not allocated in ", storage.memory);
      return;
    }
    const auto* const first = static_cast<const std::byte*>(storage.data);
    const Storage& owner = found->second;
    if (owner.memory != storage.memory) {
      detail::invalid("storage that claims to be in ", storage.memory, " is in ", owner.memory);
    }
    if (first < found->first || first + storage.bytes > found->first + owner.bytes) {
      detail::invalid("the storage passes the end of its allocation in ", storage.memory);
    }
  }

  // `keep` owns whatever the transfers read that is not the caller's.
  void push(Stream stream, std::span<const Transfer> given, bool fails,
            std::shared_ptr<void> keep = {}) const {
    std::vector<Transfer> shuffled(given.begin(), given.end());
    std::ranges::shuffle(shuffled, queues->random);
    std::uint64_t bytes = 0;
    for (const Transfer& transfer : given) bytes += transfer.bytes();
    if (fails) bytes /= 2;
    const auto kept = std::make_shared<detail::KeptTransfers>(shuffled);
    queues->push(stream, [kept, bytes, fails, keep = std::move(keep)] {
      std::uint64_t budget = bytes;
      bool all_in_range = true;
      for (const Transfer& transfer : kept->get()) all_in_range &= run(transfer, budget);
      if (fails) detail::fail(ErrorCode::backend_failure, "an injected failure, after submission");
      if (!all_in_range) detail::report_bad_index();
    });
  }

  MockOptions options;
  std::shared_ptr<detail::Queues> queues;
  std::function<Fault(Call)> decide;
  std::map<const std::byte*, Storage> allocations;
  std::map<const std::byte*, Source> registrations;
  std::map<Memory, std::uint64_t> used;
  Counters counters;
  Batch batch;
};

MockBackend::MockBackend(MockOptions options) : impl_(std::make_unique<Impl>(std::move(options))) {}

MockBackend::~MockBackend() {
  drain();
  for (const auto& [first, storage] : impl_->allocations)
    ::operator delete(storage.data, kAlignment);
}

void MockBackend::launch(Stream stream, std::function<void()> kernel) {
  const auto lock = impl_->lock();
  impl_->queues->push(stream, std::move(kernel));
}

void MockBackend::inject(std::function<Fault(Call)> decide) {
  const auto lock = impl_->lock();
  impl_->decide = std::move(decide);
}

void MockBackend::drain() {
  const auto lock = impl_->lock();
  impl_->queues->drain();
}

MockBackend::Counters MockBackend::counters() const {
  const auto lock = impl_->lock();
  Counters counters = impl_->counters;
  counters.allocations = impl_->allocations.size();
  for (const auto& [memory, bytes] : impl_->used) counters.allocated_bytes += bytes;
  counters.registrations = impl_->registrations.size();
  counters.queued = impl_->queues->queued();
  return counters;
}

Topology MockBackend::topology() const { return impl_->options.topology; }

Storage MockBackend::allocate(Memory memory, std::uint64_t bytes) {
  if (bytes == 0) return {memory};
  const auto lock = impl_->lock();
  impl_->may_fail(Call::allocate);
  std::uint64_t& used = impl_->used[memory];
  const auto limit = impl_->options.capacity.find(memory);
  const std::uint64_t room =
      (limit == impl_->options.capacity.end() ? kByteLimit : limit->second) - used;
  const auto release = [](void* data) { ::operator delete(data, kAlignment); };
  std::unique_ptr<void, decltype(release)> data(
      bytes <= room ? ::operator new(bytes, kAlignment, std::nothrow) : nullptr);
  if (!data) detail::fail(ErrorCode::out_of_memory, memory, " has no room for ", bytes, " bytes");
  std::memset(data.get(), kGarbage, bytes);
  impl_->allocations[static_cast<std::byte*>(data.get())] = {memory, data.get(), bytes};
  used += bytes;
  return {memory, data.release(), bytes};
}

void MockBackend::deallocate(const Storage& storage) noexcept {
  if (storage.data == nullptr) return;
  drain();  // As cudaFree does.
  deallocate_idle(storage);
}

void MockBackend::deallocate_idle(const Storage& storage) noexcept {
  if (storage.data == nullptr) return;
  const auto lock = impl_->lock();
  const auto node = impl_->allocations.extract(static_cast<std::byte*>(storage.data));
  if (node.empty()) std::terminate();  // It was freed twice, or never allocated here.
  impl_->used.find(node.mapped().memory)->second -= node.mapped().bytes;
  std::memset(storage.data, kGarbage, node.mapped().bytes);
  ::operator delete(storage.data, kAlignment);
}

void MockBackend::register_host(const Source& memory) {
  if (memory.bytes == 0) return;
  const auto lock = impl_->lock();
  impl_->may_fail(Call::register_host);
  if (find_meeting(impl_->registrations, memory) != impl_->registrations.end() ||
      find_meeting(impl_->allocations, memory) != impl_->allocations.end()) {
    detail::invalid("the memory is already pinned");
  }
  impl_->registrations[static_cast<const std::byte*>(memory.data)] = memory;
}

void MockBackend::unregister_host(const Source& memory) noexcept {
  if (memory.bytes == 0) return;
  const auto lock = impl_->lock();
  impl_->queues->drain();
  impl_->registrations.erase(static_cast<const std::byte*>(memory.data));
}

Stream MockBackend::create_stream(Memory /*memory*/) {
  const auto lock = impl_->lock();
  impl_->may_fail(Call::create_stream);
  return impl_->queues->open();
}

void MockBackend::destroy_stream(Stream stream) noexcept {
  const auto lock = impl_->lock();
  impl_->queues->close(stream);
}

Fence MockBackend::fence(Stream stream) {
  const auto lock = impl_->lock();
  impl_->may_fail(Call::fence);
  return impl_->queues->mark(stream);
}

std::uint64_t MockBackend::position(Stream stream) {
  const auto lock = impl_->lock();
  return impl_->queues->position(stream);
}

Fence MockBackend::fence_since(Stream stream, std::uint64_t position) {
  const auto lock = impl_->lock();
  impl_->may_fail(Call::fence);
  return impl_->queues->mark(stream, position);
}

void MockBackend::wait(Stream stream, const Fence& fence) {
  const auto lock = impl_->lock();
  impl_->may_fail(Call::wait);
  impl_->queues->wait(stream, fence);
}

void MockBackend::enqueue(std::span<const Transfer> transfers, Stream stream) {
  const auto lock = impl_->lock();
  Counters counters = impl_->counters;
  transfers = impl_->batch.merge(transfers);
  for (const Transfer& transfer : transfers) {
    impl_->check_placed(transfer.from);
    impl_->check_placed(transfer.to);
    if (!impl_->options.topology.link(transfer.from.memory, transfer.to.memory)) {
      detail::fail(ErrorCode::no_route, "there is no link from ", transfer.from.memory, " to ",
                   transfer.to.memory);
    }
    if (transfer.indexing) {
      for (const Indices& list : {transfer.indexing->from.indices, transfer.indexing->to.indices}) {
        if (list.exists()) impl_->check_placed({list.memory, list.data, list.bytes()});
      }
    }
    counters.copies += std::max<std::size_t>(transfer.blocks.size(), transfer.items());
    counters.bytes += transfer.bytes();
  }
  ++counters.submissions;
  impl_->push(stream, transfers, impl_->fails_later(Call::submit));
  impl_->counters = counters;
}

void MockBackend::enqueue_fill(const Fill& fill, Stream stream) {
  const auto lock = impl_->lock();
  impl_->check_placed(fill.to);
  const auto patterns = std::make_shared<detail::FillSource>(fill);
  impl_->push(stream, patterns->transfers, impl_->fails_later(Call::fill), patterns);
}

}  // namespace copyplan
