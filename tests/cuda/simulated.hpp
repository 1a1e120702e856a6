#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <vector>

/// Controls a stand-in for the CUDA runtime, with several GPUs. It runs queued work late and in a
/// random order, runs the kernels' own code on the CPU, and notes whatever real CUDA would punish.
/// It has contexts and capture modes, and a wait covers no more work than CUDA promises.
namespace copyplan::simulated {

struct Setup {
  int devices = 1;                        ///< With none, there is no driver either.
  std::set<std::pair<int, int>> peers{};  ///< The first can access the second.
  std::uint64_t device_bytes = std::uint64_t{64} << 30;
  enum class Registered : std::uint8_t { same_address, translated, unreachable } registered{};
  bool has_batch_calls = true;
};

/// Sets the machine up while it lives, and at its end checks that nothing was misused or leaked.
class Machine {
 public:
  explicit Machine(const Setup& setup = {});
  Machine(const Machine&) = delete;
  Machine& operator=(const Machine&) = delete;
  ~Machine();
};

/// How often each function has been called since the last time that this was asked.
std::map<std::string, int> take_calls();
/// Makes one call fail, after so many more that can fail have worked. Returns whether the failure
/// that was set before is still to come.
bool fail_after(std::int64_t successes);
/// Marks an allocation as one from a pool, which peer access does not reach.
void mark_as_pool(const void* data);
/// The streams that kernels were launched on since the last time, and the most blocks of any.
struct Launches {
  std::set<const void*> streams;
  unsigned most_blocks = 0;
};
Launches take_launches();

/// This thread's, or null.
const void* current_context();
/// Makes a context current that is not the device's primary one, as `cuCtxCreate` does.
void enter_new_context(int device);
std::set<int> devices_with_primary_context();

/// Two stages of a process's exit. After the second, all calls fail.
void withdraw_kernels();
void shut_down();
/// For a child process, which never reaches the machine's end.
bool was_misused();

}  // namespace copyplan::simulated
