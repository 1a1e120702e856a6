#include "shards.hpp"

#include "common/fail.hpp"

namespace copyplan::python {
namespace {

// The smallest array that has all shards.
Shape shape_around(const ShardedTensor& whole) {
  const Shard& first = whole.targets.front();
  std::vector<Index> extents(first.window().rank());
  for (const std::vector<Shard>* shards : {&whole.sources, &whole.targets}) {
    for (const Shard& shard : *shards) {
      if (shard.extents.size() != first.extents.size()) {
        detail::invalid("shards of the shapes ", shape_text(first.extents), " and ",
                        shape_text(shard.extents), " cannot be parts of one tensor");
      }
      if (!shard.type.empty() && !first.type.empty() && shard.type != first.type) {
        detail::invalid("its shards have dtypes ", first.type, " and ", shard.type);
      }
      if (shard.element_bytes != first.element_bytes) {
        detail::invalid("its shards have elements of ", first.element_bytes, " and ",
                        shard.element_bytes, " bytes");
      }
      const Box window = shard.window();
      for (std::size_t axis = 0; axis < extents.size(); ++axis) {
        extents[axis] = std::max(extents[axis], window[axis].end);
      }
    }
  }
  return {extents, first.element_bytes};
}

Strides strides_of(const Shard& shard) {
  std::vector<Index> bytes;
  for (std::size_t axis = 0; axis < shard.strides.size(); ++axis) {
    if (shard.strides[axis] < 0 && shard.extents[axis] > 1) {
      detail::invalid("a shard with a negative stride has no layout that a plan could give");
    }
    bytes.push_back(magnitude(shard.strides[axis]));
  }
  return {bytes};
}

bool has_choice(const Directory& directory) {
  bool found = false;
  directory.for_each_cell(directory.shape().whole(), [&](const Box& /*cell*/, auto holders) {
    found = found || holders.size() > 1;
  });
  return found;
}

// Bytes from the start of the tensor's storage to a box's first element.
Index offset_of(const Shard& shard, const Box& box) {
  Index bytes = shard.tensor->origin();
  for (std::size_t axis = 0; axis < shard.strides.size(); ++axis) {
    bytes += (box[axis].begin - shard.offset[axis]) * static_cast<Index>(shard.strides[axis]);
  }
  return bytes;
}

}  // namespace

Box Shard::window() const {
  Box box(0, 1);
  for (std::size_t axis = 0; axis < extents.size(); ++axis) {
    box[axis] = {offset[axis], offset[axis] + extents[axis]};
  }
  return box;
}

void ShardedTensor::plan(Planner& planner, const Topology& topology, bool uses_strides,
                         const std::function<void(const Schedule&)>& see) try {
  if (targets.empty()) return;
  Directory directory(shape_around(*this), topology);
  const auto add = [&](const Shard& shard, const Ranges& valid, std::string label) {
    const ReplicaId id =
        directory.add_replica({.name = std::move(label),
                               .memory = shard.memory,
                               .window = shard.window(),
                               .valid = valid,
                               .strides = uses_strides ? strides_of(shard) : Strides()});
    layouts.push_back(directory.layout(id));
    return id;
  };
  Options options{.sources = std::vector<ReplicaId>()};
  for (const Shard& shard : sources) {
    options.sources->push_back(add(shard, shard.window(), "src " + std::to_string(layouts.size())));
  }
  std::vector<Request> reads;
  for (const Shard& shard : targets) {
    reads.push_back({add(shard, {}, "dst " + std::to_string(reads.size())), shard.window()});
  }

  // Planning the reads together shares them out among the sources, if there is any choice.
  Schedule schedule;
  if (has_choice(directory)) {
    planner.plan_together(directory, reads, options, schedule);
    return see(schedule);
  }
  for (const Request& read : reads) {
    planner.plan(directory, read, {}, schedule);
    see(schedule);
  }
} catch (const Error& error) {
  if (name.empty()) throw;
  throw Error(error.code, name + ": " + error.what(), error.range);
}

void append_transfers(const ShardedTensor& whole, const Schedule& schedule,
                      std::vector<Transfer>& transfers) {
  for (const CopyGroup& group : schedule.groups()) {
    const Shard& from = whole.shard(group.from);
    const Shard& to = whole.shard(group.to);
    for (const Box& box : group.boxes) {
      Strided shape(from.element_bytes);
      for (std::size_t axis = from.strides.size(); axis-- > 0;) {
        shape.repeat({box[axis].size(), from.strides[axis], to.strides[axis]});
      }
      const Transfer transfer(from.tensor->storage(), to.tensor->storage(), offset_of(from, box),
                              offset_of(to, box), shape.reduced());
      const bool stays =
          transfer.source(transfer.from_offset) == transfer.target(transfer.to_offset) &&
          shape == shape.reversed();
      if (!stays) transfers.push_back(transfer);
    }
  }
}

}  // namespace copyplan::python
