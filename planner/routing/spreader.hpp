#pragma once

#include "routing/chunks.hpp"
#include "routing/islands.hpp"
#include "routing/timetable.hpp"

namespace copyplan::detail {

/// Saves time where several replicas receive the same bytes. It cuts those into pieces, and lets
/// whoever has a piece pass it on while the next arrives.
///
/// For each piece, every reader gets an *anchor*: a feeder that is sure to have the piece in the
/// end. Only one reader of an island has its anchor outside, and the readers take turns at that.
/// The timetable may choose the anchor, or any of a few other feeders that are about as cheap.
class Spreader {
 public:
  Spreader(const Network& network, Timetable& timetable)
      : network_(network), timetable_(timetable) {}

  /// `plain` bridges nothing. Returns false if it shares nothing, or is too tangled to take apart.
  bool load(std::span<const Move> plain);

  /// The most elements in a shared chunk, and in a piece that is worth its latency.
  [[nodiscard]] Index largest_chunk() const { return largest_chunk_; }
  [[nodiscard]] Index best_piece() const { return best_piece_; }
  /// Pieces of this size make at least so many copies.
  [[nodiscard]] Cost copies_with(Index piece) const { return shared_elements_ / piece; }

  /// Writes moves, safe in their order, that fill the same replicas with pieces of about this many
  /// elements. Returns false if they would be too many, or could not finish before `deadline` with
  /// the busiest receiver idle for `expected_wait`.
  bool spread(Index piece_elements, Cost deadline, Cost expected_wait, std::vector<Move>& out);
  /// The most that one port had to send in the last call, whatever the timetable chose.
  [[nodiscard]] Cost longest_sending() const { return longest_sending_; }

 private:
  struct Piece {
    Box box;
    std::uint32_t chunk;
    std::uint32_t first_job;  // It has a job for each reader of its chunk.
  };
  // A holder of a chunk, or one of its readers by its place among them.
  struct Feeder {
    ReplicaId id;
    std::uint32_t reader = kNone;
  };
  struct Job {
    Cost cost;  // From its anchor.
    Feeder anchor;
    std::uint32_t piece;
    bool is_entry = false;      // It brings the piece into its island.
    bool is_reached = false;    // By the search along the links of a sparse island.
    bool is_delegated = false;  // It may not come from a first holder.
  };
  struct Offer {
    std::uint32_t job;
    ReplicaId from;
  };
  struct Load {
    Cost sent = 0;       // As a first holder.
    Cost must_send = 0;  // For jobs that have no other feeder.
    Cost received = 0;
    Cost entered = 0;
  };
  struct Party {  // The readers of a chunk on one island.
    std::uint32_t first;
    std::uint32_t size;
    std::uint32_t island;
  };

  [[nodiscard]] std::uint32_t island_of(ReplicaId id) const;
  void choose_best_piece();
  bool cut_pieces(Index piece_elements);
  void open(const Piece& piece);
  [[nodiscard]] Cost cost(Feeder from, std::uint32_t reader) const;
  [[nodiscard]] Feeder feeder(std::uint32_t reader) const { return {readers_[reader].id, reader}; }
  Job& job(std::uint32_t reader) { return jobs_[piece_->first_job + reader]; }
  void anchor_if_cheaper(std::uint32_t reader, Feeder from);
  template <class See>
  void for_each_neighbour(std::uint32_t reader, See see) const;
  void anchor_along_links(std::uint32_t entry);
  void anchor_party(const Party& party);
  void delegate_crossings();
  void offer(std::uint32_t reader, Feeder from);
  void make_offers(std::uint32_t party, std::uint32_t reader);

  const Network& network_;
  Timetable& timetable_;
  Islands islands_;
  Chunks chunks_{network_, islands_};
  Index largest_chunk_ = 0;
  Index best_piece_ = 0;
  Cost shared_elements_ = 0;  // Summed over the readers.
  std::size_t max_jobs_ = 0;

  std::vector<Piece> pieces_;
  std::vector<Job> jobs_;
  std::vector<Offer> offers_;
  std::vector<Load> loads_;
  Cost longest_receiving_ = 0;
  Cost longest_sending_ = 0;
  std::uint32_t delegations_ = 0;

  // The piece that is open.
  const Piece* piece_ = nullptr;
  Index bytes_ = 0;
  std::span<const Chunks::Reader> readers_;
  std::span<const ReplicaId> holders_;
  std::vector<Party> parties_;
  std::vector<std::uint32_t> entries_;    // For each party, the reader that gets the piece first.
  std::vector<std::uint32_t> reader_at_;  // For each port, a reader there. Stale where none is.
  std::vector<std::uint32_t> reached_;
  std::size_t first_offer_ = 0;  // Of the job that is being given offers.
};

}  // namespace copyplan::detail
