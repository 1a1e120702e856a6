// Arrays over the caller's memory, and in the caller's process.

#include <sys/wait.h>
#include <unistd.h>

#include "runtime/fixture.hpp"

namespace copyplan {
namespace {

TEST_CASE_FIXTURE(OnMock, "the next access sees what the caller stores after a flush") {
  bump(gpu(0), {0, 100}, stream);
  x.discard({50, 51});
  x.flush();
  data[0] = 5;
  data[50] = 6;
  bump(gpu(0), {0, 100}, stream);
  CHECK(at(0) == 1005);
  CHECK(at(50) == 1006);

  std::vector<int> constants(4, 1);
  Array<const int> table(runtime, constants.data(), {4});
  static_cast<void>(table.read(gpu(0), table.whole(), stream));
  table.flush();
  constants[2] = 7;
  const auto again = table.read(gpu(0), table.whole(), stream);
  mock.drain();
  CHECK(again(2) == 7);
}

TEST_CASE("after a flush nothing reads the caller's memory, and an open read keeps its values") {
  for (std::uint64_t seed = 0; seed < 20; ++seed) {
    OnMock on({.seed = seed});
    int seen = 0;
    {
      const auto in = on.x.read(gpu(0), {0, 100}, on.stream);
      on.x.flush();
      on.data[7] = -1;
      static_cast<void>(on.x.read(gpu(0), {0, 100}, on.other));
      on.mock.launch(on.stream, [&seen, view = in.view()] { seen = view[7]; });
    }
    on.mock.drain();
    CHECK(seen == 7);
    CHECK(on.runtime.used_bytes(gpu(0)) == 400);
  }
}

TEST_CASE_FIXTURE(OnMock, "two arrays share memory only while both read, or in turn") {
  Array<int> y(Runtime(mock), &data[500], {500}, {.name = "y"});
  Array<int> apart(runtime, data.data(), {500});
  static_cast<void>(x.read(gpu(0), {0, 10}, stream));
  static_cast<void>(y.read(gpu(0), {0, 10}, stream));
  CHECK_REFUSED(conflict, "in use by another array, \"y\"", x.write(gpu(0), {0, 1}, stream));
  y.flush();
  bump(gpu(0), {500, 501}, stream);
  CHECK_REFUSED(conflict, "in use by another array, \"x\"", y.prefetch(gpu(0), {0, 1}));
  x.flush();
  y.write(host(), {0, 1})(0) += 1;
  apart.write(host(), {499, 500})(499) += 1;
  CHECK(data[500] == 1501);
}

TEST_CASE_FIXTURE(OnMock, "an empty vector is an array, and an intent cannot outlive its array") {
  std::vector<int> none;
  Array<int> empty(runtime, none.data(), {0});
  CHECK_NOTHROW(static_cast<void>(empty.read(gpu(0), empty.whole())));
  CHECK_NOTHROW(empty.flush());

  const auto intent = x.reading(gpu(0), {0, 1});
  x = std::move(empty);
  CHECK_REFUSED(invalid_argument, "\"x\" has been destroyed", access(stream, intent));
}

TEST_CASE_FIXTURE(OnLikeCuda, "an access on a capturing stream is refused, and loses nothing") {
  bump(gpu(0), {0, 1}, stream);
  backend.capturing = stream.get();
  CHECK_REFUSED(unsupported, "being captured", x.overwrite(gpu(0), {0, 1}, stream));
  CHECK_REFUSED(unsupported, "being captured", x.prefetch(gpu(0), {0, 1}, stream));
  CHECK(at(0) == 1000);
}

TEST_CASE_FIXTURE(OnMock, "a forked child destroys what it inherits without calling the backend") {
  bump(gpu(0), {0, 100}, stream);
  Buffer<int> buffer(runtime, gpu(0), 4);
  const pid_t child = fork();
  if (child == 0) {
    const std::uint64_t queued = mock.counters().queued;
    static_cast<void>(Array<int>(std::move(x)));
    buffer.reset();
    _exit(queued > 0 && mock.counters().queued == queued ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  CHECK(status == 0);
  CHECK(at(0) == 1000);
}

TEST_CASE_FIXTURE(OnLikeCuda, "an access that is closed during a capture ends after the capture") {
  {
    const auto part = x.write(gpu(0), {0, 1}, stream);
    mock.launch(stream, [view = part.view()] { view[0] = 7; });
    backend.capturing = stream.get();
  }
  CHECK_REFUSED(conflict, "still open", at(0));
  backend.capturing.reset();
  CHECK(at(0) == 7);
}

TEST_CASE_FIXTURE(OnMock, "arrays lie over fields, blocks and columns of the caller's memory") {
  // `data` is 10 x 50 pairs. All three are in use at once, and share no byte.
  Array<int, 2> left(runtime, &data[0], {10, 25}, {.strides = {400, 8}});
  Array<int, 2> right(runtime, &data[50], {10, 25}, {.strides = {400, 8}});
  Array<int, 2> transposed(runtime, &data[1], {50, 10}, {.name = "odd", .strides = {8, 400}});
  for (Array<int, 2>* array : {&left, &right, &transposed}) {
    const auto part = array->write(gpu(0), Box{{2, 4}, {3, 6}}, stream);
    mock.launch(stream, [view = part.view()] { view(3, 5) += 1000; });
  }
  CHECK(transposed.read(host(), transposed.whole())(3, 5) == 1507);
  const auto on_gpu = transposed.read(gpu(0), Box{{2, 4}, {3, 6}}, stream);
  CHECK(on_gpu.view().strides[0] == sizeof(int));
  Array<int> rival(runtime, &data[999], {1});
  CHECK_REFUSED(conflict, "\"odd\"", rival.read(host(), {0, 1}));
  left.flush();
  right.flush();
  std::vector<int> expected = counting(1000);
  for (const std::size_t changed : {310U, 360U, 507U}) expected[changed] += 1000;
  CHECK(data == expected);
  CHECK_REFUSED(invalid_argument, "alignment",
                Array<int>(runtime, data.data(), {2}, {.strides = {6}}));
  CHECK_REFUSED(invalid_argument, "has none", Array<int>(runtime, {2}, {.strides = {8}}));
}

TEST_CASE("an array over a GPU's memory is used in place, and its results go back there") {
  for (std::uint64_t seed = 0; seed < 20; ++seed) {
    OnMock on({.seed = seed});
    Buffer<int> own(on.runtime, gpu(0), 100);
    own.fill(5, {}, on.stream);
    {
      Array<int> y(on.runtime, own.data(), {100}, {.memory = gpu(0)});
      CHECK(&y.read(gpu(0), {7, 8}, on.stream)(7) == own.data() + 7);
      CHECK(y.read(host(), {0, 1})(0) == 5);
      y.write(host(), {1, 2})(1) += 1;
      const auto part = y.write(gpu(1), {0, 50}, on.other);
      on.mock.launch(on.other, [view = part.view()] { view[2] = view[1] + 1; });
    }
    CHECK(own.to_vector({0, 4}) == std::vector{5, 6, 7, 5});
    CHECK(on.runtime.used_bytes(gpu(0)) == 400);
  }
}

TEST_CASE("resizing works in place, and without a link within the host") {
  OnMock on({.topology = Topology({{host(), gpu(0), 1, 1}, {gpu(0), host(), 1, 1}})});
  Array<int, 2> grid(on.runtime, on.data.data(), {10, 10});
  {
    const auto part = grid.write(gpu(0), Box{{7, 8}, {0, 10}}, on.stream);
    on.mock.launch(on.stream, [view = part.view()] { view(7, 3) = -1; });
  }
  for (const std::array<Index, 2> extents : {std::array<Index, 2>{8, 50}, {20, 50}, {8, 4}}) {
    grid.resize(extents, on.data.data());
    const auto all = grid.read(host(), grid.whole());
    CHECK(all(7, 3) == -1);
    CHECK(all(5, 2) == 52);
    CHECK(on.data[5 * extents[1] + 2] == 52);
  }

  Array<int> own(on.runtime, {1000});
  own.overwrite(host(), {0, 500})(5) = 5;
  own.overwrite(host(), {400, 1000})(900) = 9;
  CHECK(own.read(host(), own.whole())(5) == 5);
  own.resize({10});
  CHECK(own.read(host(), {5, 6})(5) == 5);
  CHECK(on.runtime.used_bytes(host()) == 40);
}

}  // namespace
}  // namespace copyplan
