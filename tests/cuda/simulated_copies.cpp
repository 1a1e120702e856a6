// The simulated runtime's copy engines.

#include <cstring>

#include "cuda/simulated_state.hpp"

namespace copyplan::simulated {
namespace {

// As CUDA: an end is all in one allocation or in none, and a pageable source is read at once.
cudaError_t queue_copy(State& s, void* to, const void* from, const Pitched& shape,
                       cudaStream_t stream) {
  const auto straddles = [&](const void* data, Pitch pitch) {
    const auto& [width, rows, planes] = shape.extent;
    const auto first = std::bit_cast<std::uint64_t>(data);
    return s.find(first) !=
           s.find(first + (planes - 1) * pitch.plane + (rows - 1) * pitch.row + width - 1);
  };
  if (straddles(from, shape.from) || straddles(to, shape.to)) return cudaErrorInvalidValue;
  const auto work = [transfer = Transfer({{}, from, 0}, {{}, to, 0}, 0, 0,
                                         {shape.extent, shape.from, shape.to})] {
    transfer.for_each_block([&](const Block& block) {
      std::memcpy(transfer.target(block.to), transfer.source(block.from), block.bytes);
    });
  };
  const bool is_pageable = s.find(from) == nullptr || s.find(to) == nullptr;
  if (is_pageable && !s.allows_unsafe_call()) return cudaErrorStreamCaptureUnsupported;
  if (s.find(from) == nullptr) {
    if (shape.extent.dims() > 1) s.misuses.emplace_back("a strided copy from pageable memory");
    const auto* const first = static_cast<const std::byte*>(from);
    s.push(stream, [to, bytes = std::vector(first, first + shape.extent.width)] {
      std::ranges::copy(bytes, static_cast<std::byte*>(to));
    });
  } else {
    s.push(stream, work);
    if (s.find(to) == nullptr) s.finish(stream);
  }
  return cudaSuccess;
}

cudaError_t queue_pitched(State& s, const cudaPitchedPtr& to, const cudaPitchedPtr& from,
                          const cudaExtent& extent, cudaStream_t stream) {
  if (std::min(from.pitch, to.pitch) < extent.width || std::max(from.pitch, to.pitch) > INT32_MAX) {
    return cudaErrorInvalidPitchValue;
  }
  const auto plane = [](const cudaPitchedPtr& end) {  // CUDA keeps 32 bits of a plane's rows.
    return end.pitch * static_cast<std::uint32_t>(end.ysize);
  };
  return queue_copy(s, to.ptr, from.ptr,
                    {{extent.width, extent.height, extent.depth},
                     {from.pitch, plane(from)},
                     {to.pitch, plane(to)}},
                    stream);
}

cudaError_t check_peer_call(State& s, const void* to, int to_device, const void* from,
                            int from_device, cudaStream_t stream) {
  if (s.stream(stream).capture) return cudaErrorStreamCaptureUnsupported;
  return s.find(to)->owner == to_device && s.find(from)->owner == from_device
             ? cudaSuccess
             : cudaErrorInvalidValue;
}

[[maybe_unused]] cudaError_t check_batch_call(State& s, cudaStream_t stream) {
  if (!s.setup.has_batch_calls) return cudaErrorCallRequiresNewerDriver;
  return stream == nullptr || s.stream(stream).capture ? cudaErrorInvalidValue : cudaSuccess;
}

}  // namespace
}  // namespace copyplan::simulated

using namespace copyplan::simulated;

cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind,
                            cudaStream_t stream) {
  return call("cudaMemcpyAsync", true,
              [&](State& s) { return queue_copy(s, to, from, {{bytes}, {}, {}}, stream); });
}

cudaError_t cudaMemcpyPeerAsync(void* to, int to_device, const void* from, int from_device,
                                size_t bytes, cudaStream_t stream) {
  return call("cudaMemcpyPeerAsync", true, [&](State& s) {
    const cudaError_t status = check_peer_call(s, to, to_device, from, from_device, stream);
    return status != cudaSuccess ? status : queue_copy(s, to, from, {{bytes}, {}, {}}, stream);
  });
}

cudaError_t cudaMemcpy2DAsync(void* to, size_t to_pitch, const void* from, size_t from_pitch,
                              size_t width, size_t rows, cudaMemcpyKind, cudaStream_t stream) {
  return call("cudaMemcpy2DAsync", true, [&](State& s) {
    return queue_pitched(s, {to, to_pitch, width, rows},
                         {std::bit_cast<void*>(from), from_pitch, width, rows}, {width, rows, 1},
                         stream);
  });
}

cudaError_t cudaMemcpy3DAsync(const cudaMemcpy3DParms* p, cudaStream_t stream) {
  return call("cudaMemcpy3DAsync", true,
              [&](State& s) { return queue_pitched(s, p->dstPtr, p->srcPtr, p->extent, stream); });
}

cudaError_t cudaMemcpy3DPeerAsync(const cudaMemcpy3DPeerParms* p, cudaStream_t stream) {
  return call("cudaMemcpy3DPeerAsync", true, [&](State& s) {
    const cudaError_t status =
        check_peer_call(s, p->dstPtr.ptr, p->dstDevice, p->srcPtr.ptr, p->srcDevice, stream);
    return status != cudaSuccess ? status
                                 : queue_pitched(s, p->dstPtr, p->srcPtr, p->extent, stream);
  });
}

#if CUDART_VERSION >= 12080

#if CUDART_VERSION >= 13000
cudaError_t cudaMemcpyBatchAsync(void* const* to, const void* const* from, const size_t* sizes,
                                 size_t count, cudaMemcpyAttributes*, size_t*, size_t,
                                 cudaStream_t stream) {
#else
cudaError_t cudaMemcpyBatchAsync(void** to, void** from, size_t* sizes, size_t count,
                                 cudaMemcpyAttributes*, size_t*, size_t, size_t*,
                                 cudaStream_t stream) {
#endif
  return call("cudaMemcpyBatchAsync", true, [&](State& s) {
    cudaError_t status = check_batch_call(s, stream);
    for (size_t i = count; status == cudaSuccess && i-- > 0;)
      status = queue_copy(s, to[i], from[i], {{sizes[i]}, {}, {}}, stream);
    return status;
  });
}

cudaError_t cudaMemcpy3DBatchAsync(size_t count, cudaMemcpy3DBatchOp* operations,
#if CUDART_VERSION < 13000
                                   size_t*,
#endif
                                   unsigned long long, cudaStream_t stream) {
  return call("cudaMemcpy3DBatchAsync", true, [&](State& s) {
    const auto end = [](const cudaMemcpy3DOperand& o) {
      return cudaPitchedPtr{o.op.ptr.ptr, o.op.ptr.rowLength, 0, o.op.ptr.layerHeight};
    };
    cudaError_t status = check_batch_call(s, stream);
    for (size_t i = count; status == cudaSuccess && i-- > 0;) {
      status = queue_pitched(s, end(operations[i].dst), end(operations[i].src),
                             operations[i].extent, stream);
    }
    return status;
  });
}

#endif
