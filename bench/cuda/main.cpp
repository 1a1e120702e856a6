// Races the CUDA backend against CUDA's own calls and hand-written ways. docs/performance.md has
// the method.

#include "cuda/by_hand.hpp"

int main(int argc, char** argv) {
  using namespace copyplan::bench;
  const auto run = [](Report& report) {
    Track track;
    report.say(fmt::format("{}; {} threads copy pageable memory, on each side",
                           track.backend.device_info(copyplan::gpu(0)).name, packing_threads()));
    race_lists(track, report);
    race_tensors(track, report);
    race_neighbours(track, report);
  };
  return guarded_main(run, "The CUDA backend against CUDA's calls and hand-written ways", argc,
                      argv);
}
