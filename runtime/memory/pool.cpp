#include "memory/pool.hpp"

#include "order/history.hpp"

namespace copyplan::detail::inline runtime {
namespace {

// Spare chunks up to this size in all are kept, however little has been in use.
constexpr std::uint64_t kAlwaysKeptBytes = 64 << 20;
// A search looks at this many chunks of a fitting size.
constexpr int kLooks = 8;

}  // namespace

void GiveBack::operator()(Chunk* chunk) const noexcept { chunk->pool->give_back(*chunk); }

Pool::~Pool() {
  by_size_.clear();
  by_age_.clear_and_dispose([&](Chunk* spare) {
    const std::unique_ptr<Chunk> chunk(spare);
    for (const Mark& mark : chunk->marks) outlast(mark.fence);
    backend_.deallocate_idle(chunk->storage);
  });
}

void Pool::give_back(Chunk& chunk) noexcept {
  used_ -= chunk.storage.bytes;
  spare_ += chunk.size;
  chunk.storage.bytes = chunk.size;
  by_age_.push_back(chunk);
  by_size_.insert(chunk);
}

Lease Pool::lend(Chunk& chunk, std::uint64_t bytes) {
  chunk.in_order_of_age.unlink();
  chunk.in_order_of_size.unlink();
  chunk.storage.bytes = bytes;
  spare_ -= chunk.size;
  used_ += bytes;
  most_used_ = std::max(most_used_, used_);
  return Lease(&chunk);
}

void Pool::disown(Lease lease) noexcept {
  const std::unique_ptr<Chunk> chunk(lease.release());
  forget(chunk->storage.bytes);
}

// With a stream, only a chunk that would make that stream wait for no other.
Chunk* Pool::find_spare(std::uint64_t bytes, std::optional<std::uint64_t> stream) {
  // Under a budget a chunk that is too large would take room that another may be owed.
  const std::uint64_t largest = budget_ == kNoCap ? bytes + bytes / 4 : bytes;
  const auto is_no_obstacle = [&](const Mark& mark) {
    return !stream || mark.stream == *stream || history_.has_ended(mark);
  };
  auto chunk = by_size_.lower_bound(bytes);
  for (int look = 0; look < kLooks && chunk != by_size_.end() && chunk->size <= largest; ++look) {
    if (std::ranges::all_of(chunk->marks, is_no_obstacle)) return &*chunk;
    ++chunk;
  }
  return nullptr;
}

template <class Allocate>
std::optional<Storage> Pool::allocate_if_room(std::uint64_t bytes, Allocate allocate) {
  if (bytes > room() || spare_ + freeing_ > room() - bytes) return std::nullopt;
  try {
    return (backend_.*allocate)(memory_, bytes);
  } catch (const Error& error) {
    if (error.code != ErrorCode::out_of_memory) throw;
    return std::nullopt;
  }
}

Lease Pool::take_or_restart(std::uint64_t bytes, std::uint64_t stream) {
  if (bytes > room()) return nullptr;
  if (Chunk* const spare = find_spare(bytes, stream)) return lend(*spare, bytes);
  free_excess_or_restart(bytes);
  auto chunk = std::make_unique<Chunk>();
  do {
    if (const auto storage = allocate_if_room(bytes, &Backend::allocate_pooled)) {
      chunk->pool = this;
      chunk->storage = *storage;
      chunk->size = bytes;
      spare_ += bytes;
      return lend(*chunk.release(), bytes);
    }
    if (Chunk* const busy = find_spare(bytes, std::nullopt)) return lend(*busy, bytes);
  } while (free_some_or_restart());
  return nullptr;
}

std::optional<Storage> Pool::allocate_or_restart(std::uint64_t bytes) {
  if (bytes > room()) return std::nullopt;
  do {
    if (const auto storage = allocate_if_room(bytes, &Backend::allocate)) {
      used_ += bytes;
      return storage;
    }
  } while (free_some_or_restart());
  return std::nullopt;
}

// Returns false if there was nothing to free. What other threads are freeing may be enough.
bool Pool::free_some_or_restart() {
  Lock::restart_if(lock_.wait_while([&] { return freeing_ > 0; }));
  if (by_age_.empty()) return false;
  free_or_restart(by_age_.front());
  return true;
}

// Chunks of sizes that never come again must not pile up. This waits for no work.
void Pool::free_excess_or_restart(std::uint64_t bytes) {
  const std::uint64_t kept = std::max({most_used_, used_ + bytes, kAlwaysKeptBytes});
  const auto has_ended = [&](const Mark& mark) { return history_.has_ended(mark); };
  while (spare_ > kept && std::ranges::all_of(by_age_.front().marks, has_ended))
    free_or_restart(by_age_.front());
}

void Pool::free_or_restart(Chunk& chunk) {
  const std::unique_ptr<Chunk> owned(&chunk);
  chunk.in_order_of_age.unlink();
  chunk.in_order_of_size.unlink();
  spare_ -= chunk.size;
  freeing_ += chunk.size;
  const bool is_disturbed = lock_.let_go_for([&] {
    for (const Mark& mark : chunk.marks) outlast(mark.fence);
    backend_.deallocate_idle(chunk.storage);
  });
  freeing_ -= chunk.size;
  lock_.notify();
  Lock::restart_if(is_disturbed);
}

void Pool::trim_or_restart() {
  while (free_some_or_restart()) {
  }
  most_used_ = used_;
}

void Pool::set_budget_or_restart(std::uint64_t bytes) {
  while (spare_ + freeing_ > bytes - used_) free_some_or_restart();
  budget_ = bytes;
}

}  // namespace copyplan::detail::inline runtime
