#include "program.hpp"

namespace copyplan::mpi {
namespace {

using Kind = Task::Kind;

// A submission follows the stream's earlier work by itself. A rank with none still waits for that.
bool needs_gate(std::span<const Task> tasks, bool is_synchronous) {
  const auto follows_gate = [](const Task& task) {
    return std::ranges::count(task.after, kGate) > 0;
  };
  const bool submits = !std::ranges::all_of(tasks.subspan(1), &Task::is_message);
  return !is_synchronous && (!submits || std::ranges::any_of(tasks, follows_gate));
}

}  // namespace

Program::Program(const Communicator& communicator, Backend& backend, bool is_synchronous,
                 std::span<const Task> tasks, int tag)
    : communicator_(communicator),
      backend_(backend),
      is_synchronous_(is_synchronous),
      waits_(tasks.size()),
      fences_(tasks.size()),
      requests_(tasks.size()),
      ended_requests_(tasks.size()),
      statuses_(tasks.size()) {
  steps_.reserve(tasks.size());
  for (const Task& task : tasks) {
    const Side side = task.kind == Kind::send ? Side::source : Side::destination;
    const bool has_bytes = !task.transfers.empty();
    Step& step = steps_.emplace_back(Step{
        .kind = task.kind,
        .envelope = task.is_message() && has_bytes ? Envelope(task.transfers, side) : Envelope(),
        .peer = task.peer,
        .tag = task.is_receipt ? tag + 1 : tag,
        .is_receipt = task.is_receipt});
    if (task.kind == Kind::receive) senders_.push_back(task.peer);
    if (!has_bytes) step.envelope.data = &step.word;
    if (task.is_message() || !has_bytes) continue;
    // The checks would find that another rank's memory is not this one's.
    step.work =
        backend.prepare(task.transfers, task.kind == Kind::pull ? Checks::none : Checks::all);
  }
  std::ranges::sort(senders_);
  link_steps(tasks);
}

void Program::link_steps(std::span<const Task> tasks) {
  const bool has_gate = needs_gate(tasks, is_synchronous_);
  step_count_ = tasks.size() - (has_gate ? 0 : 1);
  // Sends go first: their bytes travel while the receives are posted.
  for (const bool sends : {true, false}) {
    for (std::uint32_t id = has_gate ? 0 : 1; id < tasks.size(); ++id) {
      const Task& task = tasks[id];
      if ((task.kind == Kind::send) != sends) continue;
      for (const std::uint32_t earlier : task.after) {
        if (earlier == kGate && !has_gate) continue;
        steps_[earlier].followers.push_back(id);
        ++steps_[id].waits;
      }
      if (task.behind) {
        steps_[*task.behind].next_in_line = id;
        ++steps_[id].waits;
      }
      if (steps_[id].waits == 0) first_steps_.push_back(id);
    }
  }
}

void Program::start(Stream stream, Failure so_far) {
  failure = std::move(so_far);
  apologist.reset();
  stream_ = stream;
  ready_messages_.clear();
  ready_copies_.clear();
  queued_copies_.clear();
  unstarted_ = step_count_;
  for (std::size_t id = 0; id < steps_.size(); ++id) waits_[id] = steps_[id].waits;
  for (const std::uint32_t id : first_steps_) {
    waits_[id] = 1;
    release(id);
  }
  start_ready();
}

// One of the things that a step waits for has happened.
void Program::release(std::uint32_t id) {
  if (--waits_[id] > 0) return;
  const bool is_message = steps_[id].kind == Kind::send || steps_[id].kind == Kind::receive;
  (is_message ? ready_messages_ : ready_copies_).steps.push_back(id);
}

void Program::end(std::uint32_t id) {
  for (const std::uint32_t follower : steps_[id].followers) release(follower);
}

// Messages first, as a copy may take long and peers may be waiting.
void Program::start_ready() {
  for (; !ready_messages_.empty() || !ready_copies_.empty(); --unstarted_) {
    if (!ready_messages_.empty()) {
      start_message(ready_messages_.steps[ready_messages_.next]);
    } else {
      start_copy(ready_copies_.steps[ready_copies_.next++]);
    }
  }
}

void Program::start_message(std::uint32_t id) {
  const Step& step = steps_[id];
  const Envelope& message = step.envelope;
  MPI_Request* const request = &requests_[ready_messages_.next++];
  if (step.kind == Kind::send) {
    const int count = is_sound() || step.is_receipt ? message.count : 0;
    check(MPI_Isend(message.data, count, message.type, step.peer, step.tag, communicator_.handle(),
                    request),
          "send");
  } else {
    check(MPI_Irecv(message.data, message.count, message.type, step.peer, step.tag,
                    communicator_.handle(), request),
          "receive");
  }
  ++open_requests_;
  if (step.next_in_line) release(*step.next_in_line);
}

void Program::start_copy(std::uint32_t id) {
  const Step& step = steps_[id];
  if (step.work && is_sound()) failure.attempt([&] { step.work->submit(stream_); });
  if (is_synchronous_) return end(id);
  // Also after a failure: queued work may still use the memory that MPI is about to.
  bool is_fenced = false;
  failure.attempt([&] {
    fences_[id] = backend_.fence(stream_);
    is_fenced = true;
  });
  if (!is_fenced) failure.attempt([&] { backend_.synchronize(stream_); });
  queued_copies_.steps.push_back(id);
}

// They are on one stream, so they end in order. Only the first is waited for.
void Program::collect_copies(bool blocks) {
  for (; !queued_copies_.empty(); blocks = false) {
    const std::uint32_t id = queued_copies_.steps[queued_copies_.next];
    bool has_ended = true;
    failure.attempt([&] {
      if (blocks) return fences_[id].wait();
      has_ended = fences_[id].ready();
    });
    if (!has_ended) return;
    fences_[id] = {};
    ++queued_copies_.next;
    end(id);
  }
}

void Program::end_message(std::uint32_t id, const MPI_Status& status) {
  const Step& step = steps_[id];
  if (step.kind == Kind::receive && !apologist) {
    int count = 0;
    MPI_Get_count(&status, step.envelope.type, &count);
    if (count == 0) apologist = step.peer;
  }
  --open_requests_;
  end(id);
}

void Program::collect_messages(bool blocks) {
  const auto started = static_cast<int>(ready_messages_.next);
  if (blocks && unstarted_ == 0 && open_requests_ == ready_messages_.next) {
    check(MPI_Waitall(started, requests_.data(), statuses_.data()), "deliver a message");
    for (std::size_t i = 0; i < ready_messages_.next; ++i) {
      end_message(ready_messages_.steps[i], statuses_[i]);
    }
    return;
  }
  int ended = 0;
  check((blocks ? MPI_Waitsome : MPI_Testsome)(started, requests_.data(), &ended,
                                               ended_requests_.data(), statuses_.data()),
        "deliver a message");
  for (std::size_t i = 0; std::cmp_less(i, ended); ++i) {
    end_message(ready_messages_.steps[static_cast<std::size_t>(ended_requests_[i])], statuses_[i]);
  }
}

bool Program::advance(bool may_block) {
  const bool has_copies = !queued_copies_.empty();
  const bool has_messages = open_requests_ > 0;
  if (has_copies) collect_copies(may_block && !has_messages);
  if (has_messages) collect_messages(may_block && !has_copies);
  start_ready();
  return queued_copies_.empty() && open_requests_ == 0;
}

void Program::abandon() {
  while (!queued_copies_.empty()) collect_copies(true);
  std::vector<int> sent_to;
  int taken = 0;
  for (std::size_t i = 0; i < ready_messages_.next; ++i) {
    const Step& step = steps_[ready_messages_.steps[i]];
    int is_cancelled = 0;
    if (step.kind == Kind::receive && requests_[i] != MPI_REQUEST_NULL) {
      MPI_Status status;
      check(MPI_Cancel(&requests_[i]), "cancel a receive");
      check(MPI_Wait(&requests_[i], &status), "cancel a receive");
      MPI_Test_cancelled(&status, &is_cancelled);
    }
    if (step.kind == Kind::send) sent_to.push_back(step.peer);
    if (step.kind == Kind::receive && is_cancelled == 0) ++taken;
  }
  communicator_.discard_strays(sent_to, taken);
  check(MPI_Waitall(static_cast<int>(ready_messages_.next), requests_.data(), statuses_.data()),
        "deliver a message");
  open_requests_ = 0;
}

}  // namespace copyplan::mpi
