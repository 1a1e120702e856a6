#include <nanobind/stl/shared_ptr.h>

#include <map>
#include <mutex>
#include <set>

#include "across_ranks.hpp"
#include "casters.hpp"
#include "module.hpp"

namespace copyplan::python {
namespace {

using namespace nb::literals;

COPYPLAN_ARGUMENT(Shards, "copyplan.types.Shards");
COPYPLAN_ARGUMENT(TensorArgument, "copyplan.types.Tensor");
COPYPLAN_ARGUMENT(Communicator, "copyplan.types.Communicator");
COPYPLAN_ARGUMENT(Records, "copyplan.types.Records");

// Python's `Shard`. Its tensor is looked at each time that it is used, as streams change.
struct ShardArgument {
  nb::object tensor;  // Null if it is only described.
  Shard described;
};

Shard shard_of(nb::handle object, const std::string& role) {
  const bool is_placed = nb::isinstance<ShardArgument>(object);
  auto [given, shard] =
      is_placed ? nb::cast<ShardArgument>(object) : ShardArgument{nb::borrow(object), {}};
  if (given.is_valid()) {
    const Tensor& tensor = shard.tensor.emplace(given, role);
    shard.extents = tensor.extents;
    shard.strides = tensor.strides;
    shard.element_bytes = tensor.element_bytes;
    shard.type = tensor.type;
    shard.memory = tensor.memory;
  }
  if (!is_placed) shard.offset.resize(shard.extents.size());
  if (shard.offset.size() != shard.extents.size()) {
    detail::invalid(role, " has the shape ", shape_text(shard.extents), ", but the offset ",
                    shape_text(shard.offset));
  }
  if (shard.extents.size() > kMaxRank) {
    detail::fail(ErrorCode::too_large, role, " has more than ", kMaxRank, " dimensions");
  }
  return shard;
}

// The tensors come in the order of `dst`, and then of `src`.
std::vector<ShardedTensor> read_tensors(const Shards& dst, const Shards& src) {
  std::vector<ShardedTensor> tensors;
  std::map<std::string, std::size_t> places;
  const auto add = [&](const std::string& name, nb::handle given, bool is_target) {
    const auto [place, is_new] = places.try_emplace(name, tensors.size());
    if (is_new) tensors.push_back({name});
    ShardedTensor& whole = tensors[place->second];
    const std::string role = (is_target ? "dst" : "src") + (name.empty() ? "" : '[' + name + ']');
    const nb::tuple list = is_list(given) ? nb::tuple(given) : nb::make_tuple(given);
    for (const auto& one : list) {
      (is_target ? whole.targets : whole.sources).push_back(shard_of(one, role));
    }
  };
  for (const Shards* side : {&dst, &src}) {
    if (!nb::hasattr(*side, "items")) {
      add("", *side, side == &dst);
      continue;
    }
    for (const auto& item : side->attr("items")()) {
      add(nb::repr(item[0]).c_str(), nb::object(item[1]), side == &dst);
    }
  }
  return tensors;
}

// Tied weights are one tensor under several names. As in loading them one by one, the last wins.
void drop_tied_targets(std::vector<ShardedTensor>& tensors) {
  std::set<std::tuple<const std::byte*, PerAxis<Index>, PerAxis<Stride>, Index>> seen;
  for (ShardedTensor& whole : std::views::reverse(tensors)) {
    std::erase_if(whole.targets, [&](const Shard& shard) {
      const bool is_new =
          seen.emplace(shard.tensor->data, shard.extents, shard.strides, shard.element_bytes)
              .second;
      return !is_new;
    });
  }
}

std::vector<ShardedTensor> read_real_tensors(const Shards& dst, const Shards& src) {
  std::vector<ShardedTensor> tensors = read_tensors(dst, src);
  for (const ShardedTensor& whole : tensors) {
    const std::string place = whole.name.empty() ? "" : '[' + whole.name + ']';
    const auto lacks_tensor = [](const Shard& shard) { return !shard.tensor; };
    if (std::ranges::any_of(whole.sources, lacks_tensor) ||
        std::ranges::any_of(whole.targets, lacks_tensor)) {
      detail::invalid("a shard", place, " is only described, and has no tensor to copy");
    }
    for (const Shard& shard : whole.targets) shard.tensor->check_writable("dst" + place);
  }
  drop_tied_targets(tensors);
  return tensors;
}

class Resharding {
 public:
  Resharding(const Shards& dst, const Shards& src, const std::optional<Communicator>& communicator,
             bool is_repeated)
      : work_(std::make_shared<Work>()) {
    const auto own = [&] { return read_real_tensors(dst, src); };
    std::vector<ShardedTensor> tensors = communicator ? gather(*communicator, own) : own();
    for (const ShardedTensor& whole : tensors) {
      for (const Shard& shard : whole.targets) note(shard);
      for (const Shard& shard : whole.sources) note(shard);
    }
    const Launch launch = current_launch();
    if (communicator) {
      work_->ranks = prepare_across(*communicator, tensors, launch);
      return;
    }
    launch.prepare([&] {
      Planner planner;
      for (ShardedTensor& whole : tensors) {
        whole.plan(planner, {}, false,
                   [&](const Schedule& part) { append_transfers(whole, part, work_->transfers); });
      }
      if (is_repeated)
        work_->prepared = launch.backend().prepare(std::exchange(work_->transfers, {}));
    });
  }

