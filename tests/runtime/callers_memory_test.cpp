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

}  // namespace
}  // namespace copyplan
