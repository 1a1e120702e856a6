#pragma once

#include <span>
#include <vector>

#include "solver/cost.hpp"
#include "solver/senders.hpp"
#include "state/roster.hpp"
#include "state/state.hpp"

namespace copyplan::detail {

/// Writes the price of copies from one replica to another, which may not exist. It is written in
/// place, because copying a price that has just been worked out stalls the processor.
inline void write_price(const State& state, ReplicaId from, ReplicaId to, Price& price) {
  static constexpr std::array kDefaults{Price(Topology::default_link(host(), host())),
                                        Price(Topology::default_link(host(), gpu(0))),
                                        Price(Topology::default_link(gpu(0), gpu(1))),
                                        Price(Topology::default_link(gpu(0), gpu(0))), Price()};
  const Topology::Site& a = state.slots[from].site;
  const Topology::Site& b = state.slots[to].site;
  if (state.topology->is_default()) {
    const std::size_t gpus = std::size_t{a.memory.is_gpu} + std::size_t{b.memory.is_gpu};
    const bool is_one_gpu = (gpus == 2) & (a.memory.number == b.memory.number);
    price = kDefaults[from == to ? kDefaults.size() - 1 : gpus + std::size_t{is_one_gpu}];
  } else {
    const std::optional<Link> link = from == to ? std::nullopt : state.topology->link(a, b);
    price = link ? Price(*link) : Price();
  }
}

inline Price price_of(const State& state, ReplicaId from, ReplicaId to) {
  Price price;
  write_price(state, from, to, price);
  return price;
}

/// What a move costs as one copy.
inline Cost cost_of(const State& state, const Move& move) {
  return price_of(state, move.from, move.to).of(move.box.size() * state.shape.element_bytes());
}

/// The replicas that could feed one destination, with their prices.
class Sources {
 public:
  Sources(HolderSets& holder_sets, const Roster& replicas) : sets(holder_sets), present(replicas) {}

  /// Prices the links from those present to `to`. Sets given to the other calls have no others.
  void load(const State& state, const Senders& senders, ReplicaId to) {
    grow_to(prices_, present.size());
    grow_to(linked_, present.size());
    std::size_t count = 0;
    bool all_linked = true;
    bool is_uniform = true;
    Price* price = prices_.data();
    const Price* previous = price;
    for (const ReplicaId id : present.ids()) {
      write_price(state, senders.allows(id) ? id : to, to, *price);
      if (price->exists()) {
        is_uniform &= count == 0 || *price == *previous;
        previous = price;
        linked_[count++] = id;
      } else {
        all_linked &= id == to;
      }
      ++price;
    }
    linked_count_ = count;
    all_linked_ = all_linked;
    is_uniform_ = is_uniform;
  }

  /// Adds to what each byte from a source costs, within the bound that `Cost` relies on.
  void surcharge(ReplicaId id, Cost per_byte) {
    is_uniform_ = false;
    prices_[present.place(id)].per_byte +=
        static_cast<std::uint64_t>(std::min(per_byte, Cost{1} << 58));
  }

  [[nodiscard]] const Price& price(ReplicaId id) const { return prices_[present.place(id)]; }
  [[nodiscard]] std::span<const ReplicaId> linked() const {
    return {linked_.data(), linked_count_};
  }
  [[nodiscard]] bool all_linked() const { return all_linked_; }

  /// True only if all linked sources have one price.
  [[nodiscard]] bool is_uniform() const { return is_uniform_; }

  /// No source has a lower latency, and none a lower cost per byte.
  [[nodiscard]] Price floor() const {
    Price least = price(linked_[0]);
    for (const ReplicaId id : linked()) {
      least.latency = std::min(least.latency, price(id).latency);
      least.per_byte = std::min(least.per_byte, price(id).per_byte);
    }
    return least;
  }

  struct Offer {
    Cost cost = kNever;
    ReplicaId source = 0;
  };
  /// The cheapest single copy from one of `holders`. It costs `kNever` if none is linked.
  [[nodiscard]] Offer cheapest(Holders holders, Index units) const {
    Offer best;
    sets.for_each(holders, [&](ReplicaId id) {
      const Cost cost = price(id).of(units * unit_bytes);
      if (cost < best.cost) best = {cost, id};
    });
    return best;
  }

  HolderSets& sets;
  const Roster& present;
  /// The bytes that the solver's unit stands for: an element or, in a line, the slab at one index.
  Index unit_bytes = 1;

 private:
  std::vector<Price> prices_;  // By place among those present.
  std::vector<ReplicaId> linked_;
  std::size_t linked_count_ = 0;
  bool all_linked_ = true;
  bool is_uniform_ = true;
};

}  // namespace copyplan::detail
