#pragma once

#include <vector>

#include "host/copy.hpp"
#include "pieces.hpp"

namespace copyplan::detail {

/// Work that any threads can share, cut into grains of about equal length.
class Work {
 public:
  virtual ~Work() = default;
  [[nodiscard]] virtual Index grains() const = 0;
  virtual void run(Index grain) const noexcept = 0;
};

/// About how long a transfer takes the CPU, counted in contiguous bytes. A list is only sampled.
Index weight_of(const Transfer& transfer);

/// Transfers within the host's memory. No two items may have the same destination.
class CopyWork final : public Work {
 public:
  static constexpr Index kGrainWeight = 64 << 10;

  void clear();
  /// The transfer's lists are borrowed until the work has been run.
  void add(const Transfer& transfer);

  [[nodiscard]] Index grains() const override { return ends_.empty() ? 0 : ends_.back(); }
  void run(Index grain) const noexcept override;

  Stores stores = Stores::cached;

 private:
  void add_list(const Transfer& transfer);
  void push(const Transfer& transfer, const Cut& cut);

  std::vector<Pieces> tasks_;  // Each piece is a grain.
  std::vector<Index> ends_;    // Of each task's grains.
};

/// Has the system give memory to a large destination that has never been touched. Threads that
/// copy side by side would fault on the same pages and page tables, and wait for each other.
class PageWork final : public Work {
 public:
  /// It has no grains unless the transfer fills such a destination without gaps.
  explicit PageWork(const Transfer& transfer);

  [[nodiscard]] Index grains() const override;
  void run(Index grain) const noexcept override;

 private:
  std::span<std::byte> bytes_;
};

}  // namespace copyplan::detail
