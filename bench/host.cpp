// Races the host backend against a plain loop nest. docs/performance.md has the method.

#include "copyplan/backends/host.hpp"

#include <cstring>
#include <thread>

#include "report.hpp"
#include "views.hpp"

namespace copyplan::bench {
namespace {

// Five loops in the destination's order. The threads share the outer four.
template <class Element>
void loop_nest(const View& view, const std::byte* source, std::byte* target, unsigned threads) {
  std::array<Axis, 5> axes{};
  std::ranges::copy_backward(view.axes, axes.end());
  for (Axis& axis : axes) axis.from /= Stride{sizeof(Element)};
  const auto* const from = reinterpret_cast<const Element*>(source + view.offset);
  auto* const to = reinterpret_cast<Element*>(target);
  const auto count = [&](std::size_t axis) { return static_cast<Stride>(axes[axis].count); };
  const Stride length = count(4);
  const Stride step = axes[4].from;
#pragma omp parallel for collapse(4) num_threads(threads)
  for (Stride a = 0; a < count(0); ++a) {
    for (Stride b = 0; b < count(1); ++b) {
      for (Stride c = 0; c < count(2); ++c) {
        for (Stride d = 0; d < count(3); ++d) {
          const Element* __restrict const row =
              from + a * axes[0].from + b * axes[1].from + c * axes[2].from + d * axes[3].from;
          Element* __restrict const out =
              to + (((a * count(1) + b) * count(2) + c) * count(3) + d) * length;
          for (Stride i = 0; i < length; ++i) out[i] = row[i * step];
        }
      }
    }
  }
}

// Each side has the cores to itself: the other's threads have stopped spinning by then.
double median_time(const auto& work) {
  std::this_thread::sleep_for(std::chrono::milliseconds(30));
  std::vector<double> times(9);
  for (double& time : times) time = nanoseconds_of(work);
  return median(times);
}

void run(Report& report) {
  HostBackend backend;
  report.say(fmt::format("{} threads on each side", backend.threads()));
  const OwnedStorage source(backend, host(), 256 << 20);
  const OwnedStorage ours(backend, host(), 64 << 20);
  const OwnedStorage theirs(backend, host(), 64 << 20);
  const auto bytes_of = [](const Storage& storage) {
    return static_cast<std::byte*>(storage.data);
  };
  testing::Random(1).fill({bytes_of(source), source.get().bytes});
  for (const View& view : common_views()) {
    if (!report.wants(view.name)) continue;
    const auto nest = view.element == 1   ? loop_nest<std::uint8_t>
                      : view.element == 2 ? loop_nest<std::uint16_t>
                                          : loop_nest<std::uint32_t>;
    const double plain =
        median_time([&] { nest(view, bytes_of(source), bytes_of(theirs), backend.threads()); });
    const double time =
        median_time([&] { backend.copy({source, ours, view.offset, 0, view.shape()}); });
    const Index bytes = view.shape().bytes();
    if (std::memcmp(bytes_of(ours), bytes_of(theirs), bytes) != 0) {
      throw std::runtime_error(view.name + ": the two sides differ");
    }
    report.add({view.name, "views", "loop nest", plain, time,
                fmt::format("{:.1f} GB/s", static_cast<double>(bytes) / time)});
  }
}

}  // namespace
}  // namespace copyplan::bench

int main(int argc, char** argv) {
  using namespace copyplan::bench;
  return guarded_main(run, "The host backend against a plain loop nest", argc, argv);
}