  std::shared_ptr<Flight> run(bool non_blocking) {
    Launch launch = current_launch();
    const auto submit = [&](Stream stream) {
      const std::lock_guard lock(work_->mutex);
      if (work_->ranks) return work_->ranks->run(stream);
      if (work_->prepared) return work_->prepared->submit(stream);
      launch.backend().submit(work_->transfers, stream);
    };
    return std::move(launch).run(work_->ranks || (has_host_memory_ && !non_blocking), submit,
                                 work_);
  }

 private:
  // It stays alive while a run is under way. The tensors outlast what refers to their memory.
  struct Work {
    std::vector<Tensor> tensors;
    std::vector<Transfer> transfers;
    std::unique_ptr<Prepared> prepared;
    std::unique_ptr<Ranks> ranks;
    std::mutex mutex;
  };

  void note(const Shard& shard) {
    if (!shard.tensor) return;
    work_->tensors.push_back(*shard.tensor);
    has_host_memory_ |= !shard.tensor->memory.is_gpu;
  }

  // Streams change between runs, and a framework may give a living tensor other storage.
  [[nodiscard]] Launch current_launch() const {
    Launch launch;
    for (const Tensor& before : work_->tensors) {
      const Tensor now(before.object, "a shard");
      if (now.data != before.data || now.extents != before.extents ||
          now.strides != before.strides) {
        detail::fail(ErrorCode::stale_schedule, "a tensor of shape ", shape_text(before.extents),
                     " has been moved or resized since the resharding was planned");
      }
      launch.add(now);
    }
    return launch;
  }

