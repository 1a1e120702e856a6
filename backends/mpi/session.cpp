#include "session.hpp"

#include "common/fail.hpp"
#include "packer.hpp"
#include "run.hpp"

namespace copyplan::mpi {
namespace {

MpiOptions agree_on(MpiOptions options, const Communicator& communicator) {
  constexpr std::uint64_t kLeastStaging = 4096;
  const auto bound = static_cast<std::int64_t>(std::min(options.staging_bytes, kByteLimit - 1));
  options.staging_bytes = static_cast<std::uint64_t>(communicator.least(bound));
  if (options.staging_bytes < kLeastStaging) {
    detail::invalid("staging_bytes must be at least ", kLeastStaging, " on every rank");
  }
  options.staging_bytes -= options.staging_bytes % 1024;  // So that its quarters stay aligned.
  options.share_memory = communicator.least(options.share_memory ? 1 : 0) == 1;
  return options;
}

}  // namespace

Session::Session(MPI_Comm original, Backend* given, const MpiOptions& chosen)
    : communicator(original),
      options(agree_on(chosen, communicator)),
      ballot(communicator, options.share_memory),
      own_backend(given == nullptr ? std::make_unique<Packer>() : nullptr),
      local(given == nullptr ? *own_backend : *given),
      is_synchronous(given == nullptr || typeid(*given) == typeid(HostBackend)) {
  if (own_backend) options.staging = Packer::kStaging;
}

Verdict Session::agree(Vote vote, const Failure& failure) {
  vote.has_failed = failure.error.has_value();
  const Verdict verdict = ballot.take(vote);
  if (verdict.is_good()) return verdict;
  communicator.discard_strays({}, 0);  // Another rank may have begun a run instead.
  refuse(verdict, failure);
}

void Session::refuse(const Verdict& verdict, const Failure& failure) const {
  if (verdict.culprit) communicator.throw_error_of(*verdict.culprit, failure);
  detail::invalid(
      "the ranks disagree on the schedule, on its replicas' ranks and layouts, or on which "
      "exchange runs next");
}

void Session::settle() const {
  if (running != nullptr) running->finish();
}

// Pinning is slow and exchanges run one at a time, so they share the largest buffer so far. One
// that is outgrown lives as long as the exchanges that use it.
std::shared_ptr<OwnedStorage> Session::staging_of(std::uint64_t bytes) {
  if (options.staging.is_gpu) {
    detail::invalid("messages are staged in a host's memory, not in ", options.staging);
  }
  if (bytes > staging_->get().bytes) {
    staging_ = std::make_shared<OwnedStorage>();
    *staging_ = OwnedStorage(local, options.staging, bytes);
  }
  return staging_;
}

}  // namespace copyplan::mpi
