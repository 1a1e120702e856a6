#include "copyplan/backends/mpi.hpp"

#include "common/fail.hpp"
#include "communicator.hpp"
#include "copyplan/planner/directory.hpp"
#include "packer.hpp"
#include "share.hpp"

namespace copyplan {
namespace {

// A wave as it runs. Local work that has nothing to copy is null.
struct PreparedWave {
  std::vector<mpi::Envelope> sends;
  std::vector<mpi::Envelope> receives;
  std::unique_ptr<Prepared> pack;
  std::unique_ptr<Prepared> local;
  std::unique_ptr<Prepared> unpack;
};

}  // namespace

struct MpiBackend::Impl {
  Impl(MPI_Comm original, Backend* given, const MpiOptions& chosen)
      : communicator(original), local(given != nullptr ? *given : host_only), options(chosen) {}

  // Pinning is slow and exchanges run one at a time, so they share the largest buffer so far. One
  // that is outgrown lives as long as the exchanges that use it.
  std::shared_ptr<OwnedStorage> staging_of(std::uint64_t bytes) {
    if (options.staging.is_gpu) {
      detail::invalid("messages are staged in a host's memory, not in ", options.staging);
    }
    if (bytes > staging->get().bytes) {
      staging = std::make_shared<OwnedStorage>(local, options.staging, bytes);
    }
    return staging;
  }

  mpi::Communicator communicator;
  mpi::Packer host_only;
  Backend& local;
  MpiOptions options;
  std::shared_ptr<OwnedStorage> staging = std::make_shared<OwnedStorage>();
  std::uint64_t exchanges_agreed = 0;
};

struct MpiExchange::Impl {
  Impl(std::shared_ptr<MpiBackend::Impl> owner, mpi::Share share)
      : backend(std::move(owner)), staging(backend->staging_of(share.staging_bytes())) {
    share.stage_in(*staging);
    const auto prepare = [&](const std::vector<Transfer>& transfers) {
      return transfers.empty() ? nullptr : backend->local.prepare(transfers);
    };
    const auto envelopes = [](const std::vector<mpi::Message>& messages) {
      return std::vector<mpi::Envelope>(messages.begin(), messages.end());
    };
    for (const mpi::Share::Wave& wave : share.waves()) {
      waves.push_back({envelopes(wave.out.messages), envelopes(wave.in.messages),
                       prepare(wave.out.staged), prepare(wave.local), prepare(wave.in.staged)});
    }
  }

  // After a failure this rank copies nothing more, but still sends and receives, so that no peer
  // is left waiting. Returns the first peer that apologised.
  std::optional<int> run_waves(Stream stream, mpi::Failure& failure) const {
    mpi::Communicator& communicator = backend->communicator;
    std::optional<int> failed_peer;
    const auto is_sound = [&] { return !failure.error && !failed_peer; };
    const auto submit = [&](const std::unique_ptr<Prepared>& work) {
      if (work && is_sound()) failure.attempt([&] { work->submit(stream); });
    };
    // Also after a failure: queued work may still use the memory that MPI is about to.
    const auto synchronize = [&] { failure.attempt([&] { backend->local.synchronize(stream); }); };
    for (const PreparedWave& wave : waves) {
      submit(wave.pack);
      if (!wave.sends.empty() || !wave.receives.empty()) synchronize();
      for (const mpi::Envelope& message : wave.receives) communicator.start_receive(message);
      for (const mpi::Envelope& message : wave.sends) {
        is_sound() ? communicator.start_send(message) : communicator.start_apology(message.peer);
      }
      submit(wave.local);
      const std::optional<int> apologist = communicator.finish();
      if (!failed_peer) failed_peer = apologist;
      submit(wave.unpack);
    }
    synchronize();
    return failed_peer;
  }

  std::shared_ptr<MpiBackend::Impl> backend;
  std::shared_ptr<OwnedStorage> staging;
  std::vector<PreparedWave> waves;
  std::uint64_t number = 0;  // The same on all ranks.
};

MpiExchange::MpiExchange(std::unique_ptr<Impl> impl) : impl_(std::move(impl)) {}
MpiExchange::MpiExchange(MpiExchange&&) noexcept = default;
MpiExchange& MpiExchange::operator=(MpiExchange&&) noexcept = default;
MpiExchange::~MpiExchange() = default;

void MpiExchange::run(Stream stream, Checks checks) {
  const mpi::Communicator& communicator = impl_->backend->communicator;
  mpi::Failure failure;
  if (checks == Checks::all) communicator.agree(impl_->number, failure);
  const std::optional<int> failed_peer = impl_->run_waves(stream, failure);
  if (checks == Checks::all) communicator.agree(impl_->number, failure);
  if (failure.error) throw Error(*failure.error);
  if (failed_peer) {
    detail::fail(ErrorCode::backend_failure, "rank ", *failed_peer,
                 " could not send its bytes, because a copy failed");
  }
}

MpiBackend::MpiBackend(MPI_Comm communicator, Backend& local, const MpiOptions& options)
    : impl_(std::make_shared<Impl>(communicator, &local, options)) {}
MpiBackend::MpiBackend(MPI_Comm communicator)
    : impl_(std::make_shared<Impl>(communicator, nullptr,
                                   MpiOptions{.staging = mpi::Packer::kStaging})) {}
MpiBackend::MpiBackend(MpiBackend&&) noexcept = default;
MpiBackend& MpiBackend::operator=(MpiBackend&&) noexcept = default;
MpiBackend::~MpiBackend() = default;

int MpiBackend::rank() const { return impl_->communicator.rank(); }
int MpiBackend::ranks() const { return impl_->communicator.ranks(); }

MpiExchange MpiBackend::prepare(const Schedule& schedule,
                                std::span<const MpiPlacement> placements) {
  std::unique_ptr<MpiExchange::Impl> exchange;
  mpi::Failure failure;
  failure.attempt([&] {
    exchange = std::make_unique<MpiExchange::Impl>(
        impl_, mpi::Share(schedule, placements, rank(), ranks(), impl_->options.device_aware));
  });
  impl_->communicator.agree(mpi::fingerprint(schedule, placements), failure);
  exchange->number = ++impl_->exchanges_agreed;
  return MpiExchange(std::move(exchange));
}

std::vector<MpiPlacement> mpi_placements(const Directory& directory,
                                         const std::function<int(Memory)>& rank_of) {
  std::vector<MpiPlacement> placements;
  for (const ReplicaId id : directory.replicas()) {
    placements.resize(std::max<std::size_t>(placements.size(), id + 1));
    placements[id] = {rank_of(directory.memory(id)), directory.layout(id)};
  }
  return placements;
}

}  // namespace copyplan
