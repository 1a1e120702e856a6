#include "cuda/host_copier.hpp"

#include <algorithm>
#include <chrono>
#include <cstring>

#include "cuda/tune.hpp"

namespace copyplan::cuda {
namespace {

constexpr std::uint64_t kGrainBytes = 64 << 10;
constexpr std::uint64_t kRowWeight = 128;  // A scattered row costs a cache miss, however short.
constexpr std::size_t kAhead = 8;          // Rows whose misses are started early.

void pause() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#else
  std::this_thread::yield();
#endif
}

}  // namespace

void HostWork::clear() {
  runs_.clear();
  grain_ends_.clear();
  weight_ = 0;
}

void HostWork::push(const Rows& rows) {
  runs_.push_back(rows);
  weight_ += (rows.width + kRowWeight) * rows.count;
  if (weight_ < kGrainBytes) return;
  grain_ends_.push_back(runs_.size());
  weight_ = 0;
}

void HostWork::add(const std::byte* from, std::byte* to, std::uint64_t bytes) {
  for (std::uint64_t done = 0; done < bytes; done += kGrainBytes) {
    push({from + done, to + done, static_cast<std::uint32_t>(std::min(kGrainBytes, bytes - done)),
          1, 0, 0});
  }
}

void HostWork::add(const std::byte* from, std::byte* to, const Strided& shape) {
  const auto& [width, rows, planes] = shape.extent;
  const std::uint64_t step = kGrainBytes / (width + kRowWeight) + 1;
  for (std::uint64_t plane = 0; plane < planes; ++plane) {
    for (std::uint64_t row = 0; row < rows; row += step) {
      const std::byte* const source = from + plane * shape.from.plane + row * shape.from.row;
      std::byte* const target = to + plane * shape.to.plane + row * shape.to.row;
      if (step == 1) {
        add(source, target, width);
      } else {
        push({source, target, static_cast<std::uint32_t>(width),
              static_cast<std::uint32_t>(std::min(step, rows - row)), shape.from.row,
              shape.to.row});
      }
    }
  }
}

void HostWork::copy(std::size_t grain) const {
  const auto prefetch = [](const Rows& rows, std::uint64_t row) {
    for (std::uint64_t at = 0; at < std::min<std::uint64_t>(rows.width, 256); at += 64) {
      __builtin_prefetch(rows.from + row * rows.from_pitch + at);
      __builtin_prefetch(rows.to + row * rows.to_pitch + at, 1);
    }
  };
  const std::size_t stop = grain < grain_ends_.size() ? grain_ends_[grain] : runs_.size();
  for (std::size_t i = grain == 0 ? 0 : grain_ends_[grain - 1]; i < stop; ++i) {
    if (i + kAhead < stop) prefetch(runs_[i + kAhead], 0);
    const Rows rows = runs_[i];
    for (std::uint64_t row = 0; row < rows.count; ++row) {
      if (row + kAhead < rows.count) prefetch(rows, row + kAhead);
      std::memcpy(rows.to + row * rows.to_pitch, rows.from + row * rows.from_pitch, rows.width);
    }
  }
}

HostCopier::~HostCopier() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  wake_.notify_all();
}

bool HostCopier::copy_a_grain() {
  std::size_t left = unclaimed_.load(std::memory_order_relaxed);
  do {
    if (left == 0) return false;
  } while (!unclaimed_.compare_exchange_weak(left, left - 1, std::memory_order_acquire));
  work_->copy(work_->grains() - left);
  unfinished_.fetch_sub(1, std::memory_order_release);
  return true;
}

void HostCopier::help() {
  // Long enough to last from one slot of the ring to the next; waking takes tens of microseconds.
  const auto kPatience = std::chrono::microseconds(TUNE(PATIENCE, 200));
  using Clock = std::chrono::steady_clock;
  while (true) {
    for (auto busy = Clock::now(); Clock::now() - busy < kPatience; pause()) {
      if (copy_a_grain()) busy = Clock::now();
    }
    std::unique_lock lock(mutex_);
    ++sleepers_;
    wake_.wait(lock, [&] { return stopping_ || unclaimed_ > 0; });
    --sleepers_;
    if (stopping_) return;
    lock.unlock();
    // The helpers wake each other, which spares the caller all but one system call.
    wake_.notify_one();
    wake_.notify_one();
  }
}

void HostCopier::copy(const HostWork& work) {
  const std::size_t kWorthWaking = TUNE(WAKE, 8);
  const bool wants_help = work.grains() >= kWorthWaking;
  while (wants_help && helpers_.size() < helper_count_) helpers_.emplace_back([this] { help(); });
  work_ = &work;
  unfinished_ = work.grains();
  unclaimed_ = work.grains();
  if (wants_help && sleepers_ > 0) {
    {
      const std::lock_guard asleep_by_now(mutex_);
    }
    wake_.notify_one();
  }
  while (copy_a_grain()) {
  }
  for (unsigned spins = 0; unfinished_.load(std::memory_order_acquire) > 0; ++spins) {
    spins < 4096 ? pause() : std::this_thread::yield();
  }
}

}  // namespace copyplan::cuda
