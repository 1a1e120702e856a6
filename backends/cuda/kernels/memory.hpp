#pragma once

// The headers of this folder say what the kernels do, so that a CPU can run it too. launch.cu adds
// only the loops over blocks and the barriers.

#include <cstdint>
#include <cstring>

#include "copyplan/planner/range.hpp"

#ifdef __CUDA_ARCH__
#define COPYPLAN_UNROLL _Pragma("unroll")
#define COPYPLAN_DO_NOT_UNROLL _Pragma("unroll 1")
#else
#define COPYPLAN_UNROLL
#define COPYPLAN_DO_NOT_UNROLL
#endif
#ifdef __CUDACC__
#define COPYPLAN_KERNEL_CODE __device__ __forceinline__
#else
#define COPYPLAN_KERNEL_CODE inline
#endif

namespace copyplan::cuda {

using Address = std::uint64_t;

inline constexpr unsigned kWarp = 32;

/// The widest word that one instruction moves.
struct alignas(16) Wide {
  std::uint64_t low;
  std::uint64_t high;
};

/// Keeps the compiler from working out, ahead of a loop, what follows from a value. For each word
/// that would take a register, and there are none to spare.
COPYPLAN_KERNEL_CODE void forget([[maybe_unused]] std::uint32_t& value) {
#ifdef __CUDA_ARCH__
  asm volatile("" : "+r"(value));
#endif
}

#ifdef __CUDACC__

template <class Word>
COPYPLAN_KERNEL_CODE Word load(Address address) {
  return *reinterpret_cast<const Word*>(address);
}

/// Faster, for an address that is not in the kernel's parameter.
template <class Word>
COPYPLAN_KERNEL_CODE Word load_global(Address address) {
  __builtin_assume(__isGlobal(reinterpret_cast<const Word*>(address)));
  return load<Word>(address);
}

template <class Word>
COPYPLAN_KERNEL_CODE void store(Address address, Word value) {
  auto* const word = reinterpret_cast<Word*>(address);
  __builtin_assume(__isGlobal(word));
  *word = value;
}

/// These two are atomic, and return the value before.
COPYPLAN_KERNEL_CODE std::uint64_t store_if_zero(Address address, std::uint64_t value) {
  return atomicCAS(reinterpret_cast<unsigned long long*>(address), 0, value);
}
COPYPLAN_KERNEL_CODE std::uint64_t store_if_greater(Address address, std::uint64_t value) {
  return atomicMax(reinterpret_cast<unsigned long long*>(address), value);
}

#else

/// Where the CPU finds an aligned word that a kernel addresses. A program that runs the kernels on
/// the CPU defines it.
void* word_on_host(Address address, std::size_t bytes);

template <class Word>
Word load(Address address) {
  Word word;
  std::memcpy(&word, word_on_host(address, sizeof(word)), sizeof(word));
  return word;
}

template <class Word>
Word load_global(Address address) {
  return load<Word>(address);
}

template <class Word>
void store(Address address, Word value) {
  std::memcpy(word_on_host(address, sizeof(value)), &value, sizeof(value));
}

inline std::uint64_t store_if_zero(Address address, std::uint64_t value) {
  const auto before = load<std::uint64_t>(address);
  if (before == 0) store(address, value);
  return before;
}
inline std::uint64_t store_if_greater(Address address, std::uint64_t value) {
  const auto before = load<std::uint64_t>(address);
  if (value > before) store(address, value);
  return before;
}

#endif

}  // namespace copyplan::cuda
