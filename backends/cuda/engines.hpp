#pragma once

#include <vector>

#include "copyplan/backends/transfer.hpp"
#include "cuda/calls.hpp"

namespace copyplan::cuda {

/// One copy for the copy engines.
struct EngineCopy {
  static constexpr int kNotPeer = -1;

  const std::byte* from = nullptr;
  std::byte* to = nullptr;
  Pitched shape{};
  int from_device = kNotPeer;  ///< Both are set for a copy between two GPU memories.
  int to_device = kNotPeer;
  bool is_over_host_link = false;
};

/// Issues one contiguous copy. The peer calls cannot be captured.
cudaError_t issue_linear(const EngineCopy& copy, cudaStream_t stream, bool capturing);

/// Issues copies in as few calls as the toolkit and the stream allow.
class Engines {
 public:
  void issue(std::span<const EngineCopy> copies, cudaStream_t stream, bool capturing);

 private:
  std::vector<const EngineCopy*> linear_;
  std::vector<const EngineCopy*> pitched_;
#if CUDART_VERSION >= 12080
  bool batch_linear(cudaStream_t stream);
  bool batch_pitched(cudaStream_t stream);

  std::vector<void*> targets_;
  std::vector<void*> sources_;
  std::vector<std::size_t> sizes_;
  std::vector<cudaMemcpy3DBatchOp> operations_;
#endif
};

}  // namespace copyplan::cuda
