#pragma once

#include "routing/box_index.hpp"
#include "routing/network.hpp"

namespace copyplan::detail {

/// Saves copies, and so latency, by letting a reader pass on what it has received together with
/// what it held.
///
/// The senders are placed on a binary tree by where their data lie: first along the fastest axis,
/// then along the slower ones. A copy's *level* is the height at which its two ends meet in that
/// tree. Copies are made level by level, so those that a reader gets at one level can come as one
/// from a replica that has gathered them at the levels below. A halo thus travels axis by axis with
/// its corners, an all-gather doubles at each level, and one box spreads as a binomial tree.
class Merger {
 public:
  explicit Merger(const Network& network) : network_(network) {}

  /// `direct` copies only missing elements, from their first holders. Writes moves with the same
  /// effect, which are safe in their order. Returns whether any of them passes something on.
  bool merge(std::span<const Move> direct, std::vector<Move>& out);

  /// Whether it had to join copies pair by pair, which shows that the levels did not suit the data.
  [[nodiscard]] bool is_ragged() const { return is_ragged_; }

 private:
  // What one reader gets at one level: a part of `arrivals_`.
  struct Batch {
    std::uint32_t level;
    std::uint32_t first;
    std::uint32_t size;
    // Where its first and its last element lie in the array. Batches of one box agree in these.
    std::pair<Index, Index> ends;
  };
  struct Arrival {
    std::uint32_t level;
    std::uint32_t move;
    auto operator<=>(const Arrival&) const = default;
  };
  struct Member {
    bool sends = false;
    std::uint32_t first_arrival = 0;
    std::uint32_t arrived = 0;  // How many of its arrivals have been planned.
    std::uint32_t queued_in = kNone;
    Index given = 0;  // Its share of the current batch.
  };
  struct Carrier {  // A replica that has all of the current box.
    ReplicaId id;
    Cost ready;
  };
  struct Clock {
    Cost sent = 0;
    Cost received = 0;
  };

  void place_senders();
  [[nodiscard]] std::uint32_t level_of(const Move& move) const;
  [[nodiscard]] std::pair<Index, Index> ends_of(const Box& box) const;
  void form_batches();
  [[nodiscard]] std::span<const Arrival> arrivals_of(const Batch& batch) const;
  bool will_have(ReplicaId id, const Box& box, Index held);
  bool open(const Batch& batch);
  void queue_carriers(const Batch& batch, bool wants_one);
  [[nodiscard]] Cost end_of(const Carrier& from, ReplicaId to, const Box& box) const;
  bool take_whole(const Batch& batch);
  bool absorb(Move& a, const Move& b);
  void join_parts(std::size_t axis);
  void take_in_parts(const Batch& batch);
  void take(const Batch& batch, bool is_alone);
  void add(const Move& move, Cost end);
  void add_as_it_is(const Move& move);

  const Network& network_;
  std::span<const Move> direct_;
  std::vector<Move>* out_ = nullptr;
  std::size_t rank_ = 1;
  bool passes_on_ = false;
  bool is_ragged_ = false;

  std::vector<Member> members_;
  std::vector<Index> places_;  // For each member and axis: a coordinate, and then its rank.
  std::vector<Index> coordinates_;
  Buckets by_reader_;
  std::vector<Arrival> arrivals_;  // By reader and level.
  BoxIndex arrival_index_;
  bool is_indexed_ = false;
  std::vector<Batch> batches_;
  Buckets turns_;  // The batches by level.
  Box bounds_;     // Of the batch that is open. A run is the batches in a row that have the same.
  std::uint32_t run_ = 0;
  std::vector<Carrier> carriers_;  // A queue, from `first_carrier_` on.
  std::size_t first_carrier_ = 0;
  std::vector<Clock> clocks_;
  std::vector<Move> parts_;
};

}  // namespace copyplan::detail
