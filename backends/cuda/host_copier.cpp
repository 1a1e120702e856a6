#include "cuda/host_copier.hpp"

#include <algorithm>
#include <chrono>

#include "host/processor.hpp"

namespace copyplan::cuda {
using namespace detail;

void HostWork::clear() {
  runs_.clear();
  grain_ends_.clear();
  weight_ = 0;
}

void HostWork::add_long(const std::byte* from, std::byte* to, std::uint64_t bytes) {
  // The rows begin at lines of the destination, so that none is written in two parts.
  const std::uint64_t head = (0 - std::bit_cast<std::uintptr_t>(to)) % kCacheLine;
  const std::uint64_t rows = (bytes - head) / kRowBytes;
  const std::uint64_t tail = head + rows * kRowBytes;
  if (head > 0) add(from, to, head);
  add(from + head, to + head, {{kRowBytes, rows}, {kRowBytes}, {kRowBytes}});
  if (tail < bytes) add(from + tail, to + tail, bytes - tail);
}

void HostWork::add(const std::byte* from, std::byte* to, const Pitched& shape) {
  const auto& [width, rows, planes] = shape.extent;
  const std::uint64_t step = width > kRowBytes ? 1 : kGrainBytes / (width + kRowWeight) + 1;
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

void HostWork::prefetch() const {
  for (const Rows& rows : runs_) {
    for (std::uint64_t row = 0; row < rows.count; ++row) {
      prefetch_lines(rows.to + row * rows.to_pitch, rows.width);
    }
  }
}

// The misses of short rows are started some rows early, and those of a long one during the last.
void HostWork::copy(std::size_t grain) const {
  constexpr std::size_t kAhead = 8;
  constexpr std::uint32_t kShortRow = 512;
  const bool streams = may_stream_ && grains() > 2;
  const auto start = [&](const Rows& rows, std::uint64_t row) __attribute__((always_inline)) {
    if (rows.width > kShortRow) return;
    prefetch_lines(rows.from + row * rows.from_pitch, rows.width);
    if (!streams || rows.width < 2 * kCacheLine)
      prefetch_lines(rows.to + row * rows.to_pitch, rows.width);
  };
  const std::size_t stop = grain < grain_ends_.size() ? grain_ends_[grain] : runs_.size();
  for (std::size_t i = grain == 0 ? 0 : grain_ends_[grain - 1]; i < stop; ++i) {
    if (i + kAhead < stop) start(runs_[i + kAhead], 0);
    const Rows rows = runs_[i];
    const std::byte* const after = runs_[std::min(i + 1, stop - 1)].from;
    for (std::uint64_t row = 0; row < rows.count; ++row) {
      if (row + kAhead < rows.count) start(rows, row + kAhead);
      std::byte* const to = rows.to + row * rows.to_pitch;
      const std::byte* const from = rows.from + row * rows.from_pitch;
      const std::byte* const next = row + 1 < rows.count ? from + rows.from_pitch : after;
      if (streams && rows.width >= 2 * kCacheLine) {
        stream_lines(to, from, rows.width, next);
      } else {
        if (rows.width > kShortRow) prefetch_lines(next, 4 * kCacheLine);
        std::memcpy(to, from, rows.width);
      }
    }
  }
  if (streams) finish_streaming();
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
  constexpr std::chrono::microseconds kPatience{200};
  using Clock = std::chrono::steady_clock;
  while (true) {
    for (auto busy = Clock::now(); Clock::now() - busy < kPatience; detail::pause()) {
      if (copy_a_grain()) busy = Clock::now();
    }
    std::unique_lock lock(mutex_);
    const std::uint64_t seen = calls_;
    ++sleepers_;
    wake_.wait(lock, [&] { return stopping_ || calls_ != seen; });
    --sleepers_;
    if (stopping_) return;
    lock.unlock();
    // The helpers wake each other, which spares the caller all but one system call.
    wake_.notify_one();
    wake_.notify_one();
  }
}

void HostCopier::expect(std::uint64_t bytes, std::uint64_t rows) {
  constexpr std::uint64_t kWorthWaking = 192 << 10;
  if (bytes + rows * HostWork::kRowWeight < kWorthWaking) return;
  while (helpers_.size() < helper_count_) helpers_.emplace_back([this] { help(); });
  if (sleepers_ == 0) return;
  {
    const std::lock_guard lock(mutex_);
    ++calls_;
  }
  wake_.notify_one();
}

void HostCopier::start(const HostWork& work) {
  finish();
  if (work.grains() > helper_count_) expect(work.grains() * HostWork::kGrainBytes, 0);
  work_ = &work;
  unfinished_ = work.grains();
  unclaimed_ = work.grains();
}

void HostCopier::finish() noexcept {
  while (copy_a_grain()) {
  }
  for (unsigned spins = 0; unfinished_.load(std::memory_order_acquire) > 0; ++spins) {
    spins < 4096 ? detail::pause() : std::this_thread::yield();
  }
}

}  // namespace copyplan::cuda
