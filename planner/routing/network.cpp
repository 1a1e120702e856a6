#include "routing/network.hpp"

namespace copyplan::detail {

void Network::begin(const State& state, const Senders& senders) {
  state_ = &state;
  senders_ = &senders;
  members_.clear(state.slots.size());
  ports_.clear();
  residents_.clear();
  // Clearing it would take as long as the largest step so far was.
  port_numbers_ = PortNumbers(port_numbers_.get_allocator());
}

void Network::add(ReplicaId id) {
  const Memory memory = state_->slots[id].site.memory;
  const std::uint64_t key = std::uint64_t{memory.number} << 1 | std::uint64_t{memory.is_gpu};
  const auto [found, is_new] = port_numbers_.try_emplace(key, next_number(residents_));
  if (is_new) residents_.push_back(id);
  ports_.push_back(found->second);
  members_.append(id);
}

}  // namespace copyplan::detail
