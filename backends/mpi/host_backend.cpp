#include "host_backend.hpp"

#include <cstring>
#include <new>

#include "copyplan/detail/fail.hpp"
#include "cuda/line_copy.hpp"

namespace copyplan::mpi {
namespace {

constexpr std::align_val_t kAlignment{256};
constexpr std::uint64_t kStreamedBytes = 128 << 10;

// Copies rows of `Half` to twice `Half` bytes by two moves that may overlap, where a call of memcpy
// would cost more than the bytes. With its own copy of the transfer, the compiler need not reload
// that after each store.
template <std::size_t Half>
void copy_narrow(const Transfer transfer) {  // NOLINT(performance-unnecessary-value-param)
  transfer.for_each_block([&](const Block& row) {
    const std::uint64_t rest = row.bytes - Half;
    std::memcpy(transfer.target(row.to), transfer.source(row.from), Half);
    std::memcpy(transfer.target(row.to + rest), transfer.source(row.from + rest), Half);
  });
}

// The staging memory's lines are in the cache of the rank that read the last message, and taking
// each back costs several times the copy. Streaming does not ask for them. It takes whole lines.
void pack_streaming(const Transfer& transfer) {
  transfer.for_each_block([&](const Block& block) {
    const std::byte* const from = transfer.source(block.from);
    if (block.bytes >= cuda::kLine && (block.to | block.bytes) % cuda::kLine == 0) {
      cuda::stream_lines(transfer.target(block.to), from, block.bytes, from);
    } else {
      std::memcpy(transfer.target(block.to), from, block.bytes);
    }
  });
  cuda::finish_streaming();
}

void copy_any(const Transfer& transfer) {
  transfer.for_each_block([&](const Block& block) {
    std::memcpy(transfer.target(block.to), transfer.source(block.from), block.bytes);
  });
}

}  // namespace

Storage HostBackend::allocate(Memory memory, std::uint64_t bytes) {
  void* const data = ::operator new(bytes, kAlignment, std::nothrow);
  if (data == nullptr) {
    detail::fail(ErrorCode::out_of_memory, "the host has no room for ", bytes, " bytes");
  }
  return {memory, data, bytes};
}

void HostBackend::deallocate(const Storage& storage) noexcept {
  ::operator delete(storage.data, kAlignment);
}

void HostBackend::enqueue(std::span<const Transfer> transfers, Stream /*stream*/) {
  for (const Transfer& transfer : transfers) {
    const Index width = transfer.shape.extent.width;  // Zero for a list.
    if (width < 4 || width > 32) {
      const bool streams = transfer.to.memory == kStaging && transfer.bytes() >= kStreamedBytes;
      streams ? pack_streaming(transfer) : copy_any(transfer);
    } else if (width <= 8) {
      copy_narrow<4>(transfer);
    } else if (width <= 16) {
      copy_narrow<8>(transfer);
    } else {
      copy_narrow<16>(transfer);
    }
  }
}

void HostBackend::check_storage(const Source& storage) {
  if (storage.memory.is_gpu) {
    detail::fail(ErrorCode::unsupported, "storage in ", storage.memory, " needs a local backend");
  }
}

}  // namespace copyplan::mpi
