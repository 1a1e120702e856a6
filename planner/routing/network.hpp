#pragma once

#include <unordered_map>

#include "routing/buckets.hpp"
#include "solver/sources.hpp"

namespace copyplan::detail {

/// The part of the machine that one step uses. Its replicas, the *members*, and their memories, the
/// *ports*, are numbered from 0 as they are met, so that no work depends on all the others.
class Network {
 public:
  explicit Network(std::pmr::memory_resource* memory) : port_numbers_(memory) {}

  void begin(const State& state, const Senders& senders);

  /// Gives the replica and its memory their numbers, unless they have them.
  void enter(ReplicaId id) {
    if (!has(id)) add(id);
  }
  void enter(std::span<const Move> moves) {
    for (const Move& move : moves) {
      enter(move.from);
      enter(move.to);
    }
  }

  [[nodiscard]] bool has(ReplicaId id) const { return members_.contains(id); }
  [[nodiscard]] std::span<const ReplicaId> replicas() const { return members_.ids(); }
  [[nodiscard]] std::size_t members() const { return members_.size(); }
  [[nodiscard]] std::size_t ports() const { return residents_.size(); }
  [[nodiscard]] std::uint32_t member(ReplicaId id) const {
    return static_cast<std::uint32_t>(members_.place(id));
  }
  [[nodiscard]] std::uint32_t port(ReplicaId id) const { return ports_[members_.place(id)]; }
  [[nodiscard]] Memory memory(std::uint32_t port) const {
    return state_->slots[residents_[port]].site.memory;
  }

  [[nodiscard]] const State& state() const { return *state_; }
  [[nodiscard]] Index bytes(const Box& box) const {
    return box.size() * state_->shape.element_bytes();
  }
  [[nodiscard]] bool may_send(ReplicaId id) const { return senders_->allows(id); }
  /// It does not exist if there is no link, or if the step may not read `from`.
  [[nodiscard]] Price price(ReplicaId from, ReplicaId to) const {
    return may_send(from) ? price_of(*state_, from, to) : Price();
  }
  /// The price of the link between two different ports.
  [[nodiscard]] Price port_price(std::uint32_t from, std::uint32_t to) const {
    return price_of(*state_, residents_[from], residents_[to]);
  }

 private:
  using PortNumbers = std::pmr::unordered_map<std::uint64_t, std::uint32_t>;

  void add(ReplicaId id);

  const State* state_ = nullptr;
  const Senders* senders_ = nullptr;
  Roster members_;
  std::vector<std::uint32_t> ports_;  // For each member.
  std::vector<ReplicaId> residents_;  // One member of each port.
  PortNumbers port_numbers_;
};

/// A link is slow if it takes more than twice as long for a byte as another that could be used.
constexpr bool is_slower(Cost cost, Cost other) { return cost > 2 * other; }

}  // namespace copyplan::detail
