#pragma once

#include "routing/ports.hpp"

namespace copyplan::detail {

/// Finds which copies must wait for which, and an order in which they finish early.
class Sequencer {
 public:
  struct Wait {
    std::uint32_t copy;
    std::uint32_t after;
    auto operator<=>(const Wait&) const = default;
  };

  Sequencer(Ports& ports, std::pmr::memory_resource* memory) : ports_(ports), memory_(memory) {}

  /// The moves are safe to run one by one as they stand. The ports have been loaded.
  void arrange(const State& state, std::vector<Move>& moves);

  /// Sorted.
  [[nodiscard]] std::span<const Wait> waits() const { return waits_; }

  /// When the last of the arranged moves ends. `rounds` has each one's round, or is empty.
  Cost finish(const State& state, std::span<const Move> moves,
              std::span<const std::uint32_t> rounds) {
    return finish(state, moves, waits_, rounds);
  }

 private:
  void find_waits(const State& state, std::span<const Move> moves);
  void interleave(const State& state, std::span<const Move> moves);
  Cost finish(const State& state, std::span<const Move> moves, std::span<const Wait> waits,
              std::span<const std::uint32_t> rounds);

  Ports& ports_;
  std::pmr::memory_resource* memory_;
  std::vector<Wait> waits_;
  std::vector<std::uint64_t> touches_;
  std::vector<Cost> ends_;
  std::vector<std::tuple<Cost, std::size_t, std::uint32_t>> order_;
  std::vector<std::uint32_t> places_;
  std::vector<Move> other_moves_;
  std::vector<Wait> other_waits_;
};

}  // namespace copyplan::detail
