// What sweeps cost in copies and memory.

#include <random>

#include "copyplan/testing/random.hpp"
#include "runtime/fixture.hpp"

namespace copyplan {
namespace {

// In multiples of the array's size.
struct Cost {
  double uploads;
  double moves;
  double footprint;
};

// The boxes of `side` at every `step` along each axis, the last axis fastest.
std::vector<Box> raster(const Box& whole, Index side, Index step) {
  std::vector<Box> boxes{whole};
  for (std::size_t axis = 0; axis < whole.rank(); ++axis) {
    std::vector<Box> finer;
    for (Box box : boxes) {
      for (Index begin = 0; begin + side <= whole[axis].end; begin += step) {
        box[axis] = {begin, begin + side};
        finer.push_back(box);
      }
    }
    boxes = std::move(finer);
  }
  return boxes;
}

template <std::size_t Rank>
Cost cost_of(Index extent, const std::function<std::vector<Box>(const Box&)>& sweep,
             double budget = 0) {
  // Without latencies the planner treats these small arrays as it would large ones.
  OnLikeCuda on(
      {.topology = Topology(
           {{host(), gpu(0), 0, 50}, {gpu(0), host(), 0, 50}, {gpu(0), gpu(0), 0, 1500}})});
  std::array<Index, Rank> extents{};
  extents.fill(extent);
  const std::vector<int> data = OnMock::counting(Shape(extents, 1).bytes());
  const auto bytes = static_cast<double>(4 * data.size());
  if (budget > 0) on.runtime.set_budget(gpu(0), static_cast<std::uint64_t>(budget * bytes));
  const Array<const int, Rank> array(on.runtime, data.data(), extents);
  const Layout dense(Shape(extents, 1));
  int wrong = 0;
  for (const Box& box : sweep(array.whole())) {
    const auto part = array.read(gpu(0), box, on.stream);
    std::array<Index, Rank> corner{};
    for (std::size_t axis = 0; axis < Rank; ++axis) corner[axis] = box[axis].begin;
    on.mock.launch(on.stream, [&wrong, found = &std::apply(part.view(), corner),
                               expected = dense.offset(box)] {
      wrong += std::cmp_not_equal(*found, expected);
    });
  }
  on.mock.drain();
  CHECK(wrong == 0);
  return {static_cast<double>(on.link(host(), gpu(0)).bytes) / bytes,
          static_cast<double>(on.link(gpu(0), gpu(0)).bytes) / bytes,
          static_cast<double>(on.runtime.used_bytes(gpu(0))) / bytes};
}

template <std::size_t Rank>
void check_sweeps(Index extent, Index side, Index step) {
  enum class Kind : std::uint8_t { sliding, growing, haloed, from_the_middle };
  enum class Order : std::uint8_t { forward, backward, transposed, shuffled };
  for (const Kind kind : {Kind::sliding, Kind::growing, Kind::haloed, Kind::from_the_middle}) {
    for (const Order order :
         {Order::forward, Order::backward, Order::transposed, Order::shuffled}) {
      CAPTURE(Rank);
      CAPTURE(static_cast<int>(kind));
      CAPTURE(static_cast<int>(order));
      const Cost cost = cost_of<Rank>(extent, [&](const Box& whole) {
        std::vector<Box> boxes;
        if (kind == Kind::sliding) boxes = raster(whole, side, step);
        if (kind == Kind::haloed) boxes = raster(whole, side, side);
        for (Index size = step;
             (kind == Kind::growing || kind == Kind::from_the_middle) && size <= extent;
             size += step) {
          const Index begin = kind == Kind::growing ? 0 : (extent - size) / 2;
          boxes.emplace_back(std::vector(Rank, Range{begin, begin + size}));
        }
        for (Box& box : boxes) {
          if (kind == Kind::haloed) box = intersection(box.grown(1), whole);
          if (order == Order::transposed) std::swap(box[0], box[Rank - 1]);
          for (std::size_t axis = 0; order == Order::backward && axis < Rank; ++axis)
            box[axis] = {extent - box[axis].end, extent - box[axis].begin};
        }
        std::mt19937_64 random(1);
        if (order == Order::shuffled) std::ranges::shuffle(boxes, random);
        return boxes;
      });
      CHECK(cost.uploads <= 1);
      CHECK(cost.moves <= 3);
      CHECK(cost.footprint <= 2);
    }
  }
}

TEST_CASE("sweeps in any direction and rank upload once, and move little within the GPU") {
  check_sweeps<1>(4000, 40, 10);
  check_sweeps<1>(1000, 400, 5);
  check_sweeps<2>(100, 10, 5);
  check_sweeps<2>(64, 32, 2);
  check_sweeps<3>(24, 6, 3);
  check_sweeps<5>(8, 4, 2);
}

TEST_CASE("a window that slides under a budget uploads once, and moves little") {
  for (const double windows : {3.0, 4.0, 8.0, 30.0}) {
    CAPTURE(windows);
    const auto sweep = [](const Box& whole) { return raster(whole, 200, 10); };
    const Cost cost = cost_of<1>(20'000, sweep, windows / 100);
    CHECK(cost.uploads <= 1.05);
    CHECK(cost.moves <= 3);
  }
}

TEST_CASE("a small window that wanders over a large array keeps a small footprint") {
  const auto diagonal = [](const Box& whole) {
    std::vector<Box> boxes;
    for (Index i = 0; i + 8 <= whole[0].end; i += 2)
      boxes.emplace_back(Range{i, i + 8}, Range{i, i + 8});
    return boxes;
  };
  const auto jumping = [](const Box& whole) {
    testing::Random random(1);
    std::vector<Box> boxes;
    for (int i = 0; i < 200; ++i) {
      const Index row = random.below(whole[0].end - 8);
      const Index column = random.below(whole[1].end - 8);
      boxes.emplace_back(Range{row, row + 8}, Range{column, column + 8});
    }
    return boxes;
  };
  for (const Cost cost : {cost_of<2>(1000, diagonal), cost_of<2>(1000, jumping)})
    CHECK(cost.footprint <= 4 * cost.uploads);
}

TEST_CASE_FIXTURE(OnMock, "a tile that gains its halo takes no more than that") {
  bump(gpu(0), {100, 300}, stream);
  static_cast<void>(x.read(gpu(0), {99, 301}, stream));
  CHECK(runtime.used_bytes(gpu(0)) == 4 * 202);
}

TEST_CASE_FIXTURE(OnMock, "what is about to be overwritten is not moved, and its place is freed") {
  bump(gpu(0), {0, 100}, stream);
  {
    const auto out = x.overwrite(gpu(0), {20, 200}, stream);
    mock.launch(stream, [view = out.view()] { view[50] = -1; });
  }
  CHECK(link(gpu(0), gpu(0)).bytes == 4 * 20);
  CHECK(runtime.used_bytes(gpu(0)) == 4 * 200);
  CHECK(at(19) == 1019);
  CHECK(at(50) == -1);
}

TEST_CASE_FIXTURE(OnMock, "an array of its own takes host memory only for what goes there") {
  runtime.set_budget(gpu(0), 1 << 20);
  Array<char, 2> huge(runtime, {1 << 20, 1 << 20});
  for (const Index corner : {Index{0}, Index{1} << 19, Index{1} << 18}) {
    const Range range{corner, corner + 1024};
    const auto out = huge.overwrite(gpu(0), Box{range, range}, stream);
    mock.launch(stream, [view = out.view(), corner] { view(corner, corner) = 7; });
  }
  CHECK(runtime.used_bytes(host()) == 2 << 20);
  CHECK(huge.read(host(), Box{{0, 1}, {0, 1}})(0, 0) == 7);
  huge.flush();
  CHECK(runtime.used_bytes(host()) == 3 << 20);
}

TEST_CASE_FIXTURE(OnMock, "one launch reads and writes overlapping ranges in the same storage") {
  static_cast<void>(x.read(gpu(0), {0, 99}, stream));
  {
    const auto [in, more, out] =
        access(stream, x.reading(gpu(0), {0, 99}), x.reading(gpu(0), {150, 300}),
               x.overwriting(gpu(0), {1, 200}));
    CHECK(&in(50) == &out(50));
    CHECK(&more(160) == &out(160));
    mock.launch(stream, [view = out.view()] {
      for (int i = 199; i > 0; --i) view[i] = i < 100 ? view[i - 1] : 0;
    });
  }
  CHECK(at(99) == 98);
  CHECK(at(200) == 200);
}

TEST_CASE_FIXTURE(OnMock, "an array has up to eight dimensions, in any order of strides") {
  Array<int, 8> tensor(runtime, data.data(), {2, 2, 2, 2, 2, 2, 2, 2},
                       {.strides = {4, 512, 8, 256, 16, 128, 32, 64}});
  Box half = tensor.whole();
  half[4] = {1, 2};
  {
    const auto part = tensor.write(gpu(0), half, stream);
    mock.launch(stream, [view = part.view()] {
      view(1, 1, 0, 0, 1, 0, 0, 1) += view(0, 0, 0, 0, 1, 0, 0, 0);
    });
  }
  tensor.flush();
  std::vector<int> expected = counting(1000);
  expected[1 + 128 + 4 + 16] += 4;
  CHECK(data == expected);
}

}  // namespace
}  // namespace copyplan
