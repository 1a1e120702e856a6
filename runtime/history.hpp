#pragma once

#include <deque>
#include <map>

#include "residents.hpp"

namespace copyplan::detail {

/// Work whose results others rely on: copies that were submitted, or the kernels of an access.
struct Work {
  std::vector<Touch> touches;
  Mark mark;
  std::uint64_t position = 0;  ///< Where in its stream it begins; see `Backend::position`.
  bool has_failed = false;     ///< Known without its fence.
};

/// The queued work that is not yet known to have succeeded: what new work must wait for, and what a
/// failure spoils.
class History {
 public:
  explicit History(Backend& backend) : backend_(backend) {}

  /// Adds the latest mark of each stream with work that a touch conflicts with.
  void find_conflicts(const Touch& touch, std::vector<Mark>& marks) const;

  /// Notes work that was just queued. It cannot be taken back, so this tries hard, and throws only
  /// if the order of work is lost. Returns the touches, which stay until the next call.
  /// `is_incomplete` says that its submission failed partway.
  std::span<const Touch> record(Work&& work, Stream stream, bool is_incomplete = false);

  /// For work that no fence can follow: what it writes is lost.
  static void lose(const Work& work) noexcept;

  /// Forgets finished work now and then. Throws if it finds a failure.
  void tidy();
  /// Throws if any work that has finished has failed.
  void check_finished();
  /// Those of all work, oldest first.
  [[nodiscard]] std::vector<Mark> marks() const;
  /// Waits for all work up to a mark. Throws if any has failed.
  void finish(const Mark& last);

  /// After a failure: waits for all work, and takes from the directories what the failure has
  /// spoilt, and all that was made from that. Sets `has_failed` of open work that has read any.
  void recover(std::span<Work* const> open);

 private:
  static void add_pending(Resident& resident, const Touch& touch, const Mark& mark) noexcept;
  [[nodiscard]] std::uint64_t oldest() const {
    return log_.empty() ? next_number_ : log_.front().mark.number;
  }

  Backend& backend_;
  std::deque<Work> log_;
  std::uint64_t next_number_ = 1;
  std::uint64_t next_tidy_ = 0;
};

/// A set of elements is kept as what the one replica of a directory holds.
Directory empty_set(const Shape& shape);
/// Waits, and says whether the work before the fence succeeded.
bool has_passed_well(const Fence& fence);
/// The replica no longer holds these. What only it held is noted as lost.
void take_spoilt(Resident& resident, const Ranges& spoilt);

/// Repeats a call that must not be given up lightly. The last failure is passed on.
template <class Call>
auto insist(Call call) {
  constexpr int kTries = 16;
  for (int tries = 1;; ++tries) {
    try {
      return call();
    } catch (const std::exception&) {
      if (tries == kTries) throw;
    }
  }
}

}  // namespace copyplan::detail
