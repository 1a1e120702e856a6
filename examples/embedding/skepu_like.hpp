#pragma once

// The bookkeeping of a runtime like SkePU's. It knows nothing of copyplan.

#include <array>
#include <cstddef>
#include <vector>

namespace skepu_like {

constexpr std::size_t kMaxRanges = 10;
constexpr std::size_t kMaxRecords = 33;

struct DeviceCopy {
  const float* host_first;  // The part of the container that it mirrors.
  std::size_t size;
  unsigned device;
  float* data;
  bool valid = false;  // All of it is current.
  bool dirty = false;  // It was written since the host last had it.
};

struct Container {
  float* host;
  std::size_t size;
  std::vector<DeviceCopy> copies;
};

struct CopyRecord {
  const float* from;
  float* to;
  std::size_t size;
};

struct CopyRecords {
  std::array<CopyRecord, kMaxRecords> records;
  std::size_t count = 0;
};

}  // namespace skepu_like
