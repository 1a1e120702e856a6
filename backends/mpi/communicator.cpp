#include "communicator.hpp"

#include <array>

#include "common/fail.hpp"

namespace copyplan::mpi {
namespace {

// Letters take turns at two tags, as a rank may start one delivery while another is still in the
// last. The third is never sent.
constexpr int kIdleTag = 2;
constexpr int kFirstExchangeTag = 3;

std::vector<std::byte> receive(MPI_Message& message, const MPI_Status& status) {
  int bytes = 0;
  MPI_Get_count(&status, MPI_BYTE, &bytes);
  std::vector<std::byte> contents(static_cast<std::size_t>(bytes));
  check(MPI_Mrecv(contents.data(), bytes, MPI_BYTE, &message, MPI_STATUS_IGNORE), "receive");
  return contents;
}

}  // namespace

void fail(int status, const char* action) {
  std::array<char, MPI_MAX_ERROR_STRING> reason{};
  int length = 0;
  MPI_Error_string(status, reason.data(), &length);
  detail::fail(ErrorCode::backend_failure, "MPI could not ", action, ": ", reason.data());
}

bool is_running() {
  int initialized = 0;
  int finalized = 0;
  MPI_Initialized(&initialized);
  MPI_Finalized(&finalized);
  return initialized != 0 && finalized == 0;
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

  int* last_tag = nullptr;
  int is_known = 0;
  MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_TAG_UB, static_cast<void*>(&last_tag), &is_known);
  last_tag_ = is_known != 0 ? *last_tag : INT16_MAX;

  check(MPI_Comm_split_type(handle_, MPI_COMM_TYPE_SHARED, rank_, MPI_INFO_NULL, &node_),
        "find the ranks of this node");
  int lowest = rank_;
  check(MPI_Bcast(&lowest, 1, MPI_INT, 0, node_), "name this node");
  int count = 0;
  MPI_Comm_size(handle_, &count);
  nodes_.resize(static_cast<std::size_t>(count));
  check(MPI_Allgather(&lowest, 1, MPI_INT, nodes_.data(), 1, MPI_INT, handle_), "list the nodes");
  near_ranks_ = static_cast<std::size_t>(std::ranges::count(nodes_, lowest));
}

Communicator::~Communicator() {
  if (!is_running()) return;
  MPI_Comm_free(&node_);
  MPI_Comm_free(&handle_);
}

int Communicator::tag_of(std::uint64_t exchange) const {
  const auto pairs = static_cast<std::uint64_t>(last_tag_ - kFirstExchangeTag) / 2;
  return kFirstExchangeTag + 2 * static_cast<int>(exchange % pairs);
}

void Communicator::progress() const {
  int found = 0;
  MPI_Iprobe(MPI_ANY_SOURCE, kIdleTag, handle_, &found, MPI_STATUS_IGNORE);
}

std::int64_t Communicator::least(std::int64_t value) const {
  check(MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_INT64_T, MPI_MIN, handle_), "compare a value");
  return value;
}

// A synchronous send ends only once it is being received. So when every rank's sends have ended,
// which a barrier shows, no letter is left.
Communicator::Letters Communicator::deliver(const Letters& outgoing) {
  letter_tag_ = 1 - letter_tag_;
  std::vector<MPI_Request> sends;
  sends.reserve(outgoing.size());
  for (const auto& [peer, letter] : outgoing) {
    check(MPI_Issend(letter.data(), static_cast<int>(letter.size()), MPI_BYTE, peer, letter_tag_,
                     handle_, &sends.emplace_back()),
          "send");
  }
  Letters incoming;
  MPI_Request barrier = MPI_REQUEST_NULL;
  int are_sent = 0;
  for (int is_over = 0; is_over == 0;) {
    int has_letter = 0;
    MPI_Message message = MPI_MESSAGE_NULL;
    MPI_Status status;
    check(MPI_Improbe(MPI_ANY_SOURCE, letter_tag_, handle_, &has_letter, &message, &status),
          "look for a message");
    if (has_letter != 0) incoming[status.MPI_SOURCE] = receive(message, status);
    if (are_sent != 0) {
      check(MPI_Test(&barrier, &is_over, MPI_STATUS_IGNORE), "pass a barrier");
      continue;
    }
    check(MPI_Testall(static_cast<int>(sends.size()), sends.data(), &are_sent, MPI_STATUSES_IGNORE),
          "send");
    if (are_sent != 0) check(MPI_Ibarrier(handle_, &barrier), "enter a barrier");
  }
  return incoming;
}

void Communicator::discard_strays(std::span<const int> sent_to, int taken) const {
  std::vector<int> counts(nodes_.size());
  for (const int peer : sent_to) ++counts[static_cast<std::size_t>(peer)];
  int coming = 0;
  check(MPI_Reduce_scatter_block(counts.data(), &coming, 1, MPI_INT, MPI_SUM, handle_),
        "count messages");
  for (; taken < coming; ++taken) {
    MPI_Message message = MPI_MESSAGE_NULL;
    MPI_Status status;
    check(MPI_Mprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, handle_, &message, &status), "await a message");
    receive(message, status);
  }
  // A rank that went on sooner could have a good message dropped.
  check(MPI_Barrier(handle_), "pass a barrier");
}

void Communicator::throw_error_of(int culprit, const Failure& failure) const {
  struct {
    ErrorCode code{};
    std::array<char, 1023> text{};
  } sent;
  if (rank_ == culprit && failure.error) {
    sent.code = failure.error->code;
    std::string_view(failure.error->what()).copy(sent.text.data(), sent.text.size() - 1);
  }
  check(MPI_Bcast(&sent, sizeof sent, MPI_BYTE, culprit, handle_), "share an error");
  detail::fail(sent.code, "on rank ", culprit, ": ", sent.text.data());
}

}  // namespace copyplan::mpi
