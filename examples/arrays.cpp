// Says what each kernel reads and writes, and lets the arrays make the copies. The mock stands in
// for two GPUs.

#include <algorithm>
#include <copyplan/backends/mock.hpp>
#include <copyplan/dryrun/scenario_file.hpp>
#include <copyplan/runtime.hpp>
#include <iostream>
#include <vector>

using namespace copyplan;

int main() {
  MockBackend backend;
  const Runtime runtime(backend, {.budgets = {{gpu(0), 1 << 20}}});
  const OwnedStream first(backend, gpu(0));
  const OwnedStream second(backend, gpu(1));
  std::vector<float> data(1000, 1);
  Array<float> x(runtime, data.data(), {1000}, {.name = "x"});
  Array<float> y(runtime, {1000}, {.name = "y"});
  x.start_recording();

  {
    const auto part = x.write(gpu(0), {0, 600}, first);  // Uploads these 600 elements.
    backend.launch(first, [view = part.view()] {
      for (int i = 0; i < 600; ++i) view[i] += 1;
    });
  }
  {
    // 200 elements come from gpu0, after its kernel, and 400 from the host.
    const auto [in, out] =
        access(second, x.reading(gpu(1), {400, 1000}), y.overwriting(gpu(1), {400, 1000}));
    backend.launch(second, [from = in.view(), to = out.view()] {
      for (int i = 400; i < 1000; ++i) to[i] = 10 * from[i];
    });
  }
  const auto result = y.read(host(), {599, 601});  // Waits, and downloads two elements.
  x.flush();                                       // Now `data` is current.

  // The second of every four floats, as a column-major matrix of 25 x 10.
  Array<float, 2> field(runtime, &data[1], {25, 10}, {.strides = {16, 400}});
  const bool sees_field = &field.read(host(), field.whole())(2, 3) == &data[309];

  write_scenario(x.recording(), std::cout);

  const auto bytes = [&](Memory from, Memory to) { return runtime.counters()[{from, to}].bytes; };
  const bool moved_least = bytes(host(), gpu(0)) == 600 * sizeof(float) &&
                           bytes(gpu(0), gpu(1)) == 200 * sizeof(float) &&
                           bytes(host(), gpu(1)) == 400 * sizeof(float);
  const bool is_right =
      result(599) == 20 && result(600) == 10 && std::ranges::count(data, 2.0F) == 600;
  return moved_least && is_right && sees_field ? 0 : 1;
}
