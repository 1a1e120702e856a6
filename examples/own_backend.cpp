// A whole backend: it does its work at once, so it needs no streams or fences of its own.

#include <copyplan/testing/conformance.hpp>
#include <cstring>
#include <iostream>

using namespace copyplan;

class PlainBackend final : public Backend {
 public:
  [[nodiscard]] Topology topology() const override { return Topology({{host(), host(), 5, 10}}); }

  [[nodiscard]] Storage allocate(Memory memory, std::uint64_t bytes) override {
    void* const data = bytes < kMost ? ::operator new(bytes, kAlignment, std::nothrow) : nullptr;
    if (data == nullptr) throw Error(ErrorCode::out_of_memory, "the host is full");
    return {memory, data, bytes};
  }
  void deallocate(const Storage& storage) noexcept override {
    ::operator delete(storage.data, kAlignment);
  }

 private:
  static constexpr std::align_val_t kAlignment{256};
  static constexpr std::uint64_t kMost = std::uint64_t{1} << 40;

  void enqueue(std::span<const Transfer> transfers, Stream /*stream*/) override {
    for (const Transfer& transfer : transfers) {
      transfer.for_each_block([&](const Block& block) {
        std::memcpy(transfer.target(block.to), transfer.source(block.from), block.bytes);
      });
    }
  }
};

int main() {
  PlainBackend backend;
  int failures = 0;
  for (const auto& [name, failure] : testing::check_backend(backend)) {
    if (!failure.empty()) std::cout << name << ": " << failure << '\n', ++failures;
  }
  return failures == 0 ? 0 : 1;
}
