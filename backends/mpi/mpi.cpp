#include "copyplan/backends/mpi.hpp"

#include "copyplan/planner/directory.hpp"
#include "own_reads.hpp"
#include "run.hpp"

namespace copyplan {
namespace {

std::unique_ptr<mpi::Run> prepare_whole(const std::shared_ptr<mpi::Session>& session,
                                        std::span<const MpiArray> arrays, bool runs_once) {
  session->settle();
  mpi::Digest digest;
  digest.add(arrays.size());
  for (const MpiArray& array : arrays) digest.add(array);
  return std::make_unique<mpi::Run>(session, arrays, digest.value(), mpi::Failure(), runs_once);
}

}  // namespace

MpiExchange::MpiExchange(std::unique_ptr<mpi::Run> run) : run_(std::move(run)) {}
MpiExchange::MpiExchange(MpiExchange&&) noexcept = default;
MpiExchange& MpiExchange::operator=(MpiExchange&&) noexcept = default;
MpiExchange::~MpiExchange() = default;

void MpiExchange::run(Stream stream, Checks checks) {
  run_->start(stream, checks, false);
  wait();
}

void MpiExchange::start(Stream stream, Checks checks) { run_->start(stream, checks, true); }

bool MpiExchange::ready() { return run_->advance(false); }

void MpiExchange::wait() {
  run_->finish();
  run_->throw_outcome();
}

MpiBackend::MpiBackend(MPI_Comm communicator, Backend& local, const MpiOptions& options)
    : session_(std::make_shared<mpi::Session>(communicator, &local, options)) {}
MpiBackend::MpiBackend(MPI_Comm communicator, const MpiOptions& options)
    : session_(std::make_shared<mpi::Session>(communicator, nullptr, options)) {}
MpiBackend::MpiBackend(MpiBackend&&) noexcept = default;
MpiBackend& MpiBackend::operator=(MpiBackend&&) noexcept = default;
MpiBackend::~MpiBackend() = default;

int MpiBackend::rank() const { return session_->communicator.rank(); }
int MpiBackend::ranks() const { return session_->communicator.ranks(); }
std::span<const int> MpiBackend::nodes() const { return session_->communicator.nodes(); }

MpiExchange MpiBackend::prepare(const Schedule& schedule,
                                std::span<const MpiPlacement> placements) {
  return prepare_together(std::array{MpiArray{schedule, placements}});
}

MpiExchange MpiBackend::prepare_together(std::span<const MpiArray> arrays) {
  return MpiExchange(prepare_whole(session_, arrays, false));
}

MpiExchange MpiBackend::prepare_own_reads(std::span<const MpiArray> arrays) {
  session_->settle();
  const std::uint64_t subject = ~arrays.size();  // No exchange has such a number.
  mpi::OwnReads reads;
  mpi::Failure failure;
  mpi::Communicator::Letters letters;
  failure.attempt([&] { letters = reads.ask(arrays, rank(), ranks()); });
  session_->agree({.subject = subject}, failure);
  letters = session_->communicator.deliver(letters);
  std::vector<MpiArray> joined;
  failure.attempt([&] { joined = reads.join(arrays, letters); });
  return MpiExchange(std::make_unique<mpi::Run>(session_, joined, subject, failure, false));
}

void MpiBackend::run(const Schedule& schedule, std::span<const MpiPlacement> placements,
                     Stream stream) {
  run_together(std::array{MpiArray{schedule, placements}}, stream);
}

void MpiBackend::run_together(std::span<const MpiArray> arrays, Stream stream) {
  MpiExchange(prepare_whole(session_, arrays, true)).run(stream);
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
