#pragma once

#include <mpi.h>

#include <array>
#include <vector>

#include "copyplan/planner/schedule.hpp"

namespace copyplan::bench {

/// The baseline: one rank's messages as one writes them by hand, straight from and into its array.
/// All that can be set up ahead is.
class ByHand {
 public:
  enum class Way : std::uint8_t { send, receive };

  ByHand() = default;
  ByHand(const ByHand&) = delete;
  ByHand& operator=(const ByHand&) = delete;
  ~ByHand() {
    for (MPI_Request& request : persistent_) MPI_Request_free(&request);
    for (Message& message : messages_) {
      if (message.type != MPI_DOUBLE) MPI_Type_free(&message.type);
    }
  }

  /// A box of an array of doubles that stores `window`: a subarray or, in 1D, plain elements.
  void add(Way way, int peer, double* array, const Box& window, const Box& box) {
    std::array<int, kMaxRank> sizes{};
    std::array<int, kMaxRank> subsizes{};
    std::array<int, kMaxRank> starts{};
    for (std::size_t axis = 0; axis < box.rank(); ++axis) {
      sizes[axis] = static_cast<int>(window[axis].size());
      subsizes[axis] = static_cast<int>(box[axis].size());
      starts[axis] = static_cast<int>(box[axis].begin - window[axis].begin);
    }
    Message m{way, peer, array, 1, MPI_DOUBLE};
    if (box.rank() == 1) {
      m.data += starts[0];
      m.count = subsizes[0];
    } else {
      MPI_Type_create_subarray(static_cast<int>(box.rank()), sizes.data(), subsizes.data(),
                               starts.data(), MPI_ORDER_C, MPI_DOUBLE, &m.type);
      MPI_Type_commit(&m.type);
    }
    messages_.push_back(m);
    immediate_.push_back(MPI_REQUEST_NULL);
    post(m, MPI_Send_init, MPI_Recv_init, persistent_.emplace_back());
  }

  void run_immediate() { run(MPI_Isend); }

  /// Blocking sends, which cannot flood MPI's queues. The receives must have been added first.
  void run_blocking() {
    const auto send = [](void* data, int elements, MPI_Datatype type, int peer, int tag,
                         MPI_Comm communicator, MPI_Request*) {
      return MPI_Send(data, elements, type, peer, tag, communicator);
    };
    run(send);
  }

  void run_persistent() {
    if (messages_.empty()) return;
    MPI_Startall(count(), persistent_.data());
    MPI_Waitall(count(), persistent_.data(), MPI_STATUSES_IGNORE);
  }

 private:
  struct Message {
    Way way;
    int peer;
    double* data;
    int count;
    MPI_Datatype type;
  };

  static void post(const Message& m, auto send, auto receive, MPI_Request& request) {
    m.way == Way::send ? send(m.data, m.count, m.type, m.peer, 0, MPI_COMM_WORLD, &request)
                       : receive(m.data, m.count, m.type, m.peer, 0, MPI_COMM_WORLD, &request);
  }
  void run(auto send) {
    for (std::size_t i = 0; i < messages_.size(); ++i) {
      post(messages_[i], send, MPI_Irecv, immediate_[i]);
    }
    MPI_Waitall(count(), immediate_.data(), MPI_STATUSES_IGNORE);
  }
  [[nodiscard]] int count() const { return static_cast<int>(messages_.size()); }

  std::vector<Message> messages_;
  std::vector<MPI_Request> immediate_;
  std::vector<MPI_Request> persistent_;
};

}  // namespace copyplan::bench
