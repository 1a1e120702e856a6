// The commands that need a backend.

#include <fmt/ostream.h>

#include <cmath>
#include <fstream>

#include "commands.hpp"
#include "copyplan/backends/cuda.hpp"
#include "copyplan/backends/measure.hpp"
#include "copyplan/backends/mock.hpp"
#include "copyplan/dryrun/readable.hpp"
#include "copyplan/testing/model.hpp"
#include "progress.hpp"

namespace copyplan::cli {
namespace {

#ifdef COPYPLAN_HAS_CUDA
bool has_gpu() { return CudaBackend::device_count() > 0; }
std::unique_ptr<Backend> make_cuda(std::uint32_t memories) {
  return std::make_unique<CudaBackend>(CudaOptions{.memories = memories});
}
#else
bool has_gpu() { return false; }
std::unique_ptr<Backend> make_cuda(std::uint32_t /*memories*/) {
  throw Error(ErrorCode::unsupported, "this copyplan was built without the CUDA backend");
}
#endif

// What Linux says can be had without swapping, within this process's control group.
double available_memory() {
  double available = HUGE_VAL;
  std::ifstream info("/proc/meminfo");
  for (std::string word; info >> word;) {
    if (double kib = 0; word == "MemAvailable:" && info >> kib) available = 1024 * kib;
  }
  if (double limit = 0; std::ifstream("/sys/fs/cgroup/memory.max") >> limit)
    available = std::min(available, limit);
  return available;
}

void for_each_placement(const Scenario& scenario,
                        const std::function<void(ReplicaId, const Replica&)>& see) {
  for (ReplicaId id = 0; id < scenario.replicas.size(); ++id) see(id, scenario.replicas[id]);
  for (const Step& step : scenario.steps) {
    if (step.placed) see(step.requests.front().replica, *step.placed);
  }
}

// The system would grant too much memory, and then kill the process that touches it.
void check_fits(const Scenario& scenario, bool on_cuda, bool with_data) {
  std::vector<double> largest(scenario.replicas.size());
  for_each_placement(scenario, [&](ReplicaId id, const Replica& replica) {
    if (on_cuda && replica.memory.is_gpu) return;
    const auto bytes = static_cast<double>(layout_of(scenario.shape, replica).bytes());
    largest[id] = std::max(largest[id], bytes);
  });
  double needed = (with_data ? 3 : 2) * static_cast<double>(scenario.shape.bytes());
  for (const double bytes : largest) needed += bytes;
  if (const double available = available_memory(); needed > available) {
    throw Error(ErrorCode::out_of_memory,
                fmt::format("running this scenario takes {} of the host's memory, and {} is "
                            "available; `copyplan plan` needs none",
                            readable_bytes(needed), readable_bytes(available)));
  }
}

std::vector<std::byte> read_data(const std::string& file, std::uint64_t bytes) {
  std::ifstream in(file, std::ios::binary);
  std::vector<std::byte> data(in ? bytes : 0);
  in.read(reinterpret_cast<char*>(data.data()), static_cast<std::streamsize>(data.size()));
  const auto refuse = [&](std::string_view cause) {
    throw InvalidInput(fmt::format("{}: {}", printable(file), cause));
  };
  if (!in.is_open() || in.bad())
    refuse("cannot read it: " + std::generic_category().message(errno));
  if (!in) refuse(fmt::format("it has {} bytes, but the array has {}", in.gcount(), bytes));
  if (in.peek() != EOF)
    refuse(fmt::format("it is longer than the array, which has {} bytes", bytes));
  return data;
}

void print_row(std::string_view label, const testing::StepReport& step) {
  const auto bytes = static_cast<double>(step.bytes);
  fmt::print(std::cout, "{:<8}{:>10}{:>12}{:>12}{:>14}\n", label, step.copies,
             readable_bytes(bytes), readable_time(step.seconds * 1e9),
             fmt::format("{:.2f} GB/s", step.bytes == 0 ? 0 : bytes / step.seconds / 1e9));
}

}  // namespace

Status run(const Arguments& arguments) {
  const bool on_cuda = arguments.backend == BackendName::cuda ||
                       (arguments.backend == BackendName::automatic && has_gpu());
  testing::RunReport result;
  {
    ProgressLine progress;
    const Scenario scenario = load_scenario(arguments);
    check_fits(scenario, on_cuda, !arguments.data.empty());
    const auto data = arguments.data.empty() ? std::vector<std::byte>()
                                             : read_data(arguments.data, scenario.shape.bytes());
    std::uint32_t memories = 1;
    for_each_placement(scenario, [&](ReplicaId /*id*/, const Replica& replica) {
      if (replica.memory.is_gpu) memories = std::max(memories, replica.memory.number + 1);
    });
    const std::unique_ptr<Backend> backend =
        on_cuda ? make_cuda(memories) : std::make_unique<MockBackend>();
    result = testing::run(scenario, *backend,
                          {.data = data, .progress = progress.counting(scenario.steps.size())});
  }

  fmt::print(std::cout, "{:<8}{:>10}{:>12}{:>12}{:>14}\n", "step", "copies", "bytes", "time",
             "bandwidth");
  testing::StepReport total;
  for (std::size_t index = 0; index < result.steps.size(); ++index) {
    const testing::StepReport& step = result.steps[index];
    if (step.copies == 0) continue;
    print_row(std::to_string(index), step);
    total = {total.copies + step.copies, total.bytes + step.bytes, total.seconds + step.seconds};
  }
  print_row("total", total);
  if (result.mismatch) {
    fmt::print(std::cerr, "copyplan: mismatch: {}\n", printable(*result.mismatch));
    return kFailed;
  }
  fmt::print(std::cout, "every valid element is right on {} ({} compared)\n",
             on_cuda ? "CUDA" : "the mock",
             readable_bytes(static_cast<double>(result.checked_bytes)));
  return report(result.refusal);
}

Status topology(const Arguments& arguments) {
  std::vector<Link> links = measure_links(*make_cuda(arguments.memories));
  for (Link& link : links) {
    link.latency_ns = std::round(link.latency_ns * 10) / 10;
    link.gb_per_s = std::max(std::round(link.gb_per_s * 10) / 10, 0.1);
  }
  write_links(links, std::cout);
  return kDone;
}

}  // namespace copyplan::cli
