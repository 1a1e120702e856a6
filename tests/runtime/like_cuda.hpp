#pragma once

#include "copyplan/backends/mock.hpp"

namespace copyplan {

/// The mock, with what only CUDA has.
class LikeCuda final : public Backend {
 public:
  explicit LikeCuda(MockBackend& inner) : mock(inner) {}

  MockBackend& mock;
  std::optional<Stream> capturing;

  [[nodiscard]] bool failures_are_lasting() const override { return true; }
  [[nodiscard]] bool is_capturing(Stream stream) override {
    return capturing && capturing->handle() == stream.handle();
  }

  [[nodiscard]] Topology topology() const override { return mock.topology(); }
  [[nodiscard]] Storage allocate(Memory memory, std::uint64_t bytes) override {
    return mock.allocate(memory, bytes);
  }
  void deallocate(const Storage& storage) noexcept override { mock.deallocate(storage); }
  void deallocate_idle(const Storage& storage) noexcept override { mock.deallocate_idle(storage); }
  [[nodiscard]] Stream create_stream(Memory memory) override { return mock.create_stream(memory); }
  void destroy_stream(Stream stream) noexcept override { mock.destroy_stream(stream); }
  [[nodiscard]] Fence fence(Stream stream) override { return mock.fence(stream); }
  void wait(Stream stream, const Fence& fence) override { mock.wait(stream, fence); }

 private:
  void enqueue(std::span<const Transfer> transfers, Stream stream) override {
    mock.submit(transfers, stream);
  }
};

}  // namespace copyplan
