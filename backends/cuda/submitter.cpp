#include "cuda/submitter.hpp"

#include "common/borrowed.hpp"

namespace copyplan::cuda {
namespace {

[[noreturn]] void refuse_capture() {
  detail::fail(ErrorCode::unsupported,
               "a copy that the CPU takes part in cannot be captured in a graph; pin or register "
               "its host memory");
}

}  // namespace

// One contiguous copy goes straight to CUDA, if CUDA will take it.
bool Submitter::try_alone(const Transfer& transfer, const Queue& queue) {
  if (transfer.blocks.size() > 1 || transfer.shape.dims() > 1 || transfer.indexing) return false;
  const Block block = transfer.is_list()
                          ? transfer.blocks.front()
                          : Block{transfer.from_offset, transfer.to_offset, transfer.shape.bytes()};
  Group group{route_of(machine_, transfer), block.bytes};
  if (block.bytes == 0 || group.route == Route::host) return false;
  const EngineCopy copy =
      engine_copy(machine_, transfer, block.from, block.to, {{block.bytes}, {}, {}});
  const bool is_upload = group.route == Route::upload;
  if (copy.is_over_host_link) {
    group.pageable = !Machine::is_pinned(is_upload ? copy.from : copy.to);
  }
  if (choose(group) != Mechanism::engine) return false;
  if (group.route == Route::peer) {
    // Asking enables peer access, without which CUDA would copy through the host.
    if (!machine_.reaches(copy.from_device, copy.to_device)) {
      machine_.reaches(copy.to_device, copy.from_device);
    }
  }
  machine_.note_use(queue.device);
  if (group.pageable)
    return Machine::try_pageable(copy.to, copy.from, block.bytes, is_upload, queue.stream);
  const bool capturing = copy.from_device != EngineCopy::kNotPeer && queue.is_capturing();
  const cudaError_t status = issue_linear(copy, queue.stream, capturing);
  // That is its answer to a copy across the end of a registration.
  if (status == cudaErrorInvalidValue && copy.is_over_host_link) return worked(status);
  check(status, "queue a copy");
  return true;
}

void Submitter::submit(std::span<const Transfer> transfers, const Queue& queue) {
  if (transfers.size() == 1 && try_alone(transfers.front(), queue)) return;
  const bool capturing = queue.is_capturing();
  const std::shared_ptr<Dispatcher> own = dispatcher();
  own->sorter.sort(transfers, queue.device, capturing);
  if (!own->sorter.unreadable.empty()) {
    if (capturing) refuse_capture();
    return submit_with_lists_on_host(transfers, own->sorter.unreadable, queue);
  }
  const std::span<const Transfer* const> staged = own->sorter.staged;
  if (own->sorter.any_pageable) {
    if (capturing) refuse_capture();
    queue.catch_up();  // The CPU is not in the stream, so it must catch up with it.
  }
  const bool may_fault = own->sorter.any_gpu_list;
  own->submit(queue, capturing, may_fault ? faults->issue(queue, capturing) : IndexFaults::Slip{});
  if (staged.empty()) return;
  const Named named("copyplan pageable ring");
  ring_.move(staged, queue);
}

// Downloads the indices of some of the transfers, and waits for them.
void Submitter::submit_with_lists_on_host(std::span<const Transfer> transfers,
                                          std::span<const Transfer* const> unreadable,
                                          const Queue& queue) {
  const auto fetch = [&](const Transfer& download) {
    submit({&download, 1}, queue);
    queue.synchronize();
  };
  const detail::Borrowed<detail::IndexResolver> resolver;
  resolver->clear();
  std::vector<Transfer> readable(transfers.begin(), transfers.end());
  Indexing given;
  Indexing fetched;
  for (const Transfer* transfer : unreadable) {
    if (*transfer->indexing != given) fetched = resolver->on_host(*transfer->indexing, fetch);
    given = *transfer->indexing;
    readable[static_cast<std::size_t>(transfer - transfers.data())].indexing = fetched;
  }
  submit(readable, queue);
}

}  // namespace copyplan::cuda
