#pragma once

#include <cstddef>
#include <filesystem>
#include <optional>
#include <span>

// What the host's copies need from the operating system.

namespace copyplan::detail {

/// The cores that this thread's affinity and the process's CPU quota allow. At least 1.
unsigned usable_cores();
/// The tightest CPU quota, in cores rounded up, of the control groups that `membership` lists and
/// of their ancestors. The defaults are where Linux keeps them.
std::optional<unsigned> cpu_quota(const std::filesystem::path& membership = "/proc/self/cgroup",
                                  const std::filesystem::path& root = "/sys/fs/cgroup");

/// Changes in the child of each `fork` that follows the first call.
unsigned fork_count();

/// Asks the scheduler to run this thread soon after it wakes, even where another is spinning.
void ask_for_prompt_wakeups();

/// Whether the system has yet to give the page at this address any memory.
bool is_untouched(const std::byte* address);
/// Has the system give memory to all these pages in one go. Their contents stay as they are.
void populate(std::span<std::byte> bytes);

}  // namespace copyplan::detail
