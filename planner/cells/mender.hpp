#pragma once

#include <algorithm>
#include <bit>
#include <memory_resource>
#include <vector>

#include "cells/box_list.hpp"
#include "cells/holders.hpp"

namespace copyplan::detail {

/// A box with constant holders, which a copy must or may cover.
struct Piece {
  Piece() = default;
  Piece(const Box& cell, Holders holders, bool is_needed)
      : box(cell), sources(holders), needed(is_needed) {}

  Box box;
  Holders sources = 0;
  bool needed = false;
};
using Pieces = std::pmr::vector<Piece>;

/// Whether the first corner of `a` comes before that of `b`, slowest axis first.
inline bool corner_precedes(const Box& a, const Box& b) {
  for (std::size_t axis = 0; a.has(axis); ++axis) {
    if (a[axis].begin != b[axis].begin) return a[axis].begin < b[axis].begin;
  }
  return false;
}

/// Puts together again the disjoint pieces that a map has cut. Two pieces are *alike* if they
/// differ only in their boxes.
class Mender {
 public:
  explicit Mender(std::pmr::memory_resource* memory)
      : faces_(memory), stack_(memory), swept_(memory) {}

  /// Empties a list, for `add` to fill.
  void start(Pieces& pieces) {
    pieces.clear();
    mend_at_ = kFewestMended;
  }
  /// Adds a cell of a map. A long list is mended as it grows, so that its length follows the pieces
  /// and not the cuts through them.
  void add(Pieces& pieces, const Box& cell, Holders sources, bool needed) {
    if (pieces.size() >= mend_at_) [[unlikely]] {
      keep_short(pieces);
    }
    pieces.emplace_back(cell, sources, needed);
  }

  /// Orders pieces by their first corners, and joins those that are alike and share a whole face.
  void mend(Pieces& pieces);
  /// The same, but the result depends only on what each element has and not on how it was cut,
  /// unless there are thousands of pieces, or many long ones lie across each other.
  void simplify(Pieces& pieces);

  /// Offers each piece to the earlier one that has the same face and ends where it begins along
  /// `axis`. `absorb(earlier, piece)` says whether to join them, and updates all but the box.
  template <class Absorb>
  void join(Pieces& pieces, std::size_t axis, Absorb absorb);

 private:
  static constexpr std::size_t kFewestMended = 4096;
  static constexpr std::uint32_t kFree = ~std::uint32_t{0};

  static std::uint64_t stir(std::uint64_t hash, Index value) {
    return std::rotl((hash + value) * 0x9e3779b97f4a7c15, 32);
  }
  static std::uint64_t hash_across(const Box& box, std::size_t but) {
    std::uint64_t hash = 0;
    for (std::size_t axis = 0; box.has(axis); ++axis) {
      if (axis != but) hash = stir(stir(hash, box[axis].begin), box[axis].end);
    }
    return hash;
  }

  void keep_short(Pieces& pieces);
  bool join_alike(Pieces& pieces);
  bool sweep(const Pieces& pieces, std::size_t first, std::size_t axis, Box& cell);
  void merge_slabs(std::size_t previous, std::size_t latest, std::size_t axis);

  std::pmr::vector<std::uint32_t> faces_;
  std::size_t mend_at_ = kFewestMended;
  std::pmr::vector<std::uint32_t> stack_;  // For each axis of a sweep, the pieces that it meets.
  Pieces swept_;
  std::size_t steps_left_ = 0;
  std::size_t most_swept_ = 0;
};

template <class Absorb>
void Mender::join(Pieces& pieces, std::size_t axis, Absorb absorb) {
  if (pieces.size() < 2) return;
  const std::size_t rank = pieces.front().box.rank();
  // An open hash table of upper faces. A face that has since moved on simply fails to match.
  faces_.assign(std::bit_ceil(2 * pieces.size() + 1), kFree);
  const std::size_t mask = faces_.size() - 1;
  std::uint32_t kept = 0;
  for (const Piece& piece : pieces) {
    const Range along = piece.box[axis];
    const std::uint64_t across = hash_across(piece.box, axis);
    const auto first_slot = [&](Index at) { return stir(stir(across, at), 0) & mask; };
    std::size_t slot = first_slot(along.begin);
    for (; faces_[slot] != kFree; slot = (slot + 1) & mask) {
      const Box& earlier = pieces[faces_[slot]].box;
      if (earlier[axis].end == along.begin && same_across(&earlier[0], &piece.box[0], rank, axis)) {
        break;
      }
    }
    std::uint32_t home = faces_[slot];
    if (home != kFree && absorb(pieces[home], piece)) {
      pieces[home].box[axis].end = along.end;
    } else {
      home = kept++;
      if (&pieces[home] != &piece) pieces[home] = piece;
    }
    slot = first_slot(along.end);
    while (faces_[slot] != kFree) slot = (slot + 1) & mask;
    faces_[slot] = home;
  }
  pieces.resize(kept);
}

}  // namespace copyplan::detail
