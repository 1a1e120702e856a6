#include "copyplan/backends/cuda.hpp"

#include <algorithm>
#include <bit>
#include <set>

#include "cuda/ipc.hpp"
#include "cuda/kernels/launch.hpp"
#include "cuda/pooled.hpp"
#include "cuda/registration.hpp"
#include "cuda/signal.hpp"
#include "cuda/submitter.hpp"
#include "kept_transfers.hpp"

namespace copyplan {
namespace {

using cuda::check;
using cuda::Dispatcher;
using cuda::EventSignal;
using cuda::Named;
using cuda::OnStream;
using cuda::Queue;
using cuda::Visit;
using Change = cuda::StorageWatch::Change;

}  // namespace

struct CudaBackend::Impl {
  explicit Impl(CudaOptions options) : machine(std::move(options)) {
    // Among several devices, the caller may be yet to choose its own.
    if (cuda::current_context() != nullptr || machine.options().devices.size() == 1) {
      const int device = machine.home_device();
      const Visit visit(machine.context_on(device));
      warm_up(device);
    }
  }
  Impl(const Impl&) = delete;
  Impl& operator=(const Impl&) = delete;
  ~Impl() {
    cuda::release_quietly([&] { machine.drain(); });
  }

  int device_for(Memory memory) const {
    return memory.is_gpu ? machine.device_of(memory) : machine.home_device();
  }
  // Does now what could block the device's first submission.
  void warm_up(int device) {
    machine.note_use(device);
    machine.block_limit(device);
    submitter.warm_up();
  }

  Fence fence(Stream stream, std::shared_ptr<cuda::IndexFaults> reported) {
    const OnStream on(machine, stream);
    std::shared_ptr<EventSignal> signal = signals.borrow();
    signal->record(on.queue, std::move(reported));
    return Fence(std::move(signal));
  }

  class Recorded;

  cuda::Machine machine;
  cuda::PooledMemory pooled{machine};
  cuda::Submitter submitter{machine};
  cuda::StorageWatch watch;
  cuda::Ipc ipc{machine};
  cuda::Pool<EventSignal> signals;
  // A graph may be launched after the prepared submission that it captured has gone.
  std::mutex captured_mutex;
  std::set<std::shared_ptr<const std::vector<cuda::Program>>> captured;
};

class CudaBackend::Impl::Recorded final : public Prepared {
 public:
  Recorded(std::shared_ptr<Impl> backend, std::span<const Transfer> transfers)
      : backend_(std::move(backend)), kept_(transfers) {
    const int device = backend_->machine.home_device();
    const Visit visit(backend_->machine.context_on(device));
    watched_ = backend_->watch.watch(transfers);
    const std::shared_ptr<Dispatcher> dispatcher = backend_->submitter.dispatcher();
    dispatcher->sorter.sort(kept_.get(), device, false);
    const cuda::Sorter& sorter = dispatcher->sorter;
    is_laid_out_anew_ = sorter.any_pageable || sorter.any_detour || sorter.any_gpu_list ||
                        !sorter.unreadable.empty();
    if (!is_laid_out_anew_) *programs_ = dispatcher->record();
  }

  void submit(Stream stream) override {
    const Named named("copyplan replay");
    const OnStream on(backend_->machine, stream);
    if (watched_->change == Change::freed) {
      detail::invalid("storage of a prepared submission has been freed");
    }
    const bool capturing = on.queue.is_capturing();
    if (can_replay(on.queue, capturing)) {
      if (capturing) keep_tables_for_graph();
      backend_->submitter.dispatcher()->replay(*programs_, on.queue, capturing);
    } else {
      backend_->submitter.submit(kept_.get(), on.queue);
    }
  }

 private:
  void keep_tables_for_graph() {
    const auto has_tables = [](const cuda::Program& program) { return !program.tables.empty(); };
    if (std::ranges::none_of(*programs_, has_tables)) return;
    const std::lock_guard lock(backend_->captured_mutex);
    backend_->captured.insert(programs_);
  }

  [[nodiscard]] bool can_replay(const Queue& queue, bool capturing) const {
    if (is_laid_out_anew_ || watched_->change != Change::none || !cuda::has_kernels()) return false;
    return !capturing || std::ranges::all_of(*programs_, [&](const cuda::Program& program) {
      return program.lane.device == queue.device;
    });
  }

