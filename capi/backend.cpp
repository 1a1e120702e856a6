// Backends, what they lend, and submitting to them.

#include <cstddef>
#include <mutex>

#include "copyplan/backends/bind.hpp"
#include "copyplan/backends/mock.hpp"
#include "handles.hpp"

#ifdef COPYPLAN_HAS_CUDA
#include "copyplan/backends/cuda.hpp"
#endif

using namespace copyplan;
using namespace copyplan::capi;

// Backends read the caller's blocks where they lie.
static_assert(sizeof(copyplan_block) == sizeof(Block) &&
              offsetof(copyplan_block, from) == offsetof(Block, from) &&
              offsetof(copyplan_block, to) == offsetof(Block, to));

namespace {

// Owns on behalf of C, by address, so that a second or a wrong release is refused. Null is never
// held, and releasing it does nothing.
template <class Owner>
class Loans {
 public:
  void keep(const void* address, Owner owner) {
    const std::lock_guard lock(mutex_);
    if (address != nullptr) owners_.emplace(address, std::move(owner));
  }

  void release(const void* address, const char* what) {
    std::unique_lock lock(mutex_);
    const auto loan = owners_.extract(address);
    lock.unlock();  // Releasing may wait for queued work.
    if (loan.empty() && address != nullptr) detail::invalid("this backend has no such ", what);
  }

 private:
  std::mutex mutex_;
  std::map<const void*, Owner> owners_;
};

Storage storage_of(const copyplan_storage& storage) {
  return {from_c(storage.memory), storage.data, storage.bytes};
}

void append(std::vector<Transfer>& transfers, const copyplan_transfer& transfer) {
  const Storage from = storage_of(transfer.from);
  const Storage to = storage_of(transfer.to);
  const std::span blocks = given(transfer.blocks, transfer.block_count, "blocks");
  if (!blocks.empty()) {
    transfers.emplace_back(from, to,
                           std::span(reinterpret_cast<const Block*>(blocks.data()), blocks.size()));
  }
  if (const copyplan_strided* const shape = transfer.strided) {
    transfers.emplace_back(from, to, shape->from_offset, shape->to_offset,
                           Strided{{shape->width, shape->rows, shape->planes},
                                   from_c(shape->from_pitch),
                                   from_c(shape->to_pitch)});
  }
}

Placement placement_of(const Directory& directory, ReplicaId id,
                       std::span<const copyplan_storage> storages) {
  if (id >= storages.size() || storages[id].data == nullptr) {
    detail::invalid("replica ", id, " has no storage");
  }
  const Storage storage = storage_of(storages[id]);
  if (storage.memory != directory.memory(id)) {
    detail::invalid("replica ", id, " is in ", directory.memory(id), ", but its storage is in ",
                    storage.memory);
  }
  return {storage, directory.layout(id)};
}

}  // namespace

struct copyplan_backend {
  explicit copyplan_backend(std::shared_ptr<Backend> made) : backend(std::move(made)) {}

  std::shared_ptr<Backend> backend;  // First, so that it outlives what it has lent.
  Loans<OwnedStorage> allocations;
  Loans<Registration> registrations;
  Loans<OwnedStream> streams;
};

struct copyplan_fence {
  std::shared_ptr<Backend> backend;  // Languages with collectors destroy handles in any order.
  Fence fence;
};

namespace {

Backend& opened(const copyplan_backend* backend) { return *given(backend, "backend").backend; }

}  // namespace

copyplan_status copyplan_mock_create(const copyplan_topology* topology, uint64_t seed,
                                     copyplan_backend** backend) {
  return produce(backend, "backend", [&] {
    return new copyplan_backend(
        std::make_shared<MockBackend>(MockOptions{.topology = or_default(topology), .seed = seed}));
  });
}

copyplan_status copyplan_mock_fail_next(copyplan_backend* mock) {
  return guarded([&] {
    auto* const backend = dynamic_cast<MockBackend*>(given(mock, "mock").backend.get());
    if (backend == nullptr) detail::invalid("the backend is not a mock");
    backend->inject([is_due = true](MockBackend::Call call) mutable {
      const bool strikes = call == MockBackend::Call::submit && std::exchange(is_due, false);
      return strikes ? MockBackend::Fault::later : MockBackend::Fault::none;
    });
  });
}

copyplan_status copyplan_cuda_create(const int* devices, size_t count, copyplan_backend** backend) {
  return produce(backend, "backend", [&]() -> copyplan_backend* {
    [[maybe_unused]] const std::span list = given(devices, count, "devices");
#ifdef COPYPLAN_HAS_CUDA
    return new copyplan_backend(
        std::make_shared<CudaBackend>(CudaOptions{.devices{list.begin(), list.end()}}));
#else
    detail::fail(ErrorCode::unsupported, "copyplan was built without CUDA");
#endif
  });
}

