#pragma once

#include <deque>
#include <functional>
#include <vector>

#include "copyplan/backends/transfer.hpp"
#include "repeats.hpp"

namespace copyplan::detail {

/// Throws `invalid_argument` unless the lists are well formed, and those on the host in range.
void check_indices(const Indexing& indexing);

/// Fails for an index that was found out of range while its transfer ran.
[[noreturn]] void report_bad_index();

/// Makes index lists plain: in the host's memory, in range, and with no destination twice. The
/// items can then move in any order. Results borrow from this object until it is cleared.
class IndexResolver {
 public:
  /// Copies a list from a GPU to the host, and waits for that.
  using Fetch = std::function<void(const Transfer&)>;

  void clear() { used_lists_ = 0; }
  /// Does all of it for a submission, after clearing this object.
  std::span<const Transfer> resolve(std::span<const Transfer> transfers, const Fetch& fetch);

  /// Throws if a list that was on a GPU has an index out of range.
  Indexing on_host(Indexing indexing, const Fetch& fetch);
  /// These two take lists that are on the host and in range.
  [[nodiscard]] bool has_repeats(const Indexing& indexing);
  Indexing winners(const Indexing& indexing);

 private:
  std::span<Index> new_list(Index count);

  Repeats repeats_;
  std::deque<std::vector<Index>> lists_;
  std::size_t used_lists_ = 0;
  std::vector<Transfer> resolved_;
};

}  // namespace copyplan::detail
