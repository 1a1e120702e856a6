// Backends, what they lend, and submitting to them.

#include <cstddef>
#include <mutex>

#include "common/borrowed.hpp"
#include "copyplan/backends/bind.hpp"
#include "copyplan/backends/host.hpp"
#include "copyplan/backends/mock.hpp"
#include "handles.hpp"
#include "transfers.hpp"

#ifdef COPYPLAN_HAS_CUDA
#include "copyplan/backends/cuda.hpp"
#endif

using namespace copyplan;
using namespace copyplan::capi;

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

struct copyplan_prepared {
  std::shared_ptr<Backend> backend;
  std::unique_ptr<Prepared> prepared;
};

namespace {

Checks checks_of(const copyplan_submission& submission) {
  return submission.waives_checks ? Checks::none : Checks::all;
}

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

copyplan_status copyplan_host_create(uint32_t threads, copyplan_backend** backend) {
  return produce(backend, "backend", [&] {
    return new copyplan_backend(std::make_shared<HostBackend>(HostOptions{threads}));
  });
}

copyplan_status copyplan_cuda_create(const int* devices, size_t count, copyplan_backend** backend) {
  copyplan_cuda_options options{};
  options.devices = devices;
  options.device_count = count;
  return copyplan_cuda_create_with(&options, backend);
}

copyplan_status copyplan_cuda_create_with(const copyplan_cuda_options* options,
                                          copyplan_backend** backend) {
  return produce(backend, "backend", [&]() -> copyplan_backend* {
    const copyplan_cuda_options wanted = options != nullptr ? *options : copyplan_cuda_options{};
    [[maybe_unused]] const std::span list = given(wanted.devices, wanted.device_count, "devices");
#ifdef COPYPLAN_HAS_CUDA
    CudaOptions chosen{.devices{list.begin(), list.end()},
                       .memories = wanted.memories,
                       .copy_engines_only = wanted.copy_engines_only,
                       .peer_access = !wanted.no_peer_access,
                       .threads = wanted.threads};
    if (wanted.gpu_share != 0) chosen.gpu_share = wanted.gpu_share;
    if (wanted.ring_bytes != 0) chosen.ring_bytes = wanted.ring_bytes;
    return new copyplan_backend(std::make_shared<CudaBackend>(std::move(chosen)));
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
  const copyplan_submission submission{transfers, count, nullptr, 0, false};
  return copyplan_submit_all(backend, &submission, stream);
}

copyplan_status copyplan_submit_all(copyplan_backend* backend,
                                    const copyplan_submission* submission, copyplan_stream stream) {
  return guarded([&] {
    const detail::Borrowed<std::vector<Transfer>> transfers;
    read(given(submission, "submission"), *transfers);
    opened(backend).submit(*transfers, stream, checks_of(*submission));
  });
}

copyplan_status copyplan_prepare(copyplan_backend* backend, const copyplan_submission* submission,
                                 copyplan_prepared** prepared) {
  return produce(prepared, "prepared", [&] {
    std::vector<Transfer> transfers;
    read(given(submission, "submission"), transfers);
    std::unique_ptr<Prepared> made = opened(backend).prepare(transfers, checks_of(*submission));
    return new copyplan_prepared{backend->backend, std::move(made)};
  });
}

copyplan_status copyplan_prepared_submit(copyplan_prepared* prepared, copyplan_stream stream) {
  return guarded([&] { given(prepared, "prepared").prepared->submit(stream); });
}

void copyplan_prepared_destroy(copyplan_prepared* prepared) { delete prepared; }

copyplan_status copyplan_fill(copyplan_backend* backend, const copyplan_storage* storage,
                              const copyplan_shape* shape, const void* pattern,
                              size_t pattern_bytes, copyplan_stream stream) {
  return guarded([&] {
    const Strided region = shape_of(given(shape, "shape"));
    const std::span bytes = given(static_cast<const std::byte*>(pattern), pattern_bytes, "pattern");
    opened(backend).fill({storage_of(given(storage, "storage")), shape->to_offset, region, bytes},
                         stream);
  });
}

copyplan_status copyplan_submit_schedule(copyplan_backend* backend,
                                         const copyplan_directory* directory,
                                         const copyplan_schedule* schedule,
                                         const copyplan_storage* storages, size_t count,
                                         copyplan_stream stream) {
  return guarded([&] {
    given(directory, "directory").check_placement(given(schedule, "schedule"));
    const std::span by_id = given(storages, count, "storages");
    // Only the replicas that the copies name are looked up, each once.
    const detail::Borrowed<std::vector<Placement>> borrowed;
    std::vector<Placement>& placements = *borrowed;
    placements.assign(std::min(count, kMaxReplicas), {});
    for (const CopyGroup& group : schedule->groups()) {
      for (const ReplicaId id : {group.from, group.to}) {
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
