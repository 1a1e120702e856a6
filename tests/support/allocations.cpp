#include "support/allocations.hpp"

#include <malloc.h>

#include <algorithm>
#include <cstdlib>
#include <new>
#include <utility>

namespace {

constexpr std::uint64_t kNever = ~std::uint64_t{0};
thread_local std::uint64_t made = 0;
thread_local std::int64_t live = 0;
thread_local std::int64_t peak = 0;
thread_local std::uint64_t first_failure = kNever;
thread_local std::uint64_t last_failure = kNever;

// With the word that malloc keeps before it.
std::int64_t size_of(void* block) {
  return block == nullptr ? 0 : static_cast<std::int64_t>(malloc_usable_size(block) + 8);
}

void* allocate(std::size_t bytes, std::size_t alignment) noexcept {
  const std::uint64_t number = made++;
  void* block = nullptr;
  if ((number >= first_failure && number <= last_failure) || bytes >> 40 != 0 ||
      posix_memalign(&block, std::max(alignment, sizeof(void*)), std::max<std::size_t>(bytes, 1)) !=
          0) {
    return nullptr;
  }
  peak = std::max(peak, live += size_of(block));
  return block;
}

void* or_throw(void* block) { return block != nullptr ? block : throw std::bad_alloc(); }

void release(void* block) noexcept {
  live -= size_of(block);
  std::free(block);
}

}  // namespace

void* operator new(std::size_t bytes) { return or_throw(allocate(bytes, 16)); }
void* operator new(std::size_t bytes, const std::nothrow_t& /*tag*/) noexcept {
  return allocate(bytes, 16);
}
void* operator new(std::size_t bytes, std::align_val_t to) {
  return or_throw(allocate(bytes, static_cast<std::size_t>(to)));
}
void* operator new(std::size_t bytes, std::align_val_t to, const std::nothrow_t& /*tag*/) noexcept {
  return allocate(bytes, static_cast<std::size_t>(to));
}
void operator delete(void* block) noexcept { release(block); }
void operator delete(void* block, std::size_t /*bytes*/) noexcept { release(block); }
void operator delete(void* block, std::align_val_t /*to*/) noexcept { release(block); }
void operator delete(void* block, std::size_t /*bytes*/, std::align_val_t /*to*/) noexcept {
  release(block);
}

namespace copyplan::allocations {

std::uint64_t count() { return made; }
std::int64_t live_bytes() { return live; }
std::int64_t take_peak() { return std::exchange(peak, live); }

Failure::Failure(std::uint64_t successes, bool for_good) : at_(made + successes) {
  first_failure = at_;
  last_failure = for_good ? kNever : at_;
}
Failure::~Failure() { first_failure = kNever; }

}  // namespace copyplan::allocations
