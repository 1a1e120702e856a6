#include "state/holders.hpp"

#include <algorithm>
#include <string_view>

namespace copyplan::detail {

std::size_t HolderSets::Hash::operator()(const Mask& mask) const {
  return std::hash<std::string_view>{}({reinterpret_cast<const char*>(mask.data()), sizeof(mask)});
}

HolderSets::Mask HolderSets::mask_of(Holders set) const {
  Mask mask{};
  std::ranges::copy(words(set), mask.begin());
  return mask;
}

Holders HolderSets::intern(const Mask& mask) {
  return mask == Mask{} ? 0 : std::bit_cast<Holders>(&*masks_.insert(mask).first);
}

Holders HolderSets::changed(Holders set, ReplicaId id, bool member) {
  if (contains(set, id) == member) return set;
  Mask mask = mask_of(set);
  mask[id / 64] ^= bit(id);
  return intern(mask);
}

Holders HolderSets::combined(Holders a, Holders b, bool unite) {
  const Mask first = mask_of(a);
  Mask mask = mask_of(b);
  for (std::size_t i = 0; i < mask.size(); ++i) {
    mask[i] = unite ? mask[i] | first[i] : mask[i] & first[i];
  }
  return mask == first ? a : intern(mask);
}

void HolderSets::keep_only(const std::unordered_set<Holders>& used) {
  std::erase_if(masks_,
                [&](const Mask& mask) { return !used.contains(std::bit_cast<Holders>(&mask)); });
}

}  // namespace copyplan::detail