void copyplan_backend_destroy(copyplan_backend* backend) { delete backend; }

copyplan_status copyplan_backend_topology(const copyplan_backend* backend,
                                          copyplan_topology** topology) {
  return produce(topology, "topology",
                 [&] { return new copyplan_topology{opened(backend).topology()}; });
}

copyplan_status copyplan_allocate(copyplan_backend* backend, copyplan_memory memory, uint64_t bytes,
                                  copyplan_storage* storage) {
  return produce(storage, "storage", [&] {
    OwnedStorage owner(opened(backend), from_c(memory), bytes);
    void* const data = owner.get().data;
    backend->allocations.keep(data, std::move(owner));
    return copyplan_storage{memory, data, bytes};
  });
}

copyplan_status copyplan_deallocate(copyplan_backend* backend, void* data) {
  return guarded([&] { given(backend, "backend").allocations.release(data, "allocation"); });
}

copyplan_status copyplan_register_host(copyplan_backend* backend, const void* data,
                                       uint64_t bytes) {
  return guarded([&] {
    const std::span memory = given(static_cast<const std::byte*>(data), bytes, "data");
    if (memory.empty()) detail::invalid("a registration has at least one byte");
    Registration owner(opened(backend), data, bytes);
    backend->registrations.keep(data, std::move(owner));
  });
}

copyplan_status copyplan_unregister_host(copyplan_backend* backend, const void* data) {
  return guarded([&] { given(backend, "backend").registrations.release(data, "registration"); });
}

copyplan_status copyplan_stream_create(copyplan_backend* backend, copyplan_memory memory,
                                       copyplan_stream* stream) {
  return produce(stream, "stream", [&]() -> copyplan_stream {
    OwnedStream owner(opened(backend), from_c(memory));
    const Stream made = owner.get();
    backend->streams.keep(made.handle(), std::move(owner));
    return made;
  });
}

copyplan_status copyplan_stream_destroy(copyplan_backend* backend, copyplan_stream stream) {
  return guarded([&] { given(backend, "backend").streams.release(stream, "stream"); });
}

copyplan_status copyplan_stream_synchronize(copyplan_backend* backend, copyplan_stream stream) {
  return guarded([&] { opened(backend).synchronize(stream); });
}

copyplan_status copyplan_submit(copyplan_backend* backend, const copyplan_transfer* transfers,
                                size_t count, copyplan_stream stream) {
  return guarded([&] {
    thread_local std::vector<Transfer> list;
    list.clear();
    for (const auto& transfer : given(transfers, count, "transfers")) append(list, transfer);
    opened(backend).submit(list, stream);
  });
}

copyplan_status copyplan_submit_schedule(copyplan_backend* backend,
                                         const copyplan_directory* directory,
                                         const copyplan_schedule* schedule,
                                         const copyplan_storage* storages, size_t count,
                                         copyplan_stream stream) {
  return guarded([&] {
    if (given(schedule, "schedule").origin != &given(directory, "directory")) {
      detail::invalid("the schedule was not planned from this directory");
    }
    const std::span by_id = given(storages, count, "storages");
    // Only the replicas that the copies name are looked up, each once.
    thread_local std::vector<Placement> placements;
    placements.assign(std::min(count, kMaxReplicas), {});
    for (const Copy& copy : *schedule) {
      for (const ReplicaId id : {copy.from, copy.to}) {
        if (id < placements.size() && placements[id].storage.data != nullptr) continue;
        const Placement placement = placement_of(*directory, id, by_id);
        placements[id] = placement;
      }
    }
    submit(opened(backend), *schedule, placements, stream);
  });
}

copyplan_status copyplan_fence_create(copyplan_backend* backend, copyplan_stream stream,
                                      copyplan_fence** fence) {
  return produce(fence, "fence", [&] {
    return new copyplan_fence{given(backend, "backend").backend, backend->backend->fence(stream)};
  });
}

void copyplan_fence_destroy(copyplan_fence* fence) { delete fence; }

copyplan_status copyplan_fence_ready(const copyplan_fence* fence, bool* ready) {
  return produce(ready, "ready", [&] { return given(fence, "fence").fence.ready(); });
}

copyplan_status copyplan_fence_wait(const copyplan_fence* fence) {
  return guarded([&] { given(fence, "fence").fence.wait(); });
}

copyplan_status copyplan_stream_wait(copyplan_backend* backend, copyplan_stream stream,
                                     const copyplan_fence* fence) {
  return guarded([&] { opened(backend).wait(stream, given(fence, "fence").fence); });
}
