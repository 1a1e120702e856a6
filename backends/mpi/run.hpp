#pragma once

#include "direct.hpp"
#include "program.hpp"
#include "session.hpp"

namespace copyplan::mpi {

/// An exchange, and the state of its latest run.
///
/// A checked run has a vote at its opening, on which exchange it is. That is counted while the
/// messages travel; their tags keep any other exchange from taking them. It has a second vote at
/// its close, on failures, only if some rank's copies can fail.
class Run {
 public:
  /// Collective. `subject` must be the same on all ranks, and `failure` is this rank's so far.
  Run(std::shared_ptr<Session> session, std::span<const MpiArray> arrays, std::uint64_t subject,
      Failure failure, bool runs_once);
  Run(const Run&) = delete;
  Run& operator=(const Run&) = delete;
  ~Run();

  /// With `is_beside`, its copies leave the stream free for the caller's later work.
  void start(Stream stream, Checks checks, bool is_beside);
  /// Returns whether the run is over. An error is kept for `throw_outcome`.
  bool advance(bool may_block);
  void finish();
  /// Throws the first error since the last call, if there was one.
  void throw_outcome();

 private:
  enum class Phase : std::uint8_t { idle, opening, moving, closing };

  void build(const Share& share);
  Stream stream_after(Stream callers, bool is_beside);
  bool is_opening_counted();
  void step(bool may_block);
  void end();

  std::shared_ptr<Session> session_;
  std::uint64_t number_ = 0;  // The same on all ranks.
  bool any_may_fail_ = false;
  Memory stream_memory_;  // That of the side stream.
  std::optional<OwnedStream> side_stream_;
  std::shared_ptr<OwnedStorage> staging_;
  Direct direct_;
  std::unique_ptr<Program> program_;

  Phase phase_ = Phase::idle;
  unsigned polls_ = 0;
  bool votes_at_close_ = false;
  Failure outcome_;
};

}  // namespace copyplan::mpi
