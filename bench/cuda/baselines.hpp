#pragma once

#include "cuda/arenas.hpp"

namespace copyplan::bench {

/// The ways that CUDA itself offers. Their lists of addresses are made before the clock starts.
class Baselines {
 public:
  Baselines(CudaBackend& backend, cudaStream_t stream) : backend_(backend), stream_(stream) {}

  void load(const Work& work) {
    work_ = &work;
    sources_.clear();
    targets_.clear();
    sizes_.clear();
    for (const Transfer& transfer : work.transfers) {
      transfer.for_each_block([&](const Block& block) {
        sources_.push_back(std::bit_cast<void*>(transfer.source(block.from)));
        targets_.push_back(transfer.target(block.to));
        sizes_.push_back(block.bytes);
      });
    }
  }

  [[nodiscard]] std::size_t runs() const { return sizes_.size(); }

  void loop() {
    for (std::size_t i = 0; i < runs(); ++i) {
      must(cudaMemcpyAsync(targets_[i], sources_[i], sizes_[i], cudaMemcpyDefault, stream_));
    }
  }

  /// With the upload of its table. It cannot reach pageable memory.
  void cub() {
    auto* const table = static_cast<std::byte*>(table_.get().data);
    std::memcpy(table, sources_.data(), 8 * runs());
    std::memcpy(table + 8 * runs(), targets_.data(), 8 * runs());
    std::memcpy(table + 16 * runs(), sizes_.data(), 8 * runs());
    must(cudaMemcpyAsync(device_table_.get().data, table, 24 * runs(), cudaMemcpyDefault, stream_));
    launch_cub(scratch_.get().data, scratch_.get().bytes, device_table_.get().data, runs(),
               stream_);
  }

  void pitched() {
    for (const Transfer& t : work_->transfers) {
      const auto [extent, from, to] = *t.shape.pitched();
      if (extent.planes > 1) {
        cudaMemcpy3DParms call{};
        call.srcPtr = {std::bit_cast<void*>(t.source(t.from_offset)), from.row, extent.width,
                       from.plane / from.row};
        call.dstPtr = {t.target(t.to_offset), to.row, extent.width, to.plane / to.row};
        call.extent = {extent.width, extent.rows, extent.planes};
        call.kind = cudaMemcpyDefault;
        must(cudaMemcpy3DAsync(&call, stream_));
      } else {
        must(cudaMemcpy2DAsync(t.target(t.to_offset), std::max(to.row, extent.width),
                               t.source(t.from_offset), std::max(from.row, extent.width),
                               extent.width, extent.rows, cudaMemcpyDefault, stream_));
      }
    }
  }

#if CUDART_VERSION >= 13000
  void batch() {
    cudaMemcpyAttributes attributes{};
    attributes.srcAccessOrder = cudaMemcpySrcAccessOrderStream;
    std::size_t first = 0;
    must(cudaMemcpyBatchAsync(targets_.data(), sources_.data(), sizes_.data(), runs(), &attributes,
                              &first, 1, stream_));
  }

  void pitched_batch() {
    std::array<cudaMemcpy3DBatchOp, 6> operations{};
    std::size_t count = 0;
    for (const Transfer& t : work_->transfers) {
      const Extent extent = t.shape.pitched()->extent;
      const auto operand = [&](const void* data, Pitch pitch) {
        cudaMemcpy3DOperand made{};
        made.type = cudaMemcpyOperandTypePointer;
        made.op.ptr = {std::bit_cast<void*>(data),
                       pitch.row,
                       extent.planes > 1 ? pitch.plane / pitch.row : 0,
                       {}};
        return made;
      };
      operations.at(count++) = {operand(t.source(t.from_offset), t.shape.pitched()->from),
                                operand(t.target(t.to_offset), t.shape.pitched()->to),
                                {extent.width, extent.rows, extent.planes},
                                cudaMemcpySrcAccessOrderStream,
                                0};
    }
    must(cudaMemcpy3DBatchAsync(count, operations.data(), 0, stream_));
  }
#endif

 private:
  CudaBackend& backend_;
  cudaStream_t stream_;
  OwnedStorage table_{backend_, host(), 8 * kMiB};
  OwnedStorage device_table_{backend_, gpu(0), 8 * kMiB};
  OwnedStorage scratch_{backend_, gpu(0), 64 * kMiB};
  const Work* work_ = nullptr;
  std::vector<void*> sources_;
  std::vector<void*> targets_;
  std::vector<std::size_t> sizes_;
};

}  // namespace copyplan::bench
