// Topologies, and directories with their replicas.

#include "handles.hpp"

using namespace copyplan;
using namespace copyplan::capi;

namespace {

copyplan_status change(copyplan_directory* directory, ReplicaId replica, copyplan_ranges ranges,
                       void (Directory::*how)(ReplicaId, const Ranges&)) {
  return guarded([&] {
    const Ranges list = from_c(ranges, given(directory, "directory").rank, "ranges");
    (directory->*how)(replica, list);
  });
}

}  // namespace

copyplan_status copyplan_topology_create(const copyplan_link* links, size_t count,
                                         copyplan_topology** topology) {
  return produce(topology, "topology", [&] {
    std::vector<Link> list;
    for (const copyplan_link& link : given(links, count, "links")) {
      list.push_back({from_c(link.from), from_c(link.to), link.latency_ns, link.gb_per_s});
    }
    return new copyplan_topology{Topology(list)};
  });
}

void copyplan_topology_destroy(copyplan_topology* topology) { delete topology; }

copyplan_status copyplan_topology_link(const copyplan_topology* topology, copyplan_memory from,
                                       copyplan_memory to, copyplan_link* link) {
  return produce(link, "link", [&] {
    const std::optional<Link> found = or_default(topology).link(from_c(from), from_c(to));
    if (!found) {
      detail::fail(ErrorCode::no_route, "there is no link from ", from_c(from), " to ", from_c(to));
    }
    return copyplan_link{from, to, found->latency_ns, found->gb_per_s};
  });
}

copyplan_status copyplan_directory_create(const uint64_t* extents, size_t rank,
                                          uint64_t element_bytes, const copyplan_topology* topology,
                                          copyplan_directory** directory) {
  return produce(directory, "directory", [&] {
    const Shape shape(given(extents, rank, "extents"), element_bytes);
    return new copyplan_directory(shape, or_default(topology));
  });
}

copyplan_status copyplan_directory_copy(const copyplan_directory* directory,
                                        copyplan_directory** copy) {
  return produce(copy, "copy",
                 [&] { return new copyplan_directory(given(directory, "directory")); });
}

void copyplan_directory_destroy(copyplan_directory* directory) { delete directory; }

copyplan_status copyplan_add_replica(copyplan_directory* directory, const copyplan_replica* replica,
                                     uint32_t* id) {
  return produce(id, "id", [&] {
    const std::size_t rank = given(directory, "directory").rank;
    return directory->add_replica(from_c(given(replica, "replica"), rank));
  });
}

copyplan_status copyplan_drop_replica(copyplan_directory* directory, uint32_t replica) {
  return guarded([&] { given(directory, "directory").drop(replica); });
}

copyplan_status copyplan_resize_replica(copyplan_directory* directory, uint32_t replica,
                                        const copyplan_range* window, copyplan_pitch pitch) {
  return guarded([&] {
    const Box box = from_c(window, given(directory, "directory").rank);
    directory->resize(replica, box, from_c(pitch));
  });
}

copyplan_status copyplan_set_layout(copyplan_directory* directory, uint32_t replica,
                                    const copyplan_range* window, const uint64_t* strides) {
  return guarded([&] {
    const std::size_t rank = given(directory, "directory").rank;
    const Replica placed{.window = from_c(window, rank), .strides = strides_of(strides, rank)};
    directory->set_layout(replica, layout_of(directory->shape(), placed));
  });
}

copyplan_status copyplan_replica_bytes(const copyplan_directory* directory, uint32_t replica,
                                       uint64_t* bytes) {
  return produce(bytes, "bytes",
                 [&] { return given(directory, "directory").layout(replica).bytes(); });
}

copyplan_status copyplan_overwrite(copyplan_directory* directory, uint32_t replica,
                                   copyplan_ranges ranges) {
  return change(directory, replica, ranges, &Directory::overwrite);
}

copyplan_status copyplan_discard(copyplan_directory* directory, uint32_t replica,
                                 copyplan_ranges ranges) {
  return change(directory, replica, ranges, &Directory::discard);
}

copyplan_status copyplan_mark_valid(copyplan_directory* directory, uint32_t replica,
                                    copyplan_ranges ranges) {
  return change(directory, replica, ranges, &Directory::mark_valid);
}

copyplan_status copyplan_holds(const copyplan_directory* directory, uint32_t replica,
                               copyplan_ranges ranges, bool* holds) {
  return produce(holds, "holds", [&] {
    const Ranges list = from_c(ranges, given(directory, "directory").rank, "ranges");
    return directory->holds(replica, list);
  });
}

copyplan_status copyplan_valid_boxes(const copyplan_directory* directory, uint32_t replica,
                                     copyplan_box* boxes, size_t capacity, size_t* count) {
  return produce(count, "count", [&] {
    const std::span room = given(boxes, capacity, "boxes");
    const Region valid = given(directory, "directory").valid_region(replica);
    for (std::size_t i = 0; i < std::min(room.size(), valid.size()); ++i) {
      room[i] = to_c(valid.boxes()[i]);
    }
    return valid.size();
  });
}
