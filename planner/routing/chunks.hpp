#pragma once

#include "routing/islands.hpp"

namespace copyplan::detail {

/// Takes moves apart into chunks: boxes whose first holders and readers are the same throughout.
/// Here a reader is any replica that receives the chunk, also as a relay.
class Chunks {
 public:
  struct Chunk {
    Box box;
    std::uint32_t first_reader;
    std::uint32_t readers;
    std::uint32_t first_holder;
    std::uint32_t holders;
  };
  struct Reader {
    ReplicaId id;
    ReplicaId source;                     ///< Where its move takes the chunk from.
    std::uint32_t source_reader = kNone;  ///< Its place among the readers, unless it is a holder.
  };

  Chunks(const Network& network, const Islands& islands) : network_(network), islands_(islands) {}

  /// The moves bridge nothing. Returns false once the work passes `limit`, counted in readers.
  bool cut(std::span<const Move> moves, std::size_t limit);

  /// The largest first.
  [[nodiscard]] std::span<const Chunk> all() const { return chunks_; }
  /// By island, and within an island by port.
  [[nodiscard]] std::span<const Reader> readers(const Chunk& chunk) const {
    return std::span(readers_).subspan(chunk.first_reader, chunk.readers);
  }
  /// Those that the moves read.
  [[nodiscard]] std::span<const ReplicaId> holders(const Chunk& chunk) const {
    return std::span(holders_).subspan(chunk.first_holder, chunk.holders);
  }

 private:
  struct Layer {  // The moves that have one box: a part of `by_box_`.
    const Box* box;
    std::uint32_t first;
    std::uint32_t size;
  };
  struct Plane {
    std::size_t axis = 0;
    Index at = 0;
  };

  Plane choose_plane(const Box& cell, std::span<const Layer> layers);
  bool divide(const Box& cell, std::size_t first);
  void add_chunk(const Box& box);

  const Network& network_;
  const Islands& islands_;
  std::span<const Move> moves_;
  std::size_t limit_ = 0;
  std::vector<std::uint32_t> by_box_;
  std::vector<Layer> crossing_;  // While dividing: a stack, with those that meet the cell on top.
  std::vector<Layer> covering_;  // Those that cover all of the cell.
  std::vector<Index> faces_;
  std::vector<std::uint32_t> places_;  // Each member's place among the readers of one chunk.
  std::vector<Chunk> chunks_;
  std::vector<Reader> readers_;
  std::vector<ReplicaId> holders_;
};

}  // namespace copyplan::detail