  std::shared_ptr<Work> work_;
  bool has_host_memory_ = false;
};

// The fields of `plan_reshard`'s records, one copy after another.
void append_records(std::size_t number, const ShardedTensor& whole, const Schedule& schedule,
                    std::size_t rank, std::vector<std::int64_t>& values) {
  const auto put = [&](Index value) { values.push_back(static_cast<std::int64_t>(value)); };
  for (const CopyGroup& group : schedule.groups()) {
    const Layout& from = whole.layouts[group.from];
    for (const Box& box : group.boxes) {
      put(number);
      put(group.from);
      put(group.to - whole.sources.size());
      for (std::size_t axis = 0; axis < rank; ++axis) put(box.has(axis) ? box[axis].begin : 0);
      for (std::size_t axis = 0; axis < rank; ++axis) put(box.has(axis) ? box[axis].end : 1);
      put(from.offset(box));
      put(whole.layouts[group.to].offset(box));
      put(box.size() * from.element_bytes());
    }
  }
}

Records plan_reshard(const Shards& dst, const Shards& src,
                     const std::optional<Topology>& topology) {
  std::vector<ShardedTensor> tensors = read_tensors(dst, src);
  std::size_t rank = 1;
  for (const ShardedTensor& whole : tensors) {
    if (!whole.targets.empty()) rank = std::max(rank, whole.targets[0].extents.size());
  }
  std::vector<std::int64_t> values;
  {
    const nb::gil_scoped_release unlocked;
    Planner planner;
    for (std::size_t number = 0; number < tensors.size(); ++number) {
      tensors[number].plan(planner, topology.value_or(Topology()), true, [&](const Schedule& part) {
        append_records(number, tensors[number], part, rank, values);
      });
    }
  }
  return nb::borrow<Records>(record_array(std::move(values), {{"tensor", 0},
                                                              {"src", 0},
                                                              {"dst", 0},
                                                              {"begin", rank},
                                                              {"end", rank},
                                                              {"src_offset", 0},
                                                              {"dst_offset", 0},
                                                              {"bytes", 0}}));
}

void bind_shard(nb::module_& module) {
  using Axes = std::vector<Index>;
  const auto make = [](ShardArgument* self, const TensorArgument& tensor, const Axes& offset) {
    new (self) ShardArgument{tensor, {}};
    self->described.offset.assign(offset.begin(), offset.end());
  };
  const auto describe = [](const Axes& shape, const Axes& offset, Index element_bytes,
                           std::string_view memory) {
    ShardArgument shard;
    shard.described.extents.assign(shape.begin(), shape.end());
    shard.described.offset.assign(offset.begin(), offset.end());
    shard.described.element_bytes = element_bytes;
    shard.described.memory = read_memory(memory);
    return shard;
  };
  nb::class_<ShardArgument>(
      module, "Shard",
      "A tensor that is part of a whole one, whose element `offset` it begins with.")
      .def("__init__", make, "tensor"_a, "offset"_a)
      .def_static("described", describe, "shape"_a, "offset"_a, nb::kw_only(),
                  "element_bytes"_a = 1, "memory"_a = "host",
                  "A dense shard without a tensor, for `plan_reshard`.");
}

}  // namespace

void bind_reshard(nb::module_& module) {
  bind_shard(module);
  using Comm = std::optional<Communicator>;
  const auto prepare = [](Resharding* self, const Shards& dst, const Shards& src,
                          const Comm& comm) { new (self) Resharding(dst, src, comm, true); };
  nb::class_<Resharding>(module, "Resharding", R"(A `reshard` that is planned once, to be run often.

It keeps its tensors alive, and each run moves what the sources hold then.)")
      .def("__init__", prepare, "dst"_a, "src"_a, nb::kw_only(), "comm"_a = nb::none())
      .def("run", &Resharding::run, nb::kw_only(), "non_blocking"_a = false,
           "Ordered as `copy` is. With a communicator it is collective, and always waits.");

  const auto once = [](const Shards& dst, const Shards& src, const Comm& comm, bool non_blocking) {
    return Resharding(dst, src, comm, false).run(non_blocking);
  };
  module.def("reshard", once, "dst"_a, "src"_a, nb::kw_only(), "comm"_a = nb::none(),
             "non_blocking"_a = false, R"(Fills shards of whole tensors from other shards of them.

Each side is a `Shard`, a list of them, or a dictionary of either by the tensor's name. A bare
tensor is a shard at offset 0. With an mpi4py communicator, every rank calls it with its own
shards. It is ordered as `copy` is.)");
  module.def("plan_reshard", &plan_reshard, "dst"_a, "src"_a, nb::kw_only(),
             "topology"_a = nb::none(),
             R"(The copies of a `reshard`, none of which waits for another.

Each record has `tensor` (its place in `dst`), `src` and `dst` (places among its shards),
`begin` and `end` in the whole tensor, `src_offset`, `dst_offset` and `bytes`.)");
}

}  // namespace copyplan::python
