#include "copyplan/backends/cuda.hpp"

#include <nvtx3/nvToolsExt.h>

#include <algorithm>
#include <bit>

#include "cuda/fill.hpp"
#include "cuda/ring.hpp"
#include "kept_transfers.hpp"

namespace copyplan {
namespace {

using cuda::check;
using cuda::Dispatcher;
using cuda::OnDevice;
using cuda::Queue;

// Names our work in a profiler.
class Named {
 public:
  explicit Named(const char* name) { nvtxRangePushA(name); }
  Named(const Named&) = delete;
  Named& operator=(const Named&) = delete;
  ~Named() { nvtxRangePop(); }
};

class EventSignal final : public Fence::Signal {
 public:
  bool ready() override { return event.ready(); }
  void wait() override { event.wait(); }

  cuda::Event event;
};

// Lends objects that are costly to make. One is free again when its last borrower lets go of it.
template <class Item>
class Pool {
 public:
  template <class... Args>
  std::shared_ptr<Item> borrow(Args&... args) {
    constexpr std::size_t kLooks = 8;
    const std::lock_guard lock(mutex_);
    for (std::size_t i = 0; i < std::min(kLooks, items_.size()); ++i) {
      if (items_[next_].use_count() == 1) {
        // A count is read without ordering. Copying and dropping a pointer supplies it.
        static_cast<void>(std::shared_ptr<Item>(items_[next_]));
        return items_[next_];
      }
      next_ = (next_ + 1) % items_.size();
    }
    return items_.emplace_back(std::make_shared<Item>(args...));
  }

 private:
  std::mutex mutex_;
  std::vector<std::shared_ptr<Item>> items_;
  std::size_t next_ = 0;
};

[[noreturn]] void refuse_capture() {
  detail::fail(ErrorCode::unsupported,
               "a copy that the CPU takes part in cannot be captured in a graph; pin or register "
               "its host memory");
}

}  // namespace

struct CudaBackend::Impl {
  explicit Impl(CudaOptions options) : machine(std::move(options)) {
    const int first = machine.options().devices.front();
    const OnDevice guard(first);
    machine.block_limit(first);
    tables.emplace();
    ring.emplace(machine, *tables);
  }
  Impl(const Impl&) = delete;
  Impl& operator=(const Impl&) = delete;
  ~Impl() { machine.synchronize(); }

  std::shared_ptr<Dispatcher> dispatcher() { return dispatchers.borrow(machine, *tables); }

  // One contiguous copy goes straight to CUDA, if CUDA will take it.
  bool try_alone(const Transfer& transfer, const Queue& queue) {
    if (transfer.blocks.size() > 1 || transfer.shape.extent.dims() > 1) return false;
    const Block block = transfer.is_list() ? transfer.blocks.front()
                                           : Block{transfer.from_offset, transfer.to_offset,
                                                   transfer.shape.extent.bytes()};
    cuda::Group group{cuda::route_of(machine, transfer), {block.bytes}};
    if (block.bytes == 0 || group.route == cuda::Route::host) return false;
    const cuda::EngineCopy copy =
        engine_copy(machine, transfer, block.from, block.to, {group.extent, {}, {}});
    const bool is_upload = group.route == cuda::Route::upload;
    if (copy.is_over_host_link) {
      group.pageable = !machine.is_pinned(is_upload ? copy.from : copy.to);
    }
    if (choose(group) != cuda::Mechanism::engine) return false;
    if (group.route == cuda::Route::peer) {
      machine.reaches(copy.from_device, copy.to_device) ||
          machine.reaches(copy.to_device, copy.from_device);
    }
    machine.note_use(queue.device);
    if (group.pageable)
      return machine.try_pageable(copy.to, copy.from, block.bytes, is_upload, queue.stream);
    const bool capturing = copy.from_device != cuda::EngineCopy::kNotPeer && queue.is_capturing();
    const cudaError_t status = issue_linear(copy, queue.stream, capturing);
    // That is its answer to a copy across the end of a registration.
    if (status == cudaErrorInvalidValue && copy.is_over_host_link) return cuda::worked(status);
    check(status, "queue a copy");
    return true;
  }

