#include "copyplan/planner.hpp"
#include "support/checks.hpp"

namespace copyplan {
namespace {

// Each node has a host and eight GPUs.
std::vector<MemoryGroup> cluster(std::uint32_t nodes) {
  std::vector<MemoryGroup> groups{{{}, 5000, 10}};
  for (std::uint32_t node = 0; node < nodes; ++node) {
    std::vector<Memory> members;
    for (std::uint32_t i = 0; i < 8; ++i) members.push_back(gpu(8 * node + i));
    groups.push_back({members, 1000, 300});
    members.push_back(host(node));
    groups.push_back({members, 2000, 50});
    groups.front().memories.insert(groups.front().memories.end(), members.begin(), members.end());
  }
  return groups;
}

TEST_CASE("two memories are linked as their smallest common group says") {
  std::vector<MemoryGroup> groups = cluster(1024);
  groups.push_back({{host(5000), host(5001)}, 1, 2});
  const Topology topology =
      Topology::of_groups(groups, {{gpu(1), gpu(0), 1, 7}, {host(), gpu(0), 1, 8}});
  const auto speed = [&](Memory from, Memory to) {
    return topology.link(from, to).value_or(Link{}).gb_per_s;
  };
  CHECK(speed(gpu(8190), gpu(8191)) == 300);
  CHECK(speed(host(1), gpu(8)) == 50);
  CHECK(speed(gpu(8), host(0)) == 10);
  CHECK(speed(gpu(7), gpu(8)) == 10);
  CHECK(speed(gpu(9), gpu(9)) == 1500);
  CHECK(speed(gpu(1), gpu(0)) == 7);
  CHECK(speed(gpu(0), gpu(1)) == 300);
  CHECK(speed(host(), gpu(0)) == 8);
  CHECK(speed(host(5001), host(5000)) == 2);
  for (const Memory outside : {host(), host(5000), gpu(8192)}) CHECK(speed(gpu(0), outside) == 0);
  CHECK(speed(host(), host()) == 0);
}

TEST_CASE("a read takes the holder in its own node") {
  Directory directory(Shape({1000}, 4), Topology::of_groups(cluster(2)));
  directory.add_replica({.memory = gpu(0), .valid = directory.shape().whole()});
  const ReplicaId near =
      directory.add_replica({.memory = gpu(9), .valid = directory.shape().whole()});
  const Schedule schedule =
      directory.plan({directory.add_replica({.memory = gpu(8)}), Range{0, 1000}});
  REQUIRE(schedule.size() == 1);
  CHECK(schedule[0].from == near);
}

TEST_CASE("groups that cross, repeat a member, nest too deep or have no bandwidth are refused") {
  const MemoryGroup pair{{gpu(0), gpu(1)}, 1, 1};
  CHECK_REFUSED(invalid_argument, "partly", Topology::of_groups({pair, {{gpu(1), gpu(2)}, 1, 1}}));
  CHECK_REFUSED(invalid_argument, "gpu1 twice", Topology::of_groups({{{gpu(1), gpu(1)}, 1, 1}}));
  CHECK_REFUSED(too_large, "8 deep", Topology::of_groups(std::vector(9, pair)));
  CHECK_REFUSED(invalid_argument, "group 1 has a bandwidth", Topology::of_groups({pair, {}}));
}

}  // namespace
}  // namespace copyplan
