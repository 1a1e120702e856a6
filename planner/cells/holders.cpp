#include "cells/holders.hpp"

#include <algorithm>
#include <string_view>

namespace copyplan::detail {

std::size_t HolderSets::Hash::operator()(const Chunks& chunks) const {
  return std::hash<std::string_view>{}(
      {reinterpret_cast<const char*>(chunks.data()), chunks.size() * sizeof(Chunk)});
}

bool HolderSets::wide_contains(Holders set, ReplicaId id) {
  if (is_packed(set)) {
    for (set >>= 1; set != 0; set >>= kIdBits) {
      if (first_packed(set) == id) return true;
    }
    return false;
  }
  const Chunks& chunks = stored(set);
  const std::uint64_t base = id - id % 64;
  const auto found = std::ranges::lower_bound(chunks, base, {}, &Chunk::base);
  return found != chunks.end() && found->base == base && (found->bits & bit(id)) != 0;
}

const HolderSets::Chunks& HolderSets::chunks_of(Holders set, Chunks& room) {
  if (!is_packed(set)) return stored(set);
  room.clear();
  for (set >>= 1; set != 0; set >>= kIdBits) {
    const ReplicaId id = first_packed(set);
    const std::uint64_t base = id - id % 64;
    if (room.empty() || room.back().base != base) room.push_back({base, 0});
    room.back().bits |= bit(id);
  }
  return room;
}

// A set that is already stored costs no memory, not even for a moment.
Holders HolderSets::word_for(const Chunks& chunks) {
  int members = 0;
  for (auto chunk = chunks.begin(); chunk != chunks.end() && members <= kMostPacked; ++chunk) {
    members += std::popcount(chunk->bits);
  }
  if (members > kMostPacked) {
    auto found = stored_.find(chunks);
    if (found == stored_.end()) {
      found = stored_.insert(chunks).first;
      stored_chunks_ += chunks.size();
    }
    return std::bit_cast<Holders>(&*found);
  }
  Holders packed = members > 0 ? 1 : 0;
  int shift = 1;
  const auto pack = [&](ReplicaId id) {
    packed |= (id + Holders{1}) << shift;
    shift += kIdBits;
  };
  for (const Chunk& chunk : chunks) for_each_bit(chunk, pack);
  return packed;
}

Holders HolderSets::combined(Holders a, Holders b, Keep keep) {
  constexpr std::uint64_t kEnded = ~std::uint64_t{0};
  const Chunks& first = chunks_of(a, first_);
  const Chunks& second = chunks_of(b, second_);
  result_.clear();
  for (auto x = first.begin(), y = second.begin(); x != first.end() || y != second.end();) {
    const std::uint64_t x_base = x != first.end() ? x->base : kEnded;
    const std::uint64_t y_base = y != second.end() ? y->base : kEnded;
    const std::uint64_t base = std::min(x_base, y_base);
    const std::uint64_t x_bits = x_base == base ? x++->bits : 0;
    const std::uint64_t y_bits = y_base == base ? y++->bits : 0;
    const std::uint64_t bits = keep == Keep::either ? x_bits | y_bits
                               : keep == Keep::both ? x_bits & y_bits
                                                    : x_bits & ~y_bits;
    if (bits != 0) result_.push_back({base, bits});
  }
  return result_ == first ? a : word_for(result_);
}

Holders HolderSets::widened(Holders narrow) {
  result_.assign(narrow != 0 ? 1 : 0, {0, narrow});
  return word_for(result_);
}

Holders HolderSets::adopted(Holders set) {
  return !is_wide_ || is_packed(set) ? set : word_for(stored(set));
}

void HolderSets::keep_only(const std::unordered_set<Holders>& used) {
  std::erase_if(stored_, [&](const Chunks& chunks) {
    const bool is_unused = !used.contains(std::bit_cast<Holders>(&chunks));
    if (is_unused) stored_chunks_ -= chunks.size();
    return is_unused;
  });
}

}  // namespace copyplan::detail
