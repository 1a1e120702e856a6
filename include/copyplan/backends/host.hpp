#pragma once

#include <memory>

#include "copyplan/backends/backend.hpp"

namespace copyplan {

struct HostOptions {
  /// Threads that share a large copy, the caller's included. By default, one for each core that
  /// the process's affinity and CPU quota allow, up to 16.
  unsigned threads = 0;
};

/// Runs transfers within the host's memory, with a few threads and vector code. A submission has
/// finished when it returns, so streams and fences are not needed. It refuses GPU memory.
class HostBackend : public Backend {
 public:
  explicit HostBackend(HostOptions options = {});
  ~HostBackend() override;

  [[nodiscard]] unsigned threads() const;

  [[nodiscard]] Topology topology() const override;
  [[nodiscard]] Storage allocate(Memory memory, std::uint64_t bytes) override;
  void deallocate(const Storage& storage) noexcept override;
  void synchronize(Stream /*stream*/) override {}

 private:
  void enqueue(std::span<const Transfer> transfers, Stream stream) override;
  void check_storage(const Source& storage) override;

  struct Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace copyplan
