#include "host/system.hpp"

#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <bit>
#include <cstdint>
#include <fstream>
#include <string>
#include <thread>

#ifdef __linux__
#include <sched.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>
#endif

namespace copyplan::detail {
namespace {

namespace fs = std::filesystem;

// Version 2 of control groups has both numbers in one file. "max" and -1 mean no quota.
std::optional<unsigned> quota_in(const fs::path& group) {
  std::int64_t quota = 0;
  std::int64_t period = 0;
  if (!(std::ifstream(group / "cpu.max") >> quota >> period)) {
    std::ifstream(group / "cpu.cfs_quota_us") >> quota;
    std::ifstream(group / "cpu.cfs_period_us") >> period;
  }
  if (quota <= 0 || period <= 0) return std::nullopt;
  return static_cast<unsigned>((quota + period - 1) / period);
}

unsigned cores_in_affinity() {
#ifdef __linux__
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof(allowed), &allowed) == 0) {
    return static_cast<unsigned>(CPU_COUNT(&allowed));
  }
#endif
  return std::thread::hardware_concurrency();
}

#ifdef __linux__
void* page_of(const std::byte* address) {
  const auto page_bytes = static_cast<std::uintptr_t>(sysconf(_SC_PAGESIZE));
  return const_cast<std::byte*>(address - std::bit_cast<std::uintptr_t>(address) % page_bytes);
}
#endif

}  // namespace

// Each line of the membership is "number:controllers:path". Version 2 names no controllers.
std::optional<unsigned> cpu_quota(const fs::path& membership, const fs::path& root) {
  std::optional<unsigned> tightest;
  std::ifstream in(membership);
  std::string number;
  std::string controllers;
  std::string path;
  while (std::getline(in, number, ':') && std::getline(in, controllers, ':') &&
         std::getline(in, path)) {
    const bool limits_cpu = ("," + controllers + ",").find(",cpu,") != std::string::npos;
    if (!controllers.empty() && !limits_cpu) continue;
    for (fs::path group = fs::path(path).relative_path();; group = group.parent_path()) {
      const std::optional<unsigned> quota = quota_in(root / controllers / group);
      if (quota && (!tightest || *quota < *tightest)) tightest = quota;
      if (group.empty()) break;
    }
  }
  return tightest;
}

unsigned usable_cores() {
  static const std::optional<unsigned> quota = cpu_quota();
  const unsigned cores = std::max(cores_in_affinity(), 1U);
  return std::min(cores, quota.value_or(cores));
}

unsigned fork_count() {
  static std::atomic<unsigned> forks = 0;
  [[maybe_unused]] static const int watching = pthread_atfork(nullptr, nullptr, [] { ++forks; });
  return forks.load(std::memory_order_relaxed);
}

// Since Linux 6.12, a waking thread with a short time slice takes the core from one with a longer
// slice. Its fair share stays the same. Older kernels ignore the request.
void ask_for_prompt_wakeups() {
#if defined(__linux__) && defined(SYS_sched_setattr)
  struct Attributes {  // The kernel's `sched_attr`, which older C libraries do not declare.
    std::uint32_t size = sizeof(Attributes);
    std::uint32_t policy = 0;
    std::uint64_t flags = 0;
    std::int32_t nice = 0;
    std::uint32_t priority = 0;
    std::uint64_t slice_ns = 0;
    std::uint64_t deadline = 0;
    std::uint64_t period = 0;
  } attributes;
  if (syscall(SYS_sched_getattr, 0, &attributes, sizeof(attributes), 0) != 0) return;
  if (attributes.policy != SCHED_OTHER) return;
  attributes.slice_ns = 100'000;
  syscall(SYS_sched_setattr, 0, &attributes, 0);
#endif
}

bool is_untouched([[maybe_unused]] const std::byte* address) {
#ifdef __linux__
  unsigned char is_resident = 1;
  return mincore(page_of(address), 1, &is_resident) == 0 && is_resident % 2 == 0;
#else
  return false;
#endif
}

// If the kernel is too old for this, the copy's own stores fault the pages in.
void populate([[maybe_unused]] std::span<std::byte> bytes) {
#ifdef MADV_POPULATE_WRITE
  auto* const first = static_cast<std::byte*>(page_of(bytes.data()));
  madvise(first, static_cast<std::size_t>(bytes.data() - first) + bytes.size(),
          MADV_POPULATE_WRITE);
#endif
}

}  // namespace copyplan::detail
