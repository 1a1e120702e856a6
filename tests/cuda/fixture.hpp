#pragma once

#include <cuda_runtime_api.h>

#include <memory>
#include <vector>

#include "copyplan/backends/cuda.hpp"
#include "kit/rig.hpp"
#include "support/checks.hpp"

namespace copyplan {

/// Keeps a GPU there to test on: a simulated one, or the real one, by which program this is in.
std::shared_ptr<void> some_gpu();

struct OnGpu {
  std::shared_ptr<void> machine = some_gpu();
  CudaBackend backend{{.devices = {0}, .memories = 4}};
  testing::Rig rig{backend, 1};
  Stream stream = rig.add_stream(gpu(0));
};

/// `count` blocks with gaps between them.
inline std::vector<Block> spaced(std::uint64_t count, std::uint64_t bytes) {
  std::vector<Block> blocks;
  for (std::uint64_t i = 0; i < count; ++i)
    blocks.push_back({2 * i * bytes, (2 * i + 1) * bytes, bytes});
  return blocks;
}

/// Captures what `work` queues on a stream, and launches it as a graph on demand.
class Graph {
 public:
  template <class Work>
  Graph(Stream stream, Work work) : stream_(stream) {
    REQUIRE(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal) == cudaSuccess);
    work();
    REQUIRE(cudaStreamEndCapture(stream, &graph_) == cudaSuccess);
    REQUIRE(cudaGraphInstantiate(&ready_, graph_, 0) == cudaSuccess);
  }
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;
  ~Graph() {
    cudaGraphExecDestroy(ready_);
    cudaGraphDestroy(graph_);
  }

  void launch() const { REQUIRE(cudaGraphLaunch(ready_, stream_) == cudaSuccess); }

 private:
  Stream stream_;
  cudaGraph_t graph_ = nullptr;
  cudaGraphExec_t ready_ = nullptr;
};

}  // namespace copyplan
