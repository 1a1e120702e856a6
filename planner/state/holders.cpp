#include "state/holders.hpp"

#include <string_view>

namespace copyplan::detail {

std::size_t HolderSets::Hash::operator()(const Mask& mask) const {
  return std::hash<std::string_view>{}({reinterpret_cast<const char*>(mask.data()), sizeof(mask)});
}

HolderSets::Mask HolderSets::mask_of(Holders set) const {
  if (!is_list(set)) return shared(set);
  Mask mask{};
  for_each(set, [&](ReplicaId id) { mask[id / 64] |= bit(id); });
  return mask;
}

// A mask that is known costs no memory, not even for a moment.
Holders HolderSets::intern(const Mask& mask) {
  const auto found = masks_.find(mask);
  return std::bit_cast<Holders>(&*(found != masks_.end() ? found : masks_.insert(mask).first));
}

Holders HolderSets::widened(const Mask& mask) {
  Holders list = 0;
  int length = 0;
  for (ReplicaId i = 0; i < mask.size(); ++i) {
    for (std::uint64_t word = mask[i]; word != 0; word &= word - 1) {
      if (length == kListLength) return intern(mask);
      list |= (Holders{64} * i + static_cast<Holders>(std::countr_zero(word)) + 1)
              << (kIdBits * length++);
    }
  }
  return list << 1 | Holders{length > 0};
}

Holders HolderSets::combined(Holders a, Holders b, Keep keep) {
  if (is_list(a) && is_list(b)) {
    Holders list = 0;
    int length = 0;
    Holders x = a >> 1;
    Holders y = b >> 1;
    while ((x | y) != 0 && length < kListLength) {
      // A list that has ended wraps around to the largest value.
      const Holders next_x = (x & kIdMask) - 1;
      const Holders next_y = (y & kIdMask) - 1;
      if (keep == Keep::either || (keep == Keep::both ? next_x == next_y : next_x < next_y)) {
        list |= (std::min(next_x, next_y) + 1) << (kIdBits * length++);
      }
      if (next_x <= next_y) x >>= kIdBits;
      if (next_y <= next_x) y >>= kIdBits;
    }
    if (keep != Keep::either || (x | y) == 0) return list << 1 | Holders{length > 0};
  }
  const Mask first = mask_of(a);
  Mask mask = mask_of(b);
  for (std::size_t i = 0; i < mask.size(); ++i) {
    mask[i] = keep == Keep::either ? first[i] | mask[i]
                                   : first[i] & (keep == Keep::both ? mask[i] : ~mask[i]);
  }
  return mask == first ? a : widened(mask);
}

void HolderSets::keep_only(const std::unordered_set<Holders>& used) {
  std::erase_if(masks_,
                [&](const Mask& mask) { return !used.contains(std::bit_cast<Holders>(&mask)); });
}

}  // namespace copyplan::detail
