#pragma once

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <bit>
#include <cstring>
#include <map>

#include "common/fail.hpp"
#include "copyplan/backends/mock.hpp"
#include "copyplan/backends/sharing.hpp"
#include "kept_transfers.hpp"

namespace copyplan {

/// A stand-in for a GPU whose memory other processes can map. Its work runs as late as the mock's.
class SharedGpu final : public Backend, public Sharing {
 public:
  explicit SharedGpu(MockBackend& queues) : queues_(queues) {}

  Topology topology() const override { return {}; }
  Storage allocate(Memory memory, std::uint64_t bytes) override {
    if (bytes == 0) return {memory};
    const int file = memfd_create("gpu", 0);
    if (ftruncate(file, static_cast<off_t>(bytes)) != 0) detail::invalid("no room");
    void* const data = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    allocations_[static_cast<std::byte*>(data)] = {getpid(), file, bytes, ++last_id_};
    return {memory, data, bytes};
  }
  void deallocate(const Storage& storage) noexcept override {
    if (storage.data == nullptr) return;
    queues_.drain();
    close(allocations_.extract(static_cast<std::byte*>(storage.data)).mapped().file);
    munmap(storage.data, storage.bytes);
  }
  Stream create_stream(Memory memory) override { return queues_.create_stream(memory); }
  void destroy_stream(Stream stream) noexcept override { queues_.destroy_stream(stream); }
  Fence fence(Stream stream) override { return queues_.fence(stream); }
  void wait(Stream stream, const Fence& fence) override { queues_.wait(stream, fence); }
  Sharing* sharing() override { return this; }

  DeviceId device_id(Memory /*memory*/) override { return {static_cast<std::byte>(card)}; }
  std::uint64_t allocation_id(const Source& storage) override {
    const auto found = around(storage);
    return found == allocations_.end() ? 0 : found->second.id;
  }
  std::optional<Offer> offer(const Source& storage) override {
    if (!may_offer(storage)) return std::nullopt;
    const auto& [first, allocation] = *around(storage);
    Offer made{{}, static_cast<std::uint64_t>(static_cast<const std::byte*>(storage.data) - first)};
    std::memcpy(made.allocation.data(), &allocation, sizeof allocation);
    return made;
  }
  std::shared_ptr<const void> open(const Handle& handle, Memory /*reader*/) override {
    Allocation theirs{};
    std::memcpy(&theirs, handle.data(), sizeof theirs);
    const std::string path = detail::text("/proc/", theirs.process, "/fd/", theirs.file);
    const int file = sees_others ? ::open(path.c_str(), O_RDONLY) : -1;
    if (file < 0) return nullptr;
    void* const data = mmap(nullptr, theirs.bytes, PROT_READ, MAP_SHARED, file, 0);
    close(file);
    ++mappings;
    return std::shared_ptr<void>(data, [this, bytes = theirs.bytes](void* mapped) {
      munmap(mapped, bytes);
      --mappings;
    });
  }
  Backend& without_kernels() override {
    was_asked_for_no_kernels = true;
    return *this;
  }

  int card = 0;
  bool sees_others = true;
  std::function<bool(const Source&)> may_offer = [](const Source&) { return true; };
  int mappings = 0;
  int submissions = 0;
  bool was_asked_for_no_kernels = false;

 private:
  struct Allocation {
    pid_t process;
    int file;
    std::uint64_t bytes;
    std::uint64_t id;
  };
  using Allocations = std::map<const std::byte*, Allocation, std::greater<>>;

  Allocations::iterator around(const Source& storage) {
    const auto* const first = static_cast<const std::byte*>(storage.data);
    const auto found = allocations_.lower_bound(first);
    const bool is_inside =
        found != allocations_.end() && first < found->first + found->second.bytes;
    return is_inside ? found : allocations_.end();
  }

  void enqueue(std::span<const Transfer> transfers, Stream stream) override {
    ++submissions;
    queues_.launch(stream, [kept = std::make_shared<detail::KeptTransfers>(transfers)] {
      for (const Transfer& transfer : kept->get()) {
        transfer.for_each_block([&](const Block& block) {
          std::memcpy(transfer.target(block.to), transfer.source(block.from), block.bytes);
        });
      }
    });
  }

  MockBackend& queues_;
  Allocations allocations_;
  std::uint64_t last_id_ = 0;
};

}  // namespace copyplan
