#pragma once

#include <fmt/format.h>

#include <functional>
#include <numeric>
#include <random>

#include "machine.hpp"
#include "report.hpp"
#include "runtime/kernels.hpp"

// What the runtime's benchmarks share. docs/performance.md has the method.

namespace copyplan::bench {

using examples::Machine;

inline constexpr Index kMiB = Index{1} << 20;
inline constexpr Index kGiB = Index{1} << 30;

void stencils(Report& report, const Machine& machine);
void updates(Report& report, const Machine& machine);
void sweeps(Report& report, const Machine& machine);
void products(Report& report, const Machine& machine);
void overheads(Report& report, const Machine& machine);

inline void require(bool is_right) {
  if (!is_right) throw std::runtime_error("a case left wrong results");
}

double time_to_completion(const auto& work) {
  return nanoseconds_of([&] {
    work();
    must(cudaDeviceSynchronize());
  });
}

/// The median time of each side, which returns its own. The sides take turns, and the first round
/// only warms up.
template <class... Sides>
std::array<double, sizeof...(Sides)> race(int rounds, const Sides&... sides) {
  const std::array<std::function<double()>, sizeof...(Sides)> calls{sides...};
  std::array<std::vector<double>, sizeof...(Sides)> times;
  for (const auto& call : calls) call();
  for (int round = 0; round < rounds; ++round) {
    for (std::size_t side = 0; side < calls.size(); ++side) times[side].push_back(calls[side]());
  }
  std::array<double, sizeof...(Sides)> medians{};
  std::ranges::transform(times, medians.begin(), median);
  return medians;
}

/// A side that does some work several times over, and returns the time of one.
inline auto each_of(int times, const std::function<void()>& work) {
  return [=] {
    const double total = time_to_completion([&] {
      for (int i = 0; i < times; ++i) work();
    });
    return total / times;
  };
}

/// Reports against the better of a kernel by hand and CUDA's own calls, and notes both ratios.
inline void add_beside_cuda(Report& report, const std::string& name, const std::string& group,
                            double by_hand, double by_cuda, double ours) {
  report.add({name, group, "by hand", std::min(by_hand, by_cuda), ours,
              fmt::format("{:.2f}x CUDA's own calls", by_cuda / ours)});
}

class Event {
 public:
  Event() {
    cudaEvent_t event = nullptr;
    must(cudaEventCreateWithFlags(&event, cudaEventDisableTiming));
    event_.reset(event, cudaEventDestroy);
  }
  void record(Stream stream) const { must(cudaEventRecord(event_.get(), stream)); }
  void hold_back(Stream stream) const { must(cudaStreamWaitEvent(stream, event_.get())); }

 private:
  std::shared_ptr<CUevent_st> event_;
};

}  // namespace copyplan::bench
