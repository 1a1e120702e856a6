#include "host_backend.hpp"

#include <chrono>
#include <cstring>
#include <new>

#include "common/fail.hpp"
#include "kept_transfers.hpp"
#include "line_copy.hpp"

namespace copyplan::mpi {
namespace {

constexpr std::align_val_t kAlignment{256};

// Copies rows of `Half` to twice `Half` bytes by two moves that may overlap, where a call of memcpy
// would cost more than the bytes. With its own copy of the transfer, the compiler need not reload
// that after each store.
template <std::size_t Half>
void copy_narrow(const Transfer transfer) {  // NOLINT(performance-unnecessary-value-param)
  transfer.for_each_block([&](const Block& row) {
    const std::uint64_t rest = row.bytes - Half;
    std::memcpy(transfer.target(row.to), transfer.source(row.from), Half);
    std::memcpy(transfer.target(row.to + rest), transfer.source(row.from + rest), Half);
  });
}

// Streaming pays only for whole lines.
void copy_wide(const Transfer& transfer, bool streams) {
  transfer.for_each_block([&](const Block& block) {
    const std::byte* const from = transfer.source(block.from);
    if (streams && block.bytes > 0 && (block.to | block.bytes) % cuda::kLine == 0) {
      cuda::stream_lines(transfer.target(block.to), from, block.bytes, from);
    } else {
      std::memcpy(transfer.target(block.to), from, block.bytes);
    }
  });
  if (streams) cuda::finish_streaming();
}

void copy_all(std::span<const Transfer> transfers, bool streams) {
  for (const Transfer& transfer : transfers) {
    const Index width = transfer.shape.width();  // Zero for a list.
    if (width < 4 || width > 32) {
      copy_wide(transfer, streams);
    } else if (width <= 8) {
      copy_narrow<4>(transfer);
    } else if (width <= 16) {
      copy_narrow<8>(transfer);
    } else {
      copy_narrow<16>(transfer);
    }
  }
}

// The staging memory's lines are in the cache of the rank that read the last message. If that is
// far away, taking them back costs several times the copy, and streaming past the caches avoids it.
// If it is shared, streaming is several times slower. Only timing both ways tells which it is.
class LargePack final : public Prepared {
 public:
  static constexpr std::uint64_t kLeastBytes = 128 << 10;

  explicit LargePack(std::span<const Transfer> transfers) : kept_(transfers) {}

  void submit(Stream /*stream*/) override {
    constexpr std::uint64_t kRunsPerTrial = 64;
    // Streaming must win clearly, as it also makes the reader go to memory.
    const bool streaming_wins = streamed_ * 3 < plain_ * 2;
    const bool tries_the_loser = runs_++ % kRunsPerTrial == 2;
    const bool streams = streaming_wins != tries_the_loser;
    const Clock::time_point start = Clock::now();
    copy_all(kept_.get(), streams);
    const Clock::duration took = Clock::now() - start;
    // One interrupted run must not make the loser look good until its next trial.
    Clock::duration& estimate = streams ? streamed_ : plain_;
    estimate = tries_the_loser || runs_ == 1 ? took : std::min(took, estimate + estimate / 8);
  }

 private:
  using Clock = std::chrono::steady_clock;

  detail::KeptTransfers kept_;
  std::uint64_t runs_ = 0;
  Clock::duration plain_{};
  Clock::duration streamed_ = std::chrono::hours(1);  // Until its first trial.
};

}  // namespace

Storage HostBackend::allocate(Memory memory, std::uint64_t bytes) {
  void* const data = ::operator new(bytes, kAlignment, std::nothrow);
  if (data == nullptr) {
    detail::fail(ErrorCode::out_of_memory, "the host has no room for ", bytes, " bytes");
  }
  return {memory, data, bytes};
}

void HostBackend::deallocate(const Storage& storage) noexcept {
  ::operator delete(storage.data, kAlignment);
}

void HostBackend::enqueue(std::span<const Transfer> transfers, Stream /*stream*/) {
  copy_all(transfers, false);
}

std::unique_ptr<Prepared> HostBackend::record(std::span<const Transfer> transfers) {
  std::uint64_t packed = 0;
  for (const Transfer& transfer : transfers) {
    if (transfer.to.memory == kStaging) packed += transfer.bytes();
  }
  if (packed < LargePack::kLeastBytes) return Backend::record(transfers);
  return std::make_unique<LargePack>(transfers);
}

void HostBackend::check_storage(const Source& storage) {
  if (storage.memory.is_gpu) {
    detail::fail(ErrorCode::unsupported, "storage in ", storage.memory, " needs a local backend");
  }
}

}  // namespace copyplan::mpi
