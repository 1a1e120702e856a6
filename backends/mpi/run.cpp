#include "run.hpp"

#include "common/fail.hpp"

namespace copyplan::mpi {

Run::Run(std::shared_ptr<Session> session, std::span<const MpiArray> arrays, std::uint64_t subject,
         Failure failure, bool runs_once)
    : session_(std::move(session)),
      stream_memory_(session_->options.staging),
      direct_(session_->local.sharing()) {
  Communicator& communicator = session_->communicator;
  std::optional<Share> share;
  failure.attempt([&] { share.emplace(arrays, communicator.rank(), communicator.ranks()); });
  const std::optional<Memory> gpu = share ? gpu_of(share->parcels) : std::nullopt;
  const bool might_share = session_->options.share_memory && session_->local.sharing() != nullptr;
  const Verdict verdict = session_->agree(
      {.subject = subject, .may_fail = !session_->is_synchronous, .has_gpu = gpu && might_share},
      failure);

  number_ = ++session_->exchanges;
  any_may_fail_ = verdict.any_may_fail;
  stream_memory_ = gpu.value_or(stream_memory_);
  // NOLINTBEGIN(bugprone-unchecked-optional-access): without a share, all ranks have thrown.
  if (verdict.any_has_gpu) direct_.arrange(communicator, share->parcels, runs_once);
  failure.attempt([&] { build(*share); });
  // NOLINTEND(bugprone-unchecked-optional-access)
  session_->agree({.subject = subject}, failure);
}

Run::~Run() {
  if (is_running()) finish();
  if (session_->running == this) session_->running = nullptr;
}

void Run::build(const Share& share) {
  Session& session = *session_;
  const bool avoids_kernels = direct_.avoids_kernels();
  const Routes routes(share.parcels, session.communicator.rank(), session.options, avoids_kernels);
  const StagingSizes sizes(share, routes.pieces, session.options.staging_bytes);
  staging_ = session.staging_of(sizes.out + sizes.in);
  program_ = std::make_unique<Program>(
      session.communicator,
      avoids_kernels ? session.local.sharing()->without_kernels() : session.local,
      session.is_synchronous, make_tasks(share.parcels, routes.pieces, *staging_, sizes),
      session.communicator.tag_of(number_));
}

// The stream that the run's copies go on.
Stream Run::stream_after(Stream callers, bool is_beside) {
  Backend& local = session_->local;
  if (local.is_capturing(callers)) {
    detail::fail(ErrorCode::unsupported, "an exchange between ranks cannot be captured in a graph");
  }
  if (!is_beside) return callers;
  if (!side_stream_) side_stream_.emplace(local, stream_memory_);
  local.wait(side_stream_->get(), local.fence(callers));
  return side_stream_->get();
}

void Run::start(Stream stream, Checks checks, bool is_beside) {
  session_->settle();
  const bool is_checked = checks == Checks::all;
  if (is_checked) session_->ballot.cast({.subject = number_});
  Failure failure;
  Stream own_stream;
  if (!session_->is_synchronous) {
    failure.attempt([&] {
      own_stream = stream_after(stream, is_beside);
      direct_.check_lent();
    });
  }
  program_->start(own_stream, std::move(failure));
  phase_ = is_checked ? Phase::opening : Phase::moving;
  polls_ = 0;
  votes_at_close_ = is_checked && any_may_fail_;
  session_->running = this;
}

// A message that has arrived shows that its sender runs this exchange. So a short run looks at the
// votes only at its end, and only at those of ranks that it has not heard from.
bool Run::is_opening_counted() {
  constexpr unsigned kPollsPerLook = 64;
  // It must not block: a message that it waited for might never come.
  if (program_->advance(false)) return session_->ballot.is_counted(program_->senders());
  return ++polls_ % kPollsPerLook == 0 && session_->ballot.is_counted();
}

void Run::step(bool may_block) {
  Ballot& ballot = session_->ballot;
  if (phase_ == Phase::opening) {
    if (!is_opening_counted()) return;
    if (const Verdict verdict = ballot.verdict(); !verdict.is_good()) {
      program_->abandon();
      session_->refuse(verdict, {});
    }
    phase_ = Phase::moving;
  }
  if (phase_ == Phase::moving) {
    if (!program_->advance(may_block)) return;
    if (!votes_at_close_) return end();
    ballot.cast({.subject = number_, .has_failed = program_->failure.error.has_value()});
    phase_ = Phase::closing;
  }
  if (!ballot.is_counted()) return;
  if (!ballot.verdict().is_good()) session_->refuse(ballot.verdict(), program_->failure);
  end();
}

void Run::end() {
  phase_ = Phase::idle;
  if (program_->failure.error) throw Error(*program_->failure.error);
  if (program_->apologist) {
    detail::fail(ErrorCode::backend_failure, "rank ", *program_->apologist,
                 " could not send its bytes, because a copy failed");
  }
}

bool Run::advance(bool may_block) {
  if (phase_ == Phase::idle) return true;
  bool has_thrown = true;
  outcome_.attempt([&] {
    step(may_block);
    has_thrown = false;
  });
  if (has_thrown) phase_ = Phase::idle;
  if (phase_ == Phase::idle) session_->running = nullptr;
  return phase_ == Phase::idle;
}

void Run::finish() {
  while (!advance(true)) {
  }
}

void Run::throw_outcome() {
  if (!outcome_.error) return;
  const Error error = *outcome_.error;
  outcome_.error.reset();
  throw Error(error);
}

}  // namespace copyplan::mpi
