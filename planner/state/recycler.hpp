#pragma once

#include <array>
#include <bit>
#include <memory_resource>
#include <new>
#include <utility>

namespace copyplan::detail {

/// Scratch memory that keeps freed blocks for reuse, so a warm planner allocates nothing. The
/// standard pool would hand large blocks back, and costs more to make than a small plan takes.
class Recycler final : public std::pmr::memory_resource {
 public:
  Recycler() = default;
  Recycler(const Recycler&) = delete;
  Recycler& operator=(const Recycler&) = delete;
  ~Recycler() override {
    for (Block* block : free_) {
      while (block != nullptr) ::operator delete(std::exchange(block, block->next));
    }
  }

 private:
  struct Block {
    Block* next;
  };

  // Blocks are powers of two, from 16 bytes.
  static std::size_t size_class(std::size_t bytes) {
    return static_cast<std::size_t>(std::bit_width((bytes - 1) | 15));
  }

  // A planner that has met one huge problem must not keep its memory for good.
  static constexpr std::size_t kLargestKept = std::size_t{4} << 20;

  void* do_allocate(std::size_t bytes, std::size_t /*alignment*/) override {
    if (bytes > kLargestKept) return ::operator new(bytes);
    Block*& head = free_[size_class(bytes)];
    return head != nullptr ? std::exchange(head, head->next)
                           : ::operator new(std::size_t{1} << size_class(bytes));
  }
  void do_deallocate(void* block, std::size_t bytes, std::size_t /*alignment*/) override {
    if (bytes > kLargestKept) return ::operator delete(block);
    Block*& head = free_[size_class(bytes)];
    head = new (block) Block{head};
  }
  [[nodiscard]] bool do_is_equal(const memory_resource& other) const noexcept override {
    return this == &other;
  }

  std::array<Block*, 65> free_{};
};

}  // namespace copyplan::detail
