#include "copyplan/testing/reshard.hpp"

#include "common/fail.hpp"

namespace copyplan::testing {
namespace {

using detail::invalid;
using detail::text;

Index shards_in(std::span<const Index> mesh, const Shape& shape, std::string_view name) {
  if (mesh.size() != shape.rank()) {
    invalid("the mesh \"", name, "\" has ", mesh.size(), " axes, and the array ", shape.rank());
  }
  Index shards = 1;
  for (std::size_t axis = 0; axis < mesh.size(); ++axis) {
    const Index extent = shape.whole()[axis].end;
    if (mesh[axis] == 0 || mesh[axis] > extent) {
      invalid("the mesh \"", name, "\" cannot cut ", extent, " elements into ", mesh[axis],
              " shards");
    }
    shards *= mesh[axis];
  }
  return shards;
}

// Shards are numbered with the last axis running fastest. The first along an axis are the longer.
Box shard_of(std::span<const Index> mesh, const Shape& shape, Index number) {
  Box box = shape.whole();
  for (std::size_t axis = mesh.size(); axis-- > 0;) {
    const Index length = box[axis].end / mesh[axis];
    const Index longer = box[axis].end % mesh[axis];
    const auto boundary = [&](Index place) { return place * length + std::min(place, longer); };
    const Index place = number % mesh[axis];
    box[axis] = {boundary(place), boundary(place + 1)};
    number /= mesh[axis];
  }
  return box;
}

Memory gpu_at(Index number) { return gpu(static_cast<std::uint32_t>(number)); }

Topology cluster_of(Index gpus, Index gpus_per_node) {
  std::vector<MemoryGroup> groups;
  MemoryGroup all{{}, 5000, 25};
  for (Index number = 0; number < gpus; ++number) {
    if (number % gpus_per_node == 0) groups.push_back({{}, 2500, 200});
    groups.back().memories.push_back(gpu_at(number));
    all.memories.push_back(gpu_at(number));
  }
  if (groups.size() > 1) groups.push_back(std::move(all));
  return Topology::of_groups(std::move(groups));
}

}  // namespace

Scenario generate(const Resharding& resharding) {
  const Shape shape(resharding.shape, resharding.element_bytes);
  const Index per_node = resharding.gpus_per_node;
  if (resharding.copies == 0) invalid("there must be at least one copy of the second mesh");
  if (per_node == 0 || per_node > kMaxReplicas)
    invalid("a node has from 1 to ", kMaxReplicas, " GPUs");
  const Index owners = shards_in(resharding.from, shape, "from");
  const Index shards = shards_in(resharding.to, shape, "to");
  if (owners >= kMaxReplicas || resharding.copies > (kMaxReplicas - owners) / shards) {
    detail::fail(ErrorCode::too_large, "the meshes have more than ", kMaxReplicas, " shards");
  }
  const Index readers = shards * resharding.copies;
  const Index first_reader =
      resharding.in_place ? 0 : (owners + per_node - 1) / per_node * per_node;

  Scenario scenario{text(owners, " shards to ", resharding.copies, " x ", shards, " shards"), shape,
                    cluster_of(std::max(owners, first_reader + readers), per_node)};
  for (Index i = 0; i < owners; ++i) {
    const Box shard = shard_of(resharding.from, shape, i);
    scenario.replicas.push_back({text("from", i), gpu_at(i), shard, shard});
  }
  Step& step = scenario.steps.emplace_back(Step{{}, true});
  for (Index i = 0; i < readers; ++i) {
    const Box shard = shard_of(resharding.to, shape, i % shards);
    step.requests.push_back({static_cast<ReplicaId>(scenario.replicas.size()), shard});
    scenario.replicas.push_back({text("to", i), gpu_at(first_reader + i), shard});
  }
  return scenario;
}

}  // namespace copyplan::testing