  void submit(std::span<const Transfer> transfers, const Queue& queue) {
    const bool capturing = queue.is_capturing();
    const std::shared_ptr<Dispatcher> own = dispatcher();
    own->sorter.sort(transfers, queue.device, capturing);
    const std::span<const Transfer* const> staged = own->sorter.staged;
    if (own->sorter.any_pageable) {
      if (capturing) refuse_capture();
      queue.catch_up();  // The CPU is not in the stream, so it must catch up with it.
    }
    own->submit(queue, capturing);
    if (staged.empty()) return;
    const Named named("copyplan pageable ring");
    ring->move(staged, queue);
  }

  class Recorded;

  cuda::Machine machine;
  std::optional<cuda::TablePool> tables;  // These two are made with one of our devices current.
  std::optional<cuda::Ring> ring;
  Pool<Dispatcher> dispatchers;
  Pool<EventSignal> signals;
};

class CudaBackend::Impl::Recorded final : public Prepared {
 public:
  Recorded(Impl& backend, std::span<const Transfer> transfers)
      : backend_(backend), kept_(transfers) {
    const std::shared_ptr<Dispatcher> dispatcher = backend.dispatcher();
    dispatcher->sorter.sort(kept_.get(), backend.machine.options().devices.front(), false);
    is_staged_ = !dispatcher->sorter.staged.empty();
    if (!is_staged_) programs_ = dispatcher->record();
  }

  void submit(Stream stream) override {
    const Named named("copyplan replay");
    const Queue queue = backend_.machine.queue_of(stream);
    const OnDevice guard = backend_.machine.enter(queue.device);
    const bool capturing = queue.is_capturing();
    const auto is_elsewhere = [&](const cuda::Program& program) {
      return program.lane.device != queue.device;
    };
    if (is_staged_ || (capturing && std::ranges::any_of(programs_, is_elsewhere))) {
      backend_.submit(kept_.get(), queue);
    } else {
      backend_.dispatcher()->replay(programs_, queue, capturing);
    }
  }

