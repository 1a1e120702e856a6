// Jacobi sweeps over eight memories.

#include <cstring>

#include "runtime/race.hpp"
#include "runtime/stencil_by_hand.hpp"

namespace copyplan::bench {
namespace {

template <std::size_t Rank>
void stencil(Report& report, const Machine& machine, Index side, bool is_large) {
  const std::string name = fmt::format("stencil {}^{}", side, Rank);
  if (!report.wants(name)) return;
  std::array<Index, Rank> extents{};
  extents.fill(side);
  const Shape shape(extents, sizeof(float));
  const Runtime runtime(machine.backend());
  Buffer<float> data(runtime, host(), shape.whole().size());
  Buffer<float> other(runtime, host(), data.size());
  for (Index i = 0; i < data.size(); ++i) data.data()[i] = static_cast<float>(i * i % 97);
  std::copy_n(data.data(), data.size(), other.data());
  StencilByHand<Rank> with_events(machine, shape, data.data(), false);
  StencilByHand<Rank> one_stream(machine, shape, data.data(), true);
  const OwnedStream stream(machine.backend(), gpu(0));
  Array<float, Rank> grid(runtime, data.data(), extents);
  Array<float, Rank> next(runtime, other.data(), extents);
  const std::vector<Box> tiles = examples::tiles_of(shape.whole());
  const auto with_arrays = [&] {
    examples::sweep(machine, stream, tiles, grid, next);
    std::swap(grid, next);
  };

  const int count = is_large ? 20 : 200;
  const auto [events, plain, ours] =
      race(7, each_of(count, [&] { with_events.sweep(); }),
           each_of(count, [&] { one_stream.sweep(); }), each_of(count, with_arrays));
  grid.flush();
  next.discard(next.whole());
  next.flush();
  with_events.download(other.data());
  require(std::memcmp(data.data(), other.data(), shape.bytes()) == 0);
  report.add(
      {name, is_large ? "stencil-large" : "stencil-small", "by hand", std::min(events, plain), ours,
       fmt::format("{:.2f}x with events, {:.2f}x on one stream", events / ours, plain / ours)});
}

}  // namespace

void stencils(Report& report, const Machine& machine) {
  stencil<2>(report, machine, 512, false);
  stencil<3>(report, machine, 64, false);
  stencil<2>(report, machine, 16384, true);
  stencil<3>(report, machine, 768, true);
}

}  // namespace copyplan::bench
