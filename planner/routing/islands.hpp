#pragma once

#include <boost/container/static_vector.hpp>

#include "routing/network.hpp"

namespace copyplan::detail {

/// Groups the ports of a step into islands: ports that fast links connect, with only slow links to
/// the rest. The GPUs of one node are an island. Only the prices of the links are consulted.
class Islands {
 public:
  void find(const Network& network);

  [[nodiscard]] std::size_t size() const { return count_; }
  [[nodiscard]] std::uint32_t of(std::uint32_t port) const { return islands_[port]; }

  /// In an island where not every pair has a fast link, such as a ring: a few of the ports that
  /// have one with this port. Empty in any other island.
  [[nodiscard]] std::span<const std::uint32_t> neighbours(std::uint32_t port) const {
    return {neighbours_[port].data(), neighbours_[port].size()};
  }

 private:
  static constexpr std::size_t kMaxNeighbours = 8;

  struct Nearest {
    Cost distance = kNever;
    std::uint32_t port = kNone;
  };

  [[nodiscard]] Cost distance(std::uint32_t a, std::uint32_t b) const;
  [[nodiscard]] Nearest nearest(std::uint32_t port) const;
  [[nodiscard]] bool are_near(std::uint32_t a, std::uint32_t b) const;
  std::uint32_t find_centre();
  bool annex_around(std::uint32_t port);
  void list_neighbours();

  const Network* network_ = nullptr;
  std::uint32_t count_ = 0;
  std::vector<std::uint32_t> islands_;
  std::vector<boost::container::static_vector<std::uint32_t, kMaxNeighbours>> neighbours_;
  Cost reach_ = 0;                    // The shortest distance in the island that is growing.
  std::vector<std::uint32_t> grown_;  // Its ports.
  std::vector<std::uint32_t> left_;   // The ports that have no island yet.
};

}  // namespace copyplan::detail
