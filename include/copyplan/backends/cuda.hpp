#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "copyplan/backends/backend.hpp"

namespace copyplan {

struct CudaOptions {
  std::vector<int> devices{};  ///< The devices to use; by default all.
  /// How many memories `gpuN` to offer; by default one for each device. Memory N lives on device
  /// N modulo their number, so that one card can stand in for several.
  std::uint32_t memories = 0;
  bool copy_engines_only = false;  ///< No copy runs as a kernel.
  bool peer_access = true;         ///< Whether to enable it where it would help.
  /// The most of a GPU's resident threads that a kernel takes. A copy over the host link takes a
  /// small part of that.
  double gpu_share = 0.5;
  std::uint64_t ring_bytes = 32 << 20;  ///< Pinned memory that pageable copies pass through.
  /// Threads that copy pageable memory, the caller's included; by default 3/4 of the cores that the
  /// affinity and the CPU quota allow, up to 12.
  unsigned threads = 0;
};

struct DeviceInfo {
  int device = 0;
  std::string name;
  std::uint64_t total_bytes = 0;
  std::uint64_t free_bytes = 0;
};

/// Runs transfers on NVIDIA GPUs, each by the fastest mechanism: the copy engines, kernels for
/// small, strided, permuted and indexed copies, or a pinned ring for pageable memory.
///
/// A submission of device and pinned memory blocks only while its stream's queue is full. One with
/// pageable memory first waits for the stream; when it returns, pageable sources may be reused and
/// pageable destinations are written. The caller's current context is left as it was, and other
/// threads may capture graphs meanwhile.
class CudaBackend final : public Backend {
 public:
  /// Throws `unsupported` without a driver or a GPU.
  explicit CudaBackend(CudaOptions options = {});
  ~CudaBackend() override;

  /// Zero without a driver or a GPU.
  static int device_count() noexcept;
  [[nodiscard]] DeviceInfo device_info(Memory memory) const;
  /// Throws if this thread's latest kernel launch failed, and clears that error.
  static void check_launch(std::string_view kernel = "a kernel");

  [[nodiscard]] Topology topology() const override;
  [[nodiscard]] Storage allocate(Memory memory, std::uint64_t bytes) override;
  void deallocate(const Storage& storage) noexcept override;
  [[nodiscard]] Storage allocate_pooled(Memory memory, std::uint64_t bytes) override;
  void deallocate_idle(const Storage& storage) noexcept override;
  void register_host(const Source& memory) override;
  void unregister_host(const Source& memory) noexcept override;
  [[nodiscard]] Stream create_stream(Memory memory) override;
  void destroy_stream(Stream stream) noexcept override;
  [[nodiscard]] Fence fence(Stream stream) override;
  [[nodiscard]] Fence fence_since(Stream stream, std::uint64_t position) override;
  void wait(Stream stream, const Fence& fence) override;
  void synchronize(Stream stream) override;
  [[nodiscard]] std::uint64_t stream_id(Stream stream) override;
  [[nodiscard]] bool is_capturing(Stream stream) override;
  [[nodiscard]] bool failures_are_lasting() const override { return true; }
  [[nodiscard]] Sharing* sharing() override;

 private:
  void enqueue(std::span<const Transfer> transfers, Stream stream) override;
  void enqueue_fill(const Fill& fill, Stream stream) override;
  std::unique_ptr<Prepared> record(std::span<const Transfer> transfers) override;
  [[nodiscard]] bool resolves_indices() const override { return true; }
  void check_storage(const Source& storage) override;

  struct Impl;
  std::shared_ptr<Impl> impl_;  // Prepared submissions share it.
};

}  // namespace copyplan