  std::shared_ptr<Impl> backend_;
  detail::KeptTransfers kept_;
  std::shared_ptr<const cuda::StorageWatch::Watched> watched_;
  bool is_laid_out_anew_ = false;  // It needs the CPU, working memory or a ticket each time.
  std::shared_ptr<std::vector<cuda::Program>> programs_ =
      std::make_shared<std::vector<cuda::Program>>();
};

// A forked child has neither the threads nor the CUDA that the destructors would wait for.
CudaBackend::CudaBackend(CudaOptions options)
    : impl_(new Impl(std::move(options)), [](const Impl* impl) {
        if (!cuda::is_forked_child()) delete impl;
      }) {}
CudaBackend::~CudaBackend() = default;

int CudaBackend::device_count() noexcept {
  int count = 0;
  return !cuda::is_forked_child() && cuda::worked(cudaGetDeviceCount(&count)) ? count : 0;
}

DeviceInfo CudaBackend::device_info(Memory memory) const {
  const int device = impl_->machine.device_of(memory);
  const Visit visit(impl_->machine.context_on(device));
  cudaDeviceProp properties{};
  std::size_t free_bytes = 0;
  std::size_t total_bytes = 0;
  check(cudaGetDeviceProperties(&properties, device), "describe device ", device);
  check(cudaMemGetInfo(&free_bytes, &total_bytes), "tell the free memory of device ", device);
  return {device, &properties.name[0], total_bytes, free_bytes};
}

void CudaBackend::check_launch(std::string_view kernel) {
  check(cudaGetLastError(), "launch ", kernel);
}

Topology CudaBackend::topology() const { return impl_->machine.topology(); }

Storage CudaBackend::allocate(Memory memory, std::uint64_t bytes) {
  const int device = impl_->device_for(memory);
  if (bytes == 0) return {memory};
  if (bytes >= kByteLimit)
    detail::fail(ErrorCode::out_of_memory, memory, " has no room for ", bytes, " bytes");
  const Visit visit(impl_->machine.context_on(device));
  impl_->warm_up(device);
  void* const data = memory.is_gpu ? cuda::allocate_on_device(bytes).release()
                                   : cuda::allocate_pinned(bytes).release();
  return {memory, data, bytes};
}

Storage CudaBackend::allocate_pooled(Memory memory, std::uint64_t bytes) {
  if (memory.is_gpu && bytes > 0 && bytes < kByteLimit) {
    const int device = impl_->device_for(memory);
    const Visit visit(impl_->machine.context_on(device));
    impl_->warm_up(device);
    if (void* const data = impl_->pooled.allocate(device, bytes)) return {memory, data, bytes};
  }
  return allocate(memory, bytes);
}

void CudaBackend::deallocate_idle(const Storage& storage) noexcept {
  if (cuda::is_forked_child()) return;
  if (!impl_->pooled.owns(storage.data)) return deallocate(storage);
  cuda::release_quietly([&] {
    const Visit visit(impl_->machine.context_on(impl_->device_for(storage.memory)));
    impl_->watch.report(storage, Change::freed);
    impl_->pooled.free(storage.data);
  });
}

// CUDA itself waits only for the device that owns the memory, and not at all for pooled memory.
void CudaBackend::deallocate(const Storage& storage) noexcept {
  if (storage.data == nullptr || cuda::is_forked_child()) return;
  cuda::release_quietly([&] {
    if (impl_->pooled.owns(storage.data)) {
      impl_->machine.drain();
      return deallocate_idle(storage);
    }
    const int device = impl_->device_for(storage.memory);
    impl_->machine.drain(storage.memory.is_gpu ? std::optional(device) : std::nullopt);
    const Visit visit(impl_->machine.context_on(device));
    impl_->watch.report(storage, Change::freed);
    cuda::worked(storage.memory.is_gpu ? cudaFree(storage.data) : cudaFreeHost(storage.data));
  });
}

void CudaBackend::register_host(const Source& memory) {
  if (memory.bytes == 0) return;
  const int device = impl_->machine.home_device();
  const Visit visit(impl_->machine.context_on(device));
  impl_->machine.note_use(device);
  cuda::pin(memory);
}

void CudaBackend::unregister_host(const Source& memory) noexcept {
  if (memory.bytes == 0) return;
  cuda::release_quietly([&] {
    impl_->machine.drain();
    const Visit visit(impl_->machine.context_on(impl_->machine.home_device()));
    impl_->watch.report(memory, Change::unpinned);
    cuda::worked(cudaHostUnregister(const_cast<void*>(memory.data)));
  });
}

Stream CudaBackend::create_stream(Memory memory) {
  const int device = impl_->device_for(memory);
  const Visit visit(impl_->machine.context_on(device));
  impl_->warm_up(device);
  return cuda::new_stream().release();
}

void CudaBackend::destroy_stream(Stream stream) noexcept {
  cuda::release_quietly([&] { impl_->machine.retire(stream); });
}

Fence CudaBackend::fence(Stream stream) { return impl_->fence(stream, impl_->submitter.faults); }

// CUDA's own failures last, and a bad index is left for the caller's fence.
Fence CudaBackend::fence_since(Stream stream, std::uint64_t /*position*/) {
  return impl_->fence(stream, nullptr);
}

void CudaBackend::wait(Stream stream, const Fence& fence) {
  if (fence.signal() == nullptr) return;
  const auto* const signal = dynamic_cast<const EventSignal*>(fence.signal());
  if (signal == nullptr) detail::invalid("the fence is not one of this backend's");
  const OnStream on(impl_->machine, stream);
  signal->hold_back(on.queue);
}

void CudaBackend::synchronize(Stream stream) {
  const OnStream on(impl_->machine, stream);
  if (on.queue.is_capturing()) cuda::refuse_wait_for_capture();
  cuda::IndexFaults::Tickets tickets;
  impl_->submitter.faults->collect(on.queue, tickets);
  on.queue.synchronize();
  if (impl_->submitter.faults->any(tickets)) detail::report_bad_index();
}

std::uint64_t CudaBackend::stream_id(Stream stream) {
  return OnStream(impl_->machine, stream).queue.id();
}

bool CudaBackend::is_capturing(Stream stream) {
  const OnStream on(impl_->machine, stream);
  return on.queue.is_capturing();
}

Sharing* CudaBackend::sharing() { return &impl_->ipc; }

void CudaBackend::enqueue(std::span<const Transfer> transfers, Stream stream) {
  const Named named("copyplan submit");
  const OnStream on(impl_->machine, stream);
  impl_->submitter.submit(transfers, on.queue);
}

void CudaBackend::enqueue_fill(const Fill& fill, Stream stream) {
  const Named named("copyplan fill");
  if (!cuda::has_kernels()) return Backend::enqueue_fill(fill, stream);
  cuda::Machine& machine = impl_->machine;
  const OnStream on(machine, stream);
  const Queue& queue = on.queue;
  const std::shared_ptr<Dispatcher> dispatcher = impl_->submitter.dispatcher();
  const auto base = std::bit_cast<cuda::Address>(fill.to.data);
  if (!fill.to.memory.is_gpu) {
    const auto pinned = cuda::Machine::pinned_around(base);
    if (pinned && pinned->to_mapped && base + fill.to.bytes <= pinned->addresses.end) {
      return dispatcher->builder.fill(fill, base + *pinned->to_mapped, queue);
    }
    return Backend::enqueue_fill(fill, stream);
  }
  const int device = machine.device_of(fill.to.memory);
  if (device == queue.device) return dispatcher->builder.fill(fill, base, queue);

  cuda::Event turn;
  turn.record(queue);
  {
    const Visit visit(machine.context_on(device));
    const cuda::StreamHandle beside = cuda::new_stream();
    turn.hold_back(beside.get());
    dispatcher->builder.fill(fill, base, {beside.get(), device});
    turn.record({beside.get(), device});
  }
  turn.hold_back(stream);
}

std::unique_ptr<Prepared> CudaBackend::record(std::span<const Transfer> transfers) {
  return std::make_unique<Impl::Recorded>(impl_, transfers);
}

// A host's storage is looked at when it is sorted.
void CudaBackend::check_storage(const Source& storage) {
  if (!storage.memory.is_gpu) return;
  const int device = impl_->machine.device_of(storage.memory);
  if (cuda::Machine::is_on_device(storage.data, device)) return;
  const Visit visit(impl_->machine.context_on(device));
  const cudaPointerAttributes found = cuda::attributes_of(storage.data);
  if (found.type == cudaMemoryTypeManaged ||
      (found.type == cudaMemoryTypeDevice && found.device == device))
    return;
  detail::invalid("storage that claims to be in ", storage.memory, " is ",
                  found.type == cudaMemoryTypeDevice ? detail::text("on device ", found.device)
                                                     : "in the host's memory");
}

}  // namespace copyplan
