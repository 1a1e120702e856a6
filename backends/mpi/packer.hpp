#pragma once

#include "copyplan/backends/host.hpp"

namespace copyplan::mpi {

/// The local backend of a rank that has only host memory. The other ranks have the other cores, so
/// the caller's thread copies alone.
class Packer final : public HostBackend {
 public:
  /// A name for staging memory, by which this backend knows bytes that another core reads next.
  static constexpr Memory kStaging = host(Memory::kUnnumbered - 1);

  Packer() : HostBackend({.threads = 1}) {}

 private:
  std::unique_ptr<Prepared> record(std::span<const Transfer> transfers) override;
};

}  // namespace copyplan::mpi
