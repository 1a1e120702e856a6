#include "support/stress.hpp"

#include "runtime/like_cuda.hpp"
#include "support/checks.hpp"

namespace copyplan {
namespace {

TEST_CASE("the runtime under stress matches a sequential model, or says what was lost") {
  for (std::uint64_t seed = 0; seed < 12; ++seed) {
    CAPTURE(seed);
    const examples::Machine machine(false);
    const bool injects = seed % 2 == 1;
    LikeCuda like_cuda(*machine.mock());  // Its evictions wait for nothing.
    Stress stress(machine, !injects && seed >= 4 ? like_cuda : machine.backend());
    testing::Random faults(seed);
    machine.mock()->inject([&](MockBackend::Call) {
      using enum MockBackend::Fault;
      if (seed % 4 >= 2) std::this_thread::yield();  // Or few threads would meet on few cores.
      return !injects || faults.below(150) != 0 ? none : faults.pick({now, later});
    });
    stress.run(seed, 400);
    machine.mock()->inject({});
    stress.check_all();
    CHECK(stress.counts.wrong == 0);
    CHECK(stress.counts.compared > 1000);
    CHECK(stress.evictions() > 20);
    CHECK((stress.counts.failures > 0) == injects);
    CHECK((injects || stress.counts.lost == 0));
  }
}

}  // namespace
}  // namespace copyplan
