#pragma once

#include "copyplan/backends/backend.hpp"

namespace copyplan::mpi {

/// The local backend of a rank that has only host memory. The caller's thread copies, at once.
class HostBackend final : public Backend {
 public:
  /// A name for staging memory, by which this backend knows bytes that another core reads next.
  static constexpr Memory kStaging = host(Memory::kUnnumbered - 1);

  [[nodiscard]] Topology topology() const override { return {}; }
  [[nodiscard]] Storage allocate(Memory memory, std::uint64_t bytes) override;
  void deallocate(const Storage& storage) noexcept override;
  void synchronize(Stream /*stream*/) override {}

 private:
  void enqueue(std::span<const Transfer> transfers, Stream stream) override;
  std::unique_ptr<Prepared> record(std::span<const Transfer> transfers) override;
  void check_storage(const Source& storage) override;
};

}  // namespace copyplan::mpi
