#pragma once

#include "communicator.hpp"
#include "copyplan/backends/backend.hpp"
#include "tasks.hpp"

namespace copyplan::mpi {

/// Runs a rank's tasks, each as soon as those that it waits for have ended. Once warm, it allocates
/// nothing.
///
/// After a failure the rank copies nothing more, but still sends and receives, so that no peer is
/// left waiting. What it sends is then empty, as an apology.
class Program {
 public:
  /// `is_synchronous` says that the backend has finished all work whenever it returns.
  Program(const Communicator& communicator, Backend& backend, bool is_synchronous,
          std::span<const Task> tasks, int tag);

  /// `so_far` is what has gone wrong on this rank before any task.
  void start(Stream stream, Failure so_far);
  /// Sees to the tasks that have ended, or with `may_block` waits for some. Returns whether all
  /// have.
  bool advance(bool may_block);
  /// Collective, as `Communicator::discard_strays` is. Gives up a run that other ranks are not in.
  void abandon();

  /// The ranks that it receives from, in ascending order.
  [[nodiscard]] std::span<const int> senders() const { return senders_; }

  Failure failure;
  std::optional<int> apologist;  ///< The first peer that could not send.

 private:
  struct Step {
    Task::Kind kind{};
    std::unique_ptr<Prepared> work{};
    Envelope envelope{};
    int peer = 0;
    int tag = 0;
    bool is_receipt = false;
    std::byte word{};
    std::uint32_t waits = 0;
    std::vector<std::uint32_t> followers{};       // They wait for its end,
    std::optional<std::uint32_t> next_in_line{};  // and this for its start.
  };
  // A list to which each step is added at most once in a run.
  struct Queue {
    [[nodiscard]] bool empty() const { return next == steps.size(); }
    void clear() {
      steps.clear();
      next = 0;
    }

    std::vector<std::uint32_t> steps;
    std::size_t next = 0;
  };

  [[nodiscard]] bool is_sound() const { return !failure.error && !apologist; }
  void link_steps(std::span<const Task> tasks);
  void release(std::uint32_t id);
  void end(std::uint32_t id);
  void start_ready();
  void start_message(std::uint32_t id);
  void start_copy(std::uint32_t id);
  void collect_copies(bool blocks);
  void collect_messages(bool blocks);
  void end_message(std::uint32_t id, const MPI_Status& status);

  const Communicator& communicator_;
  Backend& backend_;
  bool is_synchronous_;
  std::vector<Step> steps_;
  std::size_t step_count_ = 0;  // Without the gate, if that is not needed.
  std::vector<std::uint32_t> first_steps_;
  std::vector<int> senders_;

  // The run.
  Stream stream_;
  std::vector<std::uint32_t> waits_;  // By step.
  std::size_t unstarted_ = 0;
  Queue ready_messages_;  // Those that have started stay, beside their requests.
  Queue ready_copies_;
  Queue queued_copies_;
  std::vector<Fence> fences_;  // By step.
  std::vector<MPI_Request> requests_;
  std::size_t open_requests_ = 0;
  std::vector<int> ended_requests_;
  std::vector<MPI_Status> statuses_;
};

}  // namespace copyplan::mpi