 private:
  Impl& backend_;
  detail::KeptTransfers kept_;
  bool is_staged_ = false;
  std::vector<cuda::Program> programs_;
};

CudaBackend::CudaBackend(CudaOptions options) : impl_(std::make_unique<Impl>(std::move(options))) {}
CudaBackend::~CudaBackend() = default;

int CudaBackend::device_count() noexcept {
  int count = 0;
  return cuda::worked(cudaGetDeviceCount(&count)) ? count : 0;
}

DeviceInfo CudaBackend::device_info(Memory memory) const {
  const int device = impl_->machine.device_of(memory);
  const OnDevice guard(device);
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
  const int device = impl_->machine.device_of(memory.is_gpu ? memory : gpu(0));
  if (bytes == 0) return {memory};
  if (bytes >= kByteLimit)
    detail::fail(ErrorCode::out_of_memory, memory, " has no room for ", bytes, " bytes");
  const OnDevice guard(device);
  impl_->machine.note_use(device);
  void* const data = memory.is_gpu ? cuda::allocate_on(device, bytes).release()
                                   : cuda::allocate_pinned(bytes).release();
  return {memory, data, bytes};
}

// CUDA itself would wait only for the device that owns the memory.
void CudaBackend::deallocate(const Storage& storage) noexcept {
  if (storage.data == nullptr) return;
  impl_->machine.synchronize();
  cuda::worked(storage.memory.is_gpu ? cudaFree(storage.data) : cudaFreeHost(storage.data));
}

void CudaBackend::register_host(const Source& memory) {
  if (memory.bytes == 0) return;
  const OnDevice guard(impl_->machine.device_of(gpu(0)));
  const cudaError_t status = cudaHostRegister(const_cast<void*>(memory.data), memory.bytes,
                                              cudaHostRegisterPortable | cudaHostRegisterMapped);
  if (status == cudaErrorHostMemoryAlreadyRegistered && !cuda::worked(status)) {
    detail::invalid("the memory is already pinned");
  }
  check(status, "pin ", memory.bytes, " bytes of host memory");
}

void CudaBackend::unregister_host(const Source& memory) noexcept {
  if (memory.bytes == 0) return;
  impl_->machine.synchronize();
  cuda::worked(cudaHostUnregister(const_cast<void*>(memory.data)));
}

Stream CudaBackend::create_stream(Memory memory) {
  return cuda::create_stream_on(impl_->machine.device_of(memory.is_gpu ? memory : gpu(0)))
      .release();
}

void CudaBackend::destroy_stream(Stream stream) noexcept {
  cuda::worked(cudaStreamDestroy(stream));
}

Fence CudaBackend::fence(Stream stream) {
  const Queue queue = impl_->machine.queue_of(stream);
  const OnDevice guard = impl_->machine.enter(queue.device);
  std::shared_ptr<EventSignal> signal = impl_->signals.borrow();
  signal->event.record(queue);
  return Fence(std::move(signal));
}

void CudaBackend::wait(Stream stream, const Fence& fence) {
  if (fence.signal() == nullptr) return;
  const auto* const signal = dynamic_cast<const EventSignal*>(fence.signal());
  if (signal == nullptr) detail::invalid("the fence is not one of this backend's");
  signal->event.hold_back(stream);
}

void CudaBackend::synchronize(Stream stream) { Queue{stream}.synchronize(); }

std::uint64_t CudaBackend::stream_id(Stream stream) { return Queue{stream}.id(); }

bool CudaBackend::is_capturing(Stream stream) { return Queue{stream}.is_capturing(); }

void CudaBackend::enqueue(std::span<const Transfer> transfers, Stream stream) {
  const Named named("copyplan submit");
  const Queue queue = impl_->machine.queue_of(stream);
  const OnDevice guard = impl_->machine.enter(queue.device);
  if (transfers.size() != 1 || !impl_->try_alone(transfers.front(), queue))
    impl_->submit(transfers, queue);
}

void CudaBackend::enqueue_fill(const Fill& fill, Stream stream) {
  const Named named("copyplan fill");
  cuda::Machine& machine = impl_->machine;
  const Queue queue = machine.queue_of(stream);
  const OnDevice guard = impl_->machine.enter(queue.device);
  const auto base = std::bit_cast<cuda::Address>(fill.to.data);
  if (!fill.to.memory.is_gpu) {
    const auto pinned = machine.pinned_around(base);
    if (pinned && pinned->to_mapped && base + fill.to.bytes <= pinned->addresses.end) {
      return fill_on_device(machine, fill, base + *pinned->to_mapped, queue);
    }
    return Backend::enqueue_fill(fill, stream);
  }
  const int device = machine.device_of(fill.to.memory);
  if (device == queue.device) return fill_on_device(machine, fill, base, queue);

  cuda::Event turn;
  turn.record(queue);
  {
    const OnDevice other(device);
    const cuda::StreamHandle beside = cuda::create_stream_on(device);
    turn.hold_back(beside.get());
    fill_on_device(machine, fill, base, {beside.get(), device});
    turn.record({beside.get(), device});
  }
  turn.hold_back(stream);
}

std::unique_ptr<Prepared> CudaBackend::record(std::span<const Transfer> transfers) {
  return std::make_unique<Impl::Recorded>(*impl_, transfers);
}

// A host's storage is looked at when it is sorted.
void CudaBackend::check_storage(const Source& storage) {
  if (!storage.memory.is_gpu) return;
  const int device = impl_->machine.device_of(storage.memory);
  const cudaPointerAttributes found = cuda::attributes_of(storage.data);
  if (found.type == cudaMemoryTypeManaged ||
      (found.type == cudaMemoryTypeDevice && found.device == device))
    return;
  detail::invalid("storage that claims to be in ", storage.memory, " is ",
                  found.type == cudaMemoryTypeDevice ? detail::text("on device ", found.device)
                                                     : "in the host's memory");
}

}  // namespace copyplan
