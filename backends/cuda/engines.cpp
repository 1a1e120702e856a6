#include "cuda/engines.hpp"

#include <algorithm>

namespace copyplan::cuda {
namespace {

bool is_peer(const EngineCopy& copy, bool capturing) {
  return copy.from_device != EngineCopy::kNotPeer && !capturing;
}

cudaPitchedPtr pitched(const std::byte* data, const Extent& extent, Pitch pitch) {
  return {const_cast<std::byte*>(data), pitch.row, extent.width,
          extent.planes > 1 ? pitch.plane / pitch.row : extent.rows};
}

cudaError_t issue_pitched(const EngineCopy& copy, cudaStream_t stream, bool capturing) {
  const auto& [extent, from, to] = copy.shape;
  const auto described = [&](auto parameters) {
    parameters.srcPtr = pitched(copy.from, extent, from);
    parameters.dstPtr = pitched(copy.to, extent, to);
    parameters.extent = {extent.width, extent.rows, extent.planes};
    return parameters;
  };
  if (is_peer(copy, capturing)) {
    cudaMemcpy3DPeerParms parameters = described(cudaMemcpy3DPeerParms{});
    parameters.srcDevice = copy.from_device;
    parameters.dstDevice = copy.to_device;
    return cudaMemcpy3DPeerAsync(&parameters, stream);
  }
  if (extent.planes == 1) {
    return cudaMemcpy2DAsync(copy.to, to.row, copy.from, from.row, extent.width, extent.rows,
                             cudaMemcpyDefault, stream);
  }
  cudaMemcpy3DParms parameters = described(cudaMemcpy3DParms{});
  parameters.kind = cudaMemcpyDefault;
  return cudaMemcpy3DAsync(&parameters, stream);
}

// The calls count a plane's pitch in rows, and cut that and other counts to 32 bits without a word.
constexpr std::uint64_t kMaxCount = INT32_MAX;

bool engines_take(const Extent& extent, Pitch pitch) {
  if (pitch.row < extent.width || std::max({pitch.row, extent.rows, extent.planes}) > kMaxCount)
    return false;
  const std::uint64_t plane_rows = pitch.plane / pitch.row;
  return extent.planes == 1 ||
         (pitch.plane % pitch.row == 0 && plane_rows >= extent.rows && plane_rows <= kMaxCount);
}

bool engines_take(const Pitched& shape) {
  return engines_take(shape.extent, shape.from) && engines_take(shape.extent, shape.to);
}

// A copy that no call takes goes as its planes, or as its rows, as many at once as will go.
void issue_one(const EngineCopy& copy, cudaStream_t stream, bool capturing) {
  const auto& [extent, from, to] = copy.shape;
  if (extent.dims() == 1) return check(issue_linear(copy, stream, capturing), "queue a copy");
  if (engines_take(copy.shape)) {
    return check(issue_pitched(copy, stream, capturing), "queue a strided copy");
  }
  EngineCopy part = copy;
  if (extent.planes > 1) {
    part.shape = {{extent.width, extent.rows}, {from.row}, {to.row}};
    for (std::uint64_t plane = 0; plane < extent.planes; ++plane) {
      part.from = copy.from + plane * from.plane;
      part.to = copy.to + plane * to.plane;
      issue_one(part, stream, capturing);
    }
    return;
  }
  const std::uint64_t step = extent.rows > kMaxCount ? kMaxCount : 1;
  for (std::uint64_t row = 0; row < extent.rows; row += step) {
    part.shape.extent.rows = std::min(step, extent.rows - row);
    part.from = copy.from + row * from.row;
    part.to = copy.to + row * to.row;
    issue_one(part, stream, capturing);
  }
}

}  // namespace

cudaError_t issue_linear(const EngineCopy& copy, cudaStream_t stream, bool capturing) {
  const std::uint64_t bytes = copy.shape.extent.width;
  return is_peer(copy, capturing)
             ? cudaMemcpyPeerAsync(copy.to, copy.to_device, copy.from, copy.from_device, bytes,
                                   stream)
             : cudaMemcpyAsync(copy.to, copy.from, bytes, cudaMemcpyDefault, stream);
}

#if CUDART_VERSION >= 12080

namespace {

// A driver that is older than the toolkit lacks the batch calls.
bool was_batched(cudaError_t status) {
  if (status == cudaErrorCallRequiresNewerDriver || status == cudaErrorNotSupported) {
    return worked(status);
  }
  check(status, "queue a batch of copies");
  return true;
}

}  // namespace

bool Engines::batch_linear(cudaStream_t stream) {
  targets_.clear();
  sources_.clear();
  sizes_.clear();
  for (const EngineCopy* copy : linear_) {
    targets_.push_back(copy->to);
    sources_.push_back(pitched(copy->from, {}, {}).ptr);
    sizes_.push_back(copy->shape.extent.width);
  }
  cudaMemcpyAttributes attributes{};
  attributes.srcAccessOrder = cudaMemcpySrcAccessOrderStream;
  std::array<std::size_t, 2> first_and_failed{};
  return was_batched(cudaMemcpyBatchAsync(targets_.data(), sources_.data(), sizes_.data(),
                                          sizes_.size(), &attributes, first_and_failed.data(), 1,
#if CUDART_VERSION < 13000
                                          &first_and_failed[1],
#endif
                                          stream));
}

bool Engines::batch_pitched(cudaStream_t stream) {
  operations_.clear();
  for (const EngineCopy* copy : pitched_) {
    const Extent& extent = copy->shape.extent;
    const auto operand = [](const cudaPitchedPtr& end) {
      cudaMemcpy3DOperand made{};
      made.type = cudaMemcpyOperandTypePointer;
      made.op.ptr = {end.ptr, end.pitch, end.ysize, {}};
      return made;
    };
    operations_.push_back({operand(pitched(copy->from, extent, copy->shape.from)),
                           operand(pitched(copy->to, extent, copy->shape.to)),
                           {extent.width, extent.rows, extent.planes},
                           cudaMemcpySrcAccessOrderStream,
                           0});
  }
  [[maybe_unused]] std::size_t failed = 0;
  return was_batched(cudaMemcpy3DBatchAsync(operations_.size(), operations_.data(),
#if CUDART_VERSION < 13000
                                            &failed,
#endif
                                            0, stream));
}

#endif

void Engines::issue(std::span<const EngineCopy> copies, cudaStream_t stream, bool capturing) {
  // The batch calls refuse the legacy stream, may be left out of a capture without a word, and are
  // faster only over the host link.
  const bool may_batch = !capturing && stream != nullptr && stream != cudaStreamLegacy;
  linear_.clear();
  pitched_.clear();
  for (const EngineCopy& copy : copies) {
    const bool is_linear = copy.shape.extent.dims() == 1;
    if (may_batch && copy.is_over_host_link && (is_linear || engines_take(copy.shape))) {
      (is_linear ? linear_ : pitched_).push_back(&copy);
    } else {
      issue_one(copy, stream, capturing);
    }
  }
#if CUDART_VERSION >= 12080
  if (linear_.size() > 1 && batch_linear(stream)) linear_.clear();
  if (pitched_.size() > 1 && batch_pitched(stream)) pitched_.clear();
#endif
  for (const EngineCopy* copy : linear_) issue_one(*copy, stream, capturing);
  for (const EngineCopy* copy : pitched_) issue_one(*copy, stream, capturing);
}

}  // namespace copyplan::cuda
