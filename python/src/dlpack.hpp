#pragma once

#include <cstdint>

// The structures of DLPack 1, in their binary layout.

namespace copyplan::python::dlpack {

struct Type {
  std::uint8_t code;
  std::uint8_t bits;
  std::uint16_t lanes;
};

struct View {
  void* data;
  std::int32_t device_type;
  std::int32_t device;
  std::int32_t ndim;
  Type dtype;
  const std::int64_t* shape;
  const std::int64_t* strides;  ///< In elements. Null if they are dense.
  std::uint64_t byte_offset;
};

inline constexpr std::int32_t kCpu = 1;
inline constexpr std::int32_t kCuda = 2;
inline constexpr std::int32_t kCudaHost = 3;
inline constexpr std::int32_t kCudaManaged = 13;

struct Version {
  std::uint32_t major;
  std::uint32_t minor;
};

struct Unversioned {
  View view;
  void* context;
  void (*release)(Unversioned*);
};

struct Versioned {
  static constexpr std::uint64_t kReadOnly = 1;
  static constexpr std::uint64_t kIsCopy = 2;

  Version version;
  void* context;
  void (*release)(Versioned*);
  std::uint64_t flags;
  View view;
};

/// What a framework offers in `__dlpack_c_exchange_api__`. Its calls return 0, or set a Python
/// error.
struct Exchange {
  Version version;
  const Exchange* older;
  void* allocate;
  int (*export_tensor)(void* object, Versioned** tensor);
  void* import_tensor;
  void* view_tensor;
  int (*current_stream)(std::int32_t device_type, std::int32_t device, void** stream);
};

}  // namespace copyplan::python::dlpack
