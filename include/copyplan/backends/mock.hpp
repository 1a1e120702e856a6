#pragma once

#include <functional>
#include <map>
#include <memory>

#include "copyplan/backends/backend.hpp"

namespace copyplan {

struct MockOptions {
  Topology topology{};  ///< By default every memory exists and every pair is linked.
  std::map<Memory, std::uint64_t> capacity{};  ///< In bytes; by default unlimited.
  std::uint64_t seed = 1;                      ///< Chooses the order in which work runs.
};

/// A strict backend for tests without a GPU: code that passes on it should be right on one.
///
/// It moves real bytes between real allocations, which start as garbage. Work runs only when
/// somebody waits or polls, in a random order that streams and fences allow. It refuses a missing
/// link, storage that is not in the memory it names, and overlaps even where checks were waived.
class MockBackend final : public Backend {
 public:
  enum class Call : std::uint8_t {
    allocate,
    register_host,
    create_stream,
    submit,
    fill,
    fence,
    wait
  };
  enum class Fault : std::uint8_t {
    none,
    now,    ///< The call throws.
    later,  ///< A submission or fill is accepted, writes only some bytes, and fails its fence.
  };
  struct Counters {
    std::uint64_t submissions = 0;
    std::uint64_t copies = 0;  ///< Blocks, strided copies and indexed items.
    std::uint64_t bytes = 0;
    std::uint64_t allocations = 0;  ///< Those that are live.
    std::uint64_t allocated_bytes = 0;
    std::uint64_t registrations = 0;
    std::uint64_t queued = 0;  ///< Submissions, fills and kernels that have not run yet.
  };

  explicit MockBackend(MockOptions options = {});
  ~MockBackend() override;

  /// Queues a stand-in for a kernel. It must not call the backend. If it throws, its fence fails.
  void launch(Stream stream, std::function<void()> kernel);
  /// From now on, `decide` is asked at each call. It must not call the backend.
  void inject(std::function<Fault(Call)> decide);
  /// Runs all queued work.
  void drain();
  [[nodiscard]] Counters counters() const;

  [[nodiscard]] Topology topology() const override;
  [[nodiscard]] Storage allocate(Memory memory, std::uint64_t bytes) override;
  void deallocate(const Storage& storage) noexcept override;
  void deallocate_idle(const Storage& storage) noexcept override;
  void register_host(const Source& memory) override;
  void unregister_host(const Source& memory) noexcept override;
  [[nodiscard]] Stream create_stream(Memory memory) override;
  void destroy_stream(Stream stream) noexcept override;
  [[nodiscard]] Fence fence(Stream stream) override;
  void wait(Stream stream, const Fence& fence) override;
  [[nodiscard]] std::uint64_t position(Stream stream) override;
  [[nodiscard]] Fence fence_since(Stream stream, std::uint64_t position) override;

 private:
  void enqueue(std::span<const Transfer> transfers, Stream stream) override;
  void enqueue_fill(const Fill& fill, Stream stream) override;
  [[nodiscard]] bool resolves_indices() const override { return true; }

  struct Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace copyplan
