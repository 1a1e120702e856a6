#include "across_ranks.hpp"

#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <map>

#include "common/fail.hpp"

namespace copyplan::python {
namespace {

// What the other ranks learn of a shard: its offset, extents, strides, element size and type, and
// whether it is on a GPU.
using Summary = std::tuple<std::vector<Index>, std::vector<Index>, std::vector<Stride>, Index,
                           std::string, bool>;
// A tensor's name, sources and targets.
using Entry = std::tuple<std::string, std::vector<Summary>, std::vector<Summary>>;

std::vector<Summary> summaries_of(const std::vector<Shard>& shards) {
  const auto listed = [](const auto& axes) { return std::vector(axes.begin(), axes.end()); };
  std::vector<Summary> summaries;
  for (const Shard& shard : shards) {
    summaries.emplace_back(listed(shard.offset), listed(shard.extents), listed(shard.strides),
                           shard.element_bytes, shard.type, shard.memory.is_gpu);
  }
  return summaries;
}

// `own` has the same shards with their tensors, if they are this rank's.
void append(std::vector<Shard>& shards, const std::vector<Summary>& summaries, int rank,
            const std::vector<Shard>* own) {
  for (std::size_t i = 0; i < summaries.size(); ++i) {
    const auto& [offset, extents, strides, element_bytes, type, is_gpu] = summaries[i];
    shards.push_back({{offset.begin(), offset.end()},
                      {extents.begin(), extents.end()},
                      {strides.begin(), strides.end()},
                      element_bytes,
                      type,
                      {is_gpu, static_cast<std::uint32_t>(rank)},
                      rank,
                      own != nullptr ? (*own)[i].tensor : std::nullopt});
  }
}

const MpiLibrary& mpi_library() {
  try {
    nb::module_::import_("copyplan._mpi");
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_ModuleNotFoundError)) throw;
    detail::fail(ErrorCode::unsupported, "this copyplan was built without MPI");
  }
  const auto* library =
      static_cast<const MpiLibrary*>(PyCapsule_Import(MpiLibrary::kCapsuleName, 0));
  if (library == nullptr) throw nb::python_error();
  const nb::str theirs(nb::module_::import_("mpi4py.MPI").attr("Get_library_version")());
  if (library->version() != theirs.c_str()) {
    detail::fail(ErrorCode::unsupported, "copyplan was built with ", library->version(),
                 ", but mpi4py uses ", theirs.c_str());
  }
  return *library;
}

}  // namespace

std::vector<ShardedTensor> gather(nb::handle communicator,
                                  const std::function<std::vector<ShardedTensor>()>& own) {
  std::vector<ShardedTensor> local;
  nb::object message;
  try {
    mpi_library();
    local = own();
    std::vector<Entry> entries;
    for (const ShardedTensor& whole : local) {
      entries.emplace_back(whole.name, summaries_of(whole.sources), summaries_of(whole.targets));
    }
    message = nb::cast(entries);
  } catch (const std::exception& error) {
    message = nb::str(error.what());
  }

  const nb::list messages(communicator.attr("allgather")(message));
  const auto own_rank = nb::cast<int>(communicator.attr("Get_rank")());
  std::map<std::string, ShardedTensor> by_name;
  for (int rank = 0; const auto& theirs : messages) {
    if (nb::isinstance<nb::str>(theirs)) {
      detail::invalid("on rank ", rank, ": ", nb::cast<std::string>(theirs));
    }
    for (std::size_t i = 0;
         const auto& [name, sources, targets] : nb::cast<std::vector<Entry>>(theirs)) {
      ShardedTensor& whole = by_name.try_emplace(name, ShardedTensor{name}).first->second;
      append(whole.sources, sources, rank, rank == own_rank ? &local[i].sources : nullptr);
      append(whole.targets, targets, rank, rank == own_rank ? &local[i].targets : nullptr);
      ++i;
    }
    ++rank;
  }
  std::vector<ShardedTensor> all;
  for (auto& [name, whole] : by_name) all.push_back(std::move(whole));
  return all;
}

std::unique_ptr<Ranks> prepare_across(nb::handle communicator, std::vector<ShardedTensor>& tensors,
                                      const Launch& launch) {
  const MpiLibrary& library = mpi_library();
  const auto handle = nb::cast<int>(communicator.attr("py2f")());
  std::unique_ptr<Ranks> ranks;
  launch.prepare([&] {
    ranks = library.join(handle, launch.backend());
    const Topology topology = ranks->topology();
    Planner planner;
    std::vector<Ranks::Array> arrays;
    for (ShardedTensor& whole : tensors) {
      Ranks::Array& array = arrays.emplace_back();
      whole.plan(planner, topology, true,
                 [&](const Schedule& part) { array.schedules.push_back(part); });
      for (ReplicaId id = 0; id < whole.layouts.size(); ++id) {
        const Shard& shard = whole.shard(id);
        array.placements.push_back(
            {shard.rank, whole.layouts[id], shard.tensor ? shard.tensor->storage() : Storage{}});
      }
    }
    ranks->prepare(arrays);
  });
  return ranks;
}

}  // namespace copyplan::python
