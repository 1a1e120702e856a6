#include "direct.hpp"

#include "common/fail.hpp"

namespace copyplan::mpi {
namespace {

// Kernels of processes that share a GPU take turns of over 100 microseconds each. In that time the
// copy engines, which need no turn, can stage this much.
constexpr std::uint64_t kFewBytes = 1 << 20;
constexpr std::uint64_t kFewCalls = 64;
// For a single run, mapping an allocation costs more than staging less than this.
constexpr std::uint64_t kWorthMapping = 1 << 20;

bool is_light(std::span<const Parcel> parcels) {
  std::uint64_t bytes = 0;
  std::uint64_t calls = 0;
  for (const Parcel& parcel : parcels) {
    const std::uint64_t crossings = parcel.from == parcel.to ? 2 : 1;
    for (const Transfer& transfer : parcel.transfers) {
      const std::uint64_t strided_calls = transfer.shape.pitched() ? 1 : transfer.shape.runs();
      bytes += crossings * transfer.bytes();
      calls += crossings * (transfer.is_list() ? transfer.blocks.size() : strided_calls);
    }
  }
  return bytes <= kFewBytes && calls <= kFewCalls;
}

// Calls `is_direct` for each of the parcel's transfers, in order.
void take_direct(Parcel& parcel, auto is_direct) {
  for (Transfer& transfer : std::exchange(parcel.transfers, {})) {
    std::vector<Transfer>& list = is_direct(transfer) ? parcel.direct : parcel.transfers;
    list.push_back(transfer);
  }
}

// Whatever keeps memory from being shared only means that it is staged.
template <class Ask>
std::invoke_result_t<Ask> or_nothing(Ask ask) {
  std::invoke_result_t<Ask> answer{};
  Failure().attempt([&] { answer = ask(); });
  return answer;
}

}  // namespace

std::optional<Memory> gpu_of(std::span<const Parcel> parcels) {
  for (const Parcel& parcel : parcels) {
    for (const Transfer& transfer : parcel.transfers) {
      if (transfer.from.memory.is_gpu) return transfer.from.memory;
      if (transfer.to.memory.is_gpu) return transfer.to.memory;
    }
  }
  return std::nullopt;
}

bool Direct::is_on_gpu(const Source& storage) const {
  return sharing_ != nullptr && storage.memory.is_gpu &&
         or_nothing([&] { return sharing_->allocation_id(storage); }) != 0;
}

bool Direct::should_avoid_kernels(const Communicator& communicator,
                                  std::span<const Parcel> parcels) const {
  struct Load {
    std::optional<Sharing::DeviceId> device;
    bool is_light = true;
  } own;
  if (const std::optional<Memory> memory = gpu_of(parcels); memory && sharing_ != nullptr) {
    own = {or_nothing([&] { return std::optional(sharing_->device_id(*memory)); }),
           is_light(parcels)};
  }
  std::map<Sharing::DeviceId, int> users;
  bool is_any_shared = false;
  for (const Load& load : communicator.gather_near(own)) {
    if (!load.is_light) return false;
    if (load.device) is_any_shared |= ++users[*load.device] > 1;
  }
  return is_any_shared;
}

Direct::MaybeOffer Direct::offer(const Source& storage) {
  const auto [entry, is_new] = offers_.try_emplace({storage.data, storage.bytes});
  if (is_new && is_on_gpu(storage)) {
    entry->second = or_nothing([&] {
      const MaybeOffer made = sharing_->offer(storage);
      if (made) lent_.emplace(sharing_->allocation_id(storage), storage);
      return made;
    });
  }
  return entry->second;
}

bool Direct::borrow(const MaybeOffer& offered, Transfer& transfer) {
  if (!offered || !is_on_gpu(transfer.to)) return false;
  const Memory reader = transfer.to.memory;
  const auto [entry, is_new] = borrowed_.try_emplace({offered->allocation, reader});
  if (is_new)
    entry->second = or_nothing([&] { return sharing_->open(offered->allocation, reader); });
  if (!entry->second) return false;
  const auto* const first = static_cast<const std::byte*>(entry->second.get()) + offered->offset;
  transfer.from = {reader, first, transfer.from.bytes};
  return true;
}

void Direct::arrange(Communicator& communicator, std::span<Parcel> parcels, bool runs_once) {
  const bool is_better_staged = should_avoid_kernels(communicator, parcels);
  avoids_kernels_ = is_better_staged && sharing_ != nullptr && gpu_of(parcels);
  const int me = communicator.rank();
  const auto is_candidate = [&](const Parcel& parcel) {
    return !is_better_staged && parcel.from != parcel.to && communicator.is_near(parcel.from) &&
           communicator.is_near(parcel.to);
  };

  // 1. Each sender offers the source of each transfer, if it can.
  Communicator::Letters offers;
  for (const Parcel& parcel : parcels) {
    if (!is_candidate(parcel) || parcel.from != me) continue;
    for (const Transfer& transfer : parcel.transfers) {
      const bool pays = !runs_once || transfer.bytes() >= kWorthMapping;
      write(offers[parcel.to], pays ? offer(transfer.from) : std::nullopt);
    }
  }
  std::map<int, std::vector<MaybeOffer>> offered;
  for (const auto& [peer, letter] : communicator.deliver(offers)) {
    offered[peer] = read<MaybeOffer>(letter);
  }

  // 2. Each receiver maps what it can, and answers with a byte for each offer.
  Communicator::Letters answers;
  bool has_borrowed = false;
  for (Parcel& parcel : parcels) {
    if (!is_candidate(parcel) || parcel.to != me) continue;
    std::vector<std::byte>& answer = answers[parcel.from];
    take_direct(parcel, [&](Transfer& transfer) {
      const bool is_borrowed = borrow(offered[parcel.from].at(answer.size()), transfer);
      write(answer, is_borrowed);
      has_borrowed |= is_borrowed;
      return is_borrowed;
    });
  }
  Communicator::Letters answered = communicator.deliver(answers);

  // 3. Senders follow the answers. Copies within a GPU's rank join the launch that reads the rest.
  std::map<int, std::size_t> next_answer;
  for (Parcel& parcel : parcels) {
    if (is_candidate(parcel) && parcel.from == me) {
      take_direct(parcel, [&](const Transfer&) {
        return answered[parcel.to].at(next_answer[parcel.to]++) != std::byte{0};
      });
    } else if (has_borrowed && parcel.from == parcel.to) {
      take_direct(parcel, [&](const Transfer& transfer) {
        return is_on_gpu(transfer.from) && is_on_gpu(transfer.to);
      });
    }
  }
}

void Direct::check_lent() const {
  for (const auto& [allocation, storage] : lent_) {
    if (sharing_->allocation_id(storage) != allocation) {
      detail::invalid("storage of the exchange in ", storage.memory, " has been freed");
    }
  }
}

}  // namespace copyplan::mpi
