#include "packer.hpp"

#include <algorithm>
#include <chrono>

#include "host/copy.hpp"
#include "kept_transfers.hpp"

namespace copyplan::mpi {
namespace {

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
    for (const Transfer& transfer : kept_.get()) {
      copy_on_this_thread(transfer, streams ? detail::Stores::streamed : detail::Stores::cached);
    }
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

std::unique_ptr<Prepared> Packer::record(std::span<const Transfer> transfers) {
  std::uint64_t packed = 0;
  for (const Transfer& transfer : transfers) {
    if (transfer.to.memory == kStaging) packed += transfer.bytes();
  }
  if (packed < LargePack::kLeastBytes) return Backend::record(transfers);
  return std::make_unique<LargePack>(transfers);
}

}  // namespace copyplan::mpi
