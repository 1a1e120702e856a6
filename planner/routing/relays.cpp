#include "routing/relays.hpp"

namespace copyplan::detail {
namespace {

// No `price_with(id)` is lower in either part. It does not exist if none of them does.
Price least_price(std::span<const ReplicaId> ids, auto price_with) {
  Price least;
  for (const ReplicaId id : ids) {
    const Price price = price_with(id);
    if (!price.exists()) continue;
    least.per_byte = least.exists() ? std::min(least.per_byte, price.per_byte) : price.per_byte;
    least.latency = std::min(least.latency, price.latency);
  }
  return least;
}

}  // namespace

void Relays::find(const State& state, const Senders& senders, const Box& bounds) {
  network_.begin(state, senders);
  for (ReplicaId id = 0; id < state.slots.size(); ++id) {
    const Slot& slot = state.slots[id];
    if (slot.in_use && overlaps(slot.layout.window(), bounds)) network_.enter(id);
  }
  lists_.assign(network_.ports(), {});
  feeders_.clear();
}

std::span<const std::uint32_t> Relays::feeders(std::uint32_t port) {
  List& list = lists_[port];
  if (list.first == kNone) {
    list.first = next_number(feeders_);
    for (std::uint32_t other = 0; other < network_.ports(); ++other) {
      if (other == port || network_.port_price(other, port).exists()) feeders_.push_back(other);
    }
    list.size = next_number(feeders_) - list.first;
  }
  return std::span(feeders_).subspan(list.first, list.size);
}

bool Relays::may_undercut(std::span<const ReplicaId> sources, ReplicaId to) const {
  const Price last = least_price(ids(), [&](ReplicaId id) { return network_.price(id, to); });
  return std::ranges::any_of(sources, [&](ReplicaId source) {
    const Price direct = network_.price(source, to);
    if (direct == last) return false;
    const Price first =
        least_price(ids(), [&](ReplicaId id) { return network_.price(source, id); });
    return first.latency + last.latency < direct.latency ||
           first.per_byte + last.per_byte < direct.per_byte;
  });
}

}  // namespace copyplan::detail
