// Sends bytes to a GPU and back. Without one, the CUDA backend must say so, and the mock stands in.

#include <copyplan/backends/cuda.hpp>
#include <copyplan/backends/mock.hpp>
#include <iostream>

namespace {

using namespace copyplan;

std::unique_ptr<Backend> open_backend() {
  try {
    return std::make_unique<CudaBackend>();
  } catch (const Error& error) {
    if (error.code != ErrorCode::unsupported || CudaBackend::device_count() > 0) throw;
    std::cout << "on the mock: " << error.what() << '\n';
    return std::make_unique<MockBackend>();
  }
}

}  // namespace

int main() {
  const std::unique_ptr<Backend> backend = open_backend();
  const std::array sent{1, 2, 3};
  std::array<int, 3> received{};
  const OwnedStorage device(*backend, gpu(0), sizeof sent);
  backend->copy({{host(), sent.data(), sizeof sent}, device});
  backend->copy({device, {host(), received.data(), sizeof received}});
  return received == sent ? 0 : 1;
}
