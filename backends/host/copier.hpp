#pragma once

#include <memory>

#include "host/work.hpp"

namespace copyplan::detail {

/// A few threads that share work with one caller at a time. They start at the first need, sleep
/// when idle, and start anew in a forked child.
class HostCopier {
 public:
  /// Lighter work is over before a thread has woken.
  static constexpr Index kWorthSharing = 192 << 10;

  /// The caller counts as one of the threads.
  explicit HostCopier(unsigned threads);
  HostCopier(const HostCopier&) = delete;
  HostCopier& operator=(const HostCopier&) = delete;
  ~HostCopier();

  /// Wakes the helpers if work of this weight is worth it, so that they are up when it comes.
  void expect(Index weight);
  /// Finishes the work before, and hands this to the helpers. It must stay as it is until then.
  void start(const Work& work);
  /// Joins in until the latest work is done.
  void finish() noexcept;
  void run(const Work& work) {
    start(work);
    finish();
  }

 private:
  class Crew;
  Crew& crew();

  unsigned threads_;
  unsigned forks_;  // As counted when the crew was made.
  std::unique_ptr<Crew> crew_;
};

}  // namespace copyplan::detail
