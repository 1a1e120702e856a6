#include "routing/islands.hpp"

#include <algorithm>

namespace copyplan::detail {

// What a byte costs in the slower direction.
Cost Islands::distance(std::uint32_t a, std::uint32_t b) const {
  const Price there = network_->port_price(a, b);
  const Price back = network_->port_price(b, a);
  return there.exists() && back.exists() ? Cost{std::max(there.per_byte, back.per_byte)} : kNever;
}

bool Islands::are_near(std::uint32_t a, std::uint32_t b) const {
  const Cost own = distance(a, b);
  return own != kNever && !is_slower(own, reach_);
}

Islands::Nearest Islands::nearest(std::uint32_t port) const {
  Nearest best;
  for (const std::uint32_t other : left_) {
    const Cost own = distance(port, other);
    if (own < best.distance) best = {own, other};
  }
  return best;
}

// Moves on while the nearest port has nearer ones, or a host would stake all the GPUs around it.
std::uint32_t Islands::find_centre() {
  std::uint32_t centre = left_.front();
  Nearest own = nearest(centre);
  while (own.port != kNone) {
    const Nearest next = nearest(own.port);
    if (next.distance == own.distance) break;
    centre = own.port;
    own = next;
  }
  reach_ = own.distance;
  return centre;
}

// Adds a port and those near it to the island. Returns whether any was new.
bool Islands::annex_around(std::uint32_t port) {
  return 0 < std::erase_if(left_, [&](std::uint32_t other) {
           if (other != port && !are_near(port, other)) return false;
           islands_[other] = count_;
           grown_.push_back(other);
           return true;
         });
}

// Each port looks from its own place on, so that all are named about equally often.
void Islands::list_neighbours() {
  for (std::size_t i = 0; i < grown_.size(); ++i) {
    auto& own = neighbours_[grown_[i]];
    for (std::size_t step = 1; step < grown_.size() && own.size() < kMaxNeighbours; ++step) {
      const std::uint32_t other = grown_[(i + step) % grown_.size()];
      if (are_near(grown_[i], other)) own.push_back(other);
    }
  }
}

void Islands::find(const Network& network) {
  network_ = &network;
  islands_.resize(network.ports());
  neighbours_.assign(network.ports(), {});
  left_.resize(network.ports());
  std::iota(left_.begin(), left_.end(), 0U);
  for (count_ = 0; !left_.empty(); ++count_) {
    grown_.clear();
    const std::uint32_t centre = find_centre();
    annex_around(centre);
    // Where one other port is near to the same ports as the centre, all are taken to be.
    const std::uint32_t other = grown_.back() != centre ? grown_.back() : grown_.front();
    const auto is_near = [&](std::uint32_t port) { return port == other || are_near(other, port); };
    if (std::ranges::all_of(grown_, is_near) && !annex_around(other)) continue;
    std::size_t asked = 0;
    while (asked < grown_.size()) annex_around(grown_[asked++]);  // The list grows meanwhile.
    list_neighbours();
  }
}

}  // namespace copyplan::detail
