#pragma once

#include <deque>
#include <vector>

#include "copyplan/backends/backend.hpp"
#include "copyplan/testing/random.hpp"

namespace copyplan::testing {

/// Storage on a backend, with a shadow on the host that `memcpy` keeps as it should be.
class Rig {
 public:
  /// Where a host's storage comes from.
  enum class Pinning : std::uint8_t {
    allocated,
    pageable,
    registered,
    twice_registered,  ///< In two halves.
    half_registered,
  };

  Rig(Backend& tested, std::uint64_t seed) : backend(tested), random(seed) {}
  Rig(const Rig&) = delete;
  Rig& operator=(const Rig&) = delete;
  ~Rig();

  /// New storage with random contents.
  Storage add(Memory memory, std::uint64_t bytes, Pinning pinning = Pinning::allocated);
  /// New storage that begins with these bytes.
  Storage add_copy(Memory memory, std::span<const std::byte> bytes);
  Stream add_stream(Memory memory) { return streams_.emplace_back(backend, memory); }

  /// Does to the shadows what the work should do.
  /// Lists of indices on a GPU are in the rig's storage.
  void expect(std::span<const Transfer> transfers);
  void expect(const Fill& fill);
  void submit(std::span<const Transfer> transfers, Stream stream, Checks checks = Checks::all);
  void submit(const Transfer& transfer, Stream stream) { submit({&transfer, 1}, stream); }

  /// Waits for all streams, then throws unless every byte of every storage is as expected.
  void check();
  /// The same for one storage, with no wait.
  void compare(const Storage& storage);

  Backend& backend;
  Random random;

 private:
  struct Area {
    Storage storage;
    std::vector<std::byte> shadow;
    std::vector<std::byte> own;
    OwnedStorage allocated;
    std::array<Registration, 2> registrations;
  };

  std::byte* shadow_of(const void* address);

  std::deque<Area> areas_;
  std::vector<OwnedStream> streams_;
};

}  // namespace copyplan::testing
