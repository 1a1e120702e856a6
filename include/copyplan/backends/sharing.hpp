#pragma once

#include <array>
#include <memory>
#include <optional>

#include "copyplan/backends/backend.hpp"

namespace copyplan {

/// What lets the processes of one machine read each other's device memory. A backend that can do
/// that gives one of these, and the MPI backend uses it.
class Sharing {
 public:
  using DeviceId = std::array<std::byte, 16>;
  using Handle = std::array<std::byte, 64>;
  /// Plain bytes, to be sent to another process.
  struct Offer {
    Handle allocation{};
    std::uint64_t offset = 0;  ///< Of the storage in it.
  };

  virtual ~Sharing() = default;

  /// The same in every process, however each numbers its devices.
  [[nodiscard]] virtual DeviceId device_id(Memory memory) = 0;
  /// Tells the allocation around a storage from any later one at its address. Zero if the storage
  /// is not in the GPU that it names.
  [[nodiscard]] virtual std::uint64_t allocation_id(const Source& storage) = 0;
  /// Nothing if the storage cannot be shared.
  [[nodiscard]] virtual std::optional<Offer> offer(const Source& storage) = 0;
  /// Maps another process's allocation while the result lives, or returns null. Unchecked transfers
  /// may then read it, as if it were in `reader`.
  [[nodiscard]] virtual std::shared_ptr<const void> open(const Handle& allocation,
                                                         Memory reader) = 0;
  /// The same memories and streams, with copies that do not wait for another process's turn on the
  /// GPU, as kernels do.
  [[nodiscard]] virtual Backend& without_kernels() = 0;
};

}  // namespace copyplan
