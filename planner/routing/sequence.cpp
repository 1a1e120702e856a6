#include "routing/sequence.hpp"

#include <unordered_map>

namespace copyplan::detail {

// Of a copy that writes an element of a replica and one that reads it, the later waits.
void Sequencer::find_waits(const State& state, std::span<const Move> moves) {
  // Sorted, these list for each replica the copies that write it and then those that read it.
  constexpr std::uint64_t kReads = std::uint64_t{1} << 32;
  touches_.clear();
  for (std::uint32_t i = 0; i < moves.size(); ++i) {
    touches_.push_back(2 * kReads * moves[i].to + i);
    touches_.push_back(2 * kReads * moves[i].from + kReads + i);
  }
  std::ranges::sort(touches_);
  waits_.clear();
  for (auto writes = touches_.begin(); writes != touches_.end();) {
    const std::uint64_t replica = *writes / (2 * kReads) * (2 * kReads);
    const auto reads = std::lower_bound(writes, touches_.end(), replica + kReads);
    const auto stop = std::lower_bound(reads, touches_.end(), replica + 2 * kReads);
    if (writes != reads && reads != stop) {
      CellMap writers(state.shape.whole(), memory_);
      for (const std::uint64_t touch : std::span(writes, reads)) {
        writers.update(moves[touch % kReads].box, Edit::assign(touch % kReads + 1));
      }
      for (const std::uint64_t touch : std::span(reads, stop)) {
        const auto reader = static_cast<std::uint32_t>(touch);
        writers.visit(moves[reader].box, [&](const Box& /*cell*/, CellMap::Value found) {
          const auto writer = static_cast<std::uint32_t>(found - 1);
          if (found != 0) waits_.push_back({std::max(reader, writer), std::min(reader, writer)});
        });
      }
    }
    writes = stop;
  }
  std::ranges::sort(waits_);
  waits_.erase(std::ranges::unique(waits_).begin(), waits_.end());
}

Cost Sequencer::finish(const State& state, std::span<const Move> moves, std::span<const Wait> waits,
                       std::span<const std::uint32_t> rounds) {
  ports_.reset();
  ends_.clear();
  Cost last = 0;
  Cost round_start = 0;
  auto wait = waits.begin();
  for (std::size_t i = 0; i < moves.size(); ++i) {
    if (i > 0 && !rounds.empty() && rounds[i] != rounds[i - 1]) round_start = last;
    Cost& sent = ports_.of(moves[i].from).sent;
    Cost& received = ports_.of(moves[i].to).received;
    Cost start = std::max({round_start, sent, received});
    for (; wait != waits.end() && wait->copy == i; ++wait)
      start = std::max(start, ends_[wait->after]);
    ends_.push_back(sent = received = start + cost_of(state, moves[i]));
    last = std::max(last, ends_.back());
  }
  return last;
}

// Orders copies by when they would start if each pair of memories had a line of its own. Ties go by
// the distance around the ring of memories, which pairs every sender with another receiver.
void Sequencer::interleave(const State& state, std::span<const Move> moves) {
  std::pmr::unordered_map<std::size_t, Cost> lines(memory_);
  ends_.clear();
  order_.clear();
  auto wait = waits_.begin();
  for (std::uint32_t i = 0; i < moves.size(); ++i) {
    const std::size_t from = ports_.number(moves[i].from);
    const std::size_t to = ports_.number(moves[i].to);
    Cost& start = lines[from * ports_.size() + to];
    for (; wait != waits_.end() && wait->copy == i; ++wait)
      start = std::max(start, ends_[wait->after]);
    order_.emplace_back(start, (to + ports_.size() - from) % ports_.size(), i);
    ends_.push_back(start += cost_of(state, moves[i]));
  }
  std::ranges::sort(order_);
  other_moves_.clear();
  places_.resize(moves.size());
  for (const auto& [start, turn, index] : order_) {
    places_[index] = static_cast<std::uint32_t>(other_moves_.size());
    other_moves_.push_back(moves[index]);
  }
  other_waits_.clear();
  for (const Wait& old : waits_) other_waits_.push_back({places_[old.copy], places_[old.after]});
  std::ranges::sort(other_waits_);
}

void Sequencer::arrange(const State& state, std::vector<Move>& moves) {
  find_waits(state, moves);
  // The stages' own order suits trees and pipelines; an exchange among many does better mixed.
  interleave(state, moves);
  if (finish(state, other_moves_, other_waits_, {}) < finish(state, moves, waits_, {})) {
    moves = other_moves_;
    waits_ = other_waits_;
  }
}

}  // namespace copyplan::detail
