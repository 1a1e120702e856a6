#include "host/seats.hpp"

#ifdef __linux__
#include <sched.h>

#include <ctime>
#endif

namespace copyplan::detail {

#ifdef __linux__

namespace {

// A thread's CPU clock stands still unless it is on a core.
bool is_running(pthread_t thread) {
  clockid_t clock{};
  timespec before{};
  timespec after{};
  if (pthread_getcpuclockid(thread, &clock) != 0 || clock_gettime(clock, &before) != 0) return true;
  clock_gettime(clock, &after);
  return after.tv_nsec != before.tv_nsec;
}

}  // namespace

// A sandbox that only imitates the scheduler gives itself away by a coarse CPU clock.
Seats::Seats(std::size_t threads) : seats_(threads), is_informed_(is_running(pthread_self())) {}

void Seats::sit(std::size_t thread) {
  if (!is_informed_) return;
  const int core = sched_getcpu();
  if (seats_[thread].core.load(std::memory_order_relaxed) != core) seats_[thread].core = core;
}

bool Seats::sit_apart(std::size_t thread) {
  sit(thread);
  const int core = seats_[thread].core;
  bool is_shared = false;
  cpu_set_t taken;
  CPU_ZERO(&taken);
  for (const Seat& other : seats_) {
    const int others = other.core;
    if (&other == &seats_[thread] || others < 0 || others >= CPU_SETSIZE) continue;
    is_shared |= others == core;
    CPU_SET(static_cast<std::size_t>(others), &taken);
  }
  cpu_set_t allowed;
  if (!is_shared || sched_getaffinity(0, sizeof(allowed), &allowed) != 0) return true;
  leave(thread);
  cpu_set_t free;
  CPU_AND(&taken, &taken, &allowed);
  CPU_XOR(&free, &allowed, &taken);
  if (sched_setaffinity(0, sizeof(free), &free) != 0) return false;
  sched_setaffinity(0, sizeof(allowed), &allowed);
  sit(thread);
  return true;
}

bool Seats::lend_core(std::size_t thread, std::jthread& handle) {
  if (!is_informed_) return true;
  Seat& seat = seats_[thread];
  const pthread_t waiting = handle.native_handle();
  const int core = sched_getcpu();
  if (is_running(waiting)) return false;
  if (core < 0 || core >= CPU_SETSIZE || seat.has_borrowed) return true;
  if (pthread_getaffinity_np(waiting, sizeof(seat.affinity), &seat.affinity) != 0) return true;
  cpu_set_t here;
  CPU_ZERO(&here);
  CPU_SET(static_cast<std::size_t>(core), &here);
  seat.has_borrowed = true;
  pthread_setaffinity_np(waiting, sizeof(here), &here);
  seat.is_moved = true;
  return true;
}

bool Seats::return_core(std::size_t thread) {
  Seat& seat = seats_[thread];
  if (!seat.has_borrowed) return false;
  if (seat.is_moved.exchange(false)) {
    sched_setaffinity(0, sizeof(seat.affinity), &seat.affinity);
    seat.has_borrowed = false;
  }
  return true;
}

#else

Seats::Seats(std::size_t threads) : seats_(threads) {}
void Seats::sit(std::size_t /*thread*/) {}
bool Seats::sit_apart(std::size_t /*thread*/) { return true; }
bool Seats::lend_core(std::size_t /*thread*/, std::jthread& /*handle*/) { return true; }
bool Seats::return_core(std::size_t /*thread*/) { return false; }

#endif

}  // namespace copyplan::detail
