#include "ballot.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <random>

#include "common/fail.hpp"

namespace copyplan::mpi {
namespace {

std::shared_ptr<void> map_segment(const std::string& name, std::size_t bytes, bool creates) {
  const int file = shm_open(name.c_str(), creates ? O_RDWR | O_CREAT | O_EXCL : O_RDWR, 0600);
  if (file < 0) return nullptr;
  const bool has_room = !creates || posix_fallocate(file, 0, static_cast<off_t>(bytes)) == 0;
  void* const data =
      has_room ? mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0) : MAP_FAILED;
  close(file);
  if (data == MAP_FAILED) return nullptr;
  return {data, [bytes](void* mapped) { munmap(mapped, bytes); }};
}

// Zeros that all ranks share, or null on all. Freeing one of MPI's own shared windows waits for all
// ranks, which a rank that is unwinding must not do.
std::shared_ptr<void> share_zeros(const Communicator& communicator, std::size_t bytes) {
  const bool creates = communicator.rank() == 0;
  const std::int64_t number = communicator.least(creates ? std::random_device()() : INT64_MAX);
  const std::string name = detail::text("/copyplan-", number);
  std::shared_ptr<void> zeros = creates ? map_segment(name, bytes, true) : nullptr;
  if (communicator.least(!creates || zeros ? 1 : 0) == 0) return nullptr;
  if (!creates) zeros = map_segment(name, bytes, false);
  const bool is_shared = communicator.least(zeros ? 1 : 0) == 1;
  if (creates) shm_unlink(name.c_str());
  return is_shared ? zeros : nullptr;
}

}  // namespace

// Apart from its neighbours by two cache lines, which processors fetch in pairs.
struct alignas(128) Ballot::Slot {
  std::atomic<std::uint64_t> round;
  Words words;
};

Ballot::Ballot(const Communicator& communicator, bool may_share_memory)
    : communicator_(communicator) {
  const std::span<const int> nodes = communicator.nodes();
  if (may_share_memory && std::ranges::max(nodes) == 0) {
    slots_ = share_zeros(communicator, 2 * nodes.size() * sizeof(Slot));
  }
}

// A rank can be one round ahead of another, but not two, so two slots each are enough.
Ballot::Slot& Ballot::slot_of(int rank) const {
  return static_cast<Slot*>(slots_.get())[2 * static_cast<std::size_t>(rank) + round_ % 2];
}

void Ballot::cast(const Vote& vote) {
  const auto subject = static_cast<std::int64_t>(vote.subject);
  least_ = {subject, ~subject, vote.has_failed ? communicator_.rank() : INT64_MAX,
            vote.may_fail ? 0 : 1, vote.has_gpu ? 0 : 1};
  if (!slots_) {
    return check(MPI_Iallreduce(MPI_IN_PLACE, least_.data(), static_cast<int>(least_.size()),
                                MPI_INT64_T, MPI_MIN, communicator_.handle(), &reduction_),
                 "compare the ranks' calls");
  }
  ++round_;
  counted_ = 0;
  Slot& own = slot_of(communicator_.rank());
  own.words = least_;
  own.round.store(round_, std::memory_order_release);
}

bool Ballot::count_slots(std::span<const int> alike) {
  for (; counted_ < communicator_.ranks(); ++counted_) {
    if (counted_ == communicator_.rank() || std::ranges::binary_search(alike, counted_)) continue;
    const Slot& slot = slot_of(counted_);
    if (slot.round.load(std::memory_order_acquire) != round_) return false;
    for (std::size_t i = 0; i < least_.size(); ++i) least_[i] = std::min(least_[i], slot.words[i]);
  }
  return true;
}

bool Ballot::is_counted(std::span<const int> alike) {
  constexpr unsigned kMissesPerProgress = 16;
  if (slots_) {
    if (count_slots(alike)) return true;
    if (++misses_ % kMissesPerProgress == 0) communicator_.progress();
    return false;
  }
  int is_done = 0;
  check(MPI_Test(&reduction_, &is_done, MPI_STATUS_IGNORE), "compare the ranks' calls");
  return is_done != 0;
}

Verdict Ballot::verdict() const {
  const auto [least_subject, inverted_greatest, culprit, none_may_fail, none_has_gpu] = least_;
  return {least_subject == ~inverted_greatest,
          culprit == INT64_MAX ? std::nullopt : std::optional(static_cast<int>(culprit)),
          none_may_fail == 0, none_has_gpu == 0};
}

Verdict Ballot::take(const Vote& vote) {
  cast(vote);
  while (!is_counted()) {
  }
  return verdict();
}

}  // namespace copyplan::mpi
