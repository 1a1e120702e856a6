#include "communicator.hpp"

#include <array>
#include <climits>
#include <span>
#include <utility>

#include "common/fail.hpp"

namespace copyplan::mpi {
namespace {

// Messages between two ranks arrive in order, so a tag need not name its wave.
constexpr int kBytesTag = 0;
constexpr int kApologyTag = 1;

[[noreturn]] void fail(int status, const char* action) {
  std::array<char, MPI_MAX_ERROR_STRING> reason{};
  int length = 0;
  MPI_Error_string(status, reason.data(), &length);
  detail::fail(ErrorCode::backend_failure, "MPI could not ", action, ": ", reason.data());
}

void check(int status, const char* action) {
  if (status != MPI_SUCCESS) fail(status, action);
}

bool is_running() {
  int initialized = 0;
  int finalized = 0;
  MPI_Initialized(&initialized);
  MPI_Finalized(&finalized);
  return initialized != 0 && finalized == 0;
}

MPI_Datatype large_type(std::uint64_t bytes) {
  constexpr int kChunkBytes = 1 << 30;
  MPI_Datatype chunk = MPI_DATATYPE_NULL;
  check(MPI_Type_contiguous(kChunkBytes, MPI_BYTE, &chunk), "describe a large message");
  const std::array counts{static_cast<int>(bytes / kChunkBytes),
                          static_cast<int>(bytes % kChunkBytes)};
  const std::array<MPI_Aint, 2> offsets{0, MPI_Aint{counts[0]} * kChunkBytes};
  const std::array<MPI_Datatype, 2> types{chunk, MPI_BYTE};
  MPI_Datatype type = MPI_DATATYPE_NULL;
  const int status = MPI_Type_create_struct(2, counts.data(), offsets.data(), types.data(), &type);
  MPI_Type_free(&chunk);
  check(status, "describe a large message");
  return type;
}

MPI_Datatype strided_type(const Extent& extent, Pitch pitch) {
  MPI_Datatype plane = MPI_DATATYPE_NULL;
  check(MPI_Type_create_hvector(static_cast<int>(extent.rows), static_cast<int>(extent.width),
                                static_cast<MPI_Aint>(pitch.row), MPI_BYTE, &plane),
        "describe a strided message");
  MPI_Datatype type = MPI_DATATYPE_NULL;
  const int status = MPI_Type_create_hvector(static_cast<int>(extent.planes), 1,
                                             static_cast<MPI_Aint>(pitch.plane), plane, &type);
  MPI_Type_free(&plane);
  check(status, "describe a strided message");
  return type;
}

}  // namespace

Envelope::Envelope(const Message& message) : peer(message.peer), data(message.data) {
  const Extent& extent = message.extent;
  if (extent.dims() == 1 && extent.width <= INT_MAX) {
    count = static_cast<int>(extent.width);
    return;
  }
  type = extent.dims() == 1 ? large_type(extent.width) : strided_type(extent, message.pitch);
  check(MPI_Type_commit(&type), "commit a datatype");
}

Envelope::Envelope(Envelope&& other) noexcept
    : peer(other.peer),
      data(other.data),
      count(other.count),
      type(std::exchange(other.type, MPI_BYTE)) {}

Envelope::~Envelope() {
  if (type != MPI_BYTE && is_running()) MPI_Type_free(&type);
}

Communicator::Communicator(MPI_Comm original) {
  if (!is_running()) detail::invalid("MPI is not running: call MPI_Init first");
  if (original == MPI_COMM_NULL) detail::invalid("the communicator is null");
  int joins_two_groups = 0;
  check(MPI_Comm_test_inter(original, &joins_two_groups), "inspect the communicator");
  if (joins_two_groups != 0) detail::invalid("the communicator is an intercommunicator");
  check(MPI_Comm_dup(original, &handle_), "duplicate the communicator");
  MPI_Comm_set_errhandler(handle_, MPI_ERRORS_RETURN);
  MPI_Comm_rank(handle_, &rank_);
  MPI_Comm_size(handle_, &ranks_);
}

Communicator::~Communicator() {
  if (is_running()) MPI_Comm_free(&handle_);
}

void Communicator::agree(std::uint64_t fingerprint, const Failure& failure) const {
  // One minimum yields the lowest culprit, the least fingerprint and, inverted, the greatest.
  const auto mine = static_cast<std::int64_t>(fingerprint);
  std::array<std::int64_t, 3> least{failure.error ? rank_ : ranks_, mine, ~mine};
  check(MPI_Allreduce(MPI_IN_PLACE, least.data(), least.size(), MPI_INT64_T, MPI_MIN, handle_),
        "compare the ranks' schedules");
  if (least[0] < ranks_) throw_error_of(static_cast<int>(least[0]), failure);
  if (least[1] != ~least[2]) {
    detail::invalid(
        "the ranks disagree on the schedule, on its replicas' ranks and layouts, or on which "
        "exchange runs next");
  }
}

void Communicator::throw_error_of(int culprit, const Failure& failure) const {
  struct {
    ErrorCode code{};
    std::array<char, 1023> text{};
  } sent;
  if (rank_ == culprit) {
    sent.code = failure.error->code;
    std::string_view(failure.error->what()).copy(sent.text.data(), sent.text.size() - 1);
  }
  check(MPI_Bcast(&sent, sizeof sent, MPI_BYTE, culprit, handle_), "share an error");
  detail::fail(sent.code, "on rank ", culprit, ": ", sent.text.data());
}

void Communicator::start_receive(const Envelope& message) {
  check(MPI_Irecv(message.data, message.count, message.type, message.peer, MPI_ANY_TAG, handle_,
                  &requests_.emplace_back(MPI_REQUEST_NULL)),
        "receive");
  ++receives_;
}

void Communicator::start_send(const Envelope& message) {
  check(MPI_Isend(message.data, message.count, message.type, message.peer, kBytesTag, handle_,
                  &requests_.emplace_back(MPI_REQUEST_NULL)),
        "send");
}

void Communicator::start_apology(int peer) {
  check(MPI_Isend(nullptr, 0, MPI_BYTE, peer, kApologyTag, handle_,
                  &requests_.emplace_back(MPI_REQUEST_NULL)),
        "send");
}

std::optional<int> Communicator::finish() {
  statuses_.resize(requests_.size());
  const int outcome =
      MPI_Waitall(static_cast<int>(requests_.size()), requests_.data(), statuses_.data());
  requests_.clear();
  const std::span received = std::span(statuses_).first(std::exchange(receives_, 0));
  check(outcome, "deliver a message");
  for (const MPI_Status& status : received) {
    if (status.MPI_TAG == kApologyTag) return status.MPI_SOURCE;
  }
  return std::nullopt;
}

}  // namespace copyplan::mpi
