// Owning buffers in a GPU's memory, here the mock's: plain, pitched with a border, and as rows.

#include <copyplan/backends/mock.hpp>
#include <copyplan/runtime.hpp>
#include <vector>

using namespace copyplan;

int main() {
  MockBackend backend;
  const Runtime runtime(backend);
  const OwnedStream stream(backend, gpu(0));

  const std::vector<float> values{1, 2, 3, 4};
  auto line = Buffer<float>::from(runtime, gpu(0), values);
  line.resize(6);             // Keeps the first four.
  line.fill(9, {4}, stream);  // From index 4 on, queued on the stream.
  const std::vector<float> back = line.to_vector();

  {
    Buffer<float> scratch(runtime, gpu(0), 1000, stream);  // Made and freed without a wait.
    scratch.fill(0, {}, stream);
  }

  Buffer<float, 2> grid(runtime, gpu(0), {3, 4}, 1);          // 3 rows, 4 columns, a border of 1.
  grid.fill(0, {{-1, 4}, {-1, 5}});                           // All of it, with the border.
  grid.upload(values, {{2, 3}, {0, 4}});                      // The last row.
  grid.copy_from(grid, {{2, 3}, {0, 4}}, {{-1, 0}, {0, 4}});  // To the ghost row above the first.

  const std::vector<std::vector<int>> ragged{{1, 2, 3}, {4}};
  Rows<int> rows(runtime, gpu(0), {3, 1});  // A kernel gets `rows.table()`, an `int**`.
  rows.upload(ragged);

  std::vector<std::vector<int>> ragged_back{{0, 0, 0}, {0}};
  rows.download(ragged_back);
  const bool is_right = back == std::vector<float>{1, 2, 3, 4, 9, 9} &&
                        grid.to_vector({{-1, 0}, {0, 4}}) == values && ragged_back == ragged;
  return is_right ? 0 : 1;
}
