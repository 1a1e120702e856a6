#pragma once

#include <nanobind/nanobind.h>

#include <boost/container/small_vector.hpp>
#include <memory>
#include <optional>
#include <string>

#include "copyplan/backends/backend.hpp"

namespace copyplan::python {

namespace nb = nanobind;

template <class Value>
using PerAxis = boost::container::small_vector<Value, kMaxRank>;

/// Any framework's tensor. Its memory lasts as long as `owner`. Copy and destroy it only with the
/// GIL held.
struct Tensor {
  /// `role` is what messages call it.
  Tensor(nb::handle given, const std::string& role);

  [[nodiscard]] bool empty() const;
  /// From its lowest address to its highest.
  [[nodiscard]] Storage storage() const;
  /// Bytes from the start of that storage to the element whose indices are all 0.
  [[nodiscard]] Index origin() const;
  /// Throws unless it may be written.
  void check_writable(const std::string& role) const;

  nb::object object;
  Memory memory{};
  std::byte* data = nullptr;
  PerAxis<Index> extents;
  PerAxis<Stride> strides;  ///< In bytes.
  Index element_bytes = 0;
  std::string type;                  ///< As NumPy and PyTorch call it: `float32`.
  const char* unwritable = nullptr;  ///< Why it must not be written, if so.
  /// On a GPU, its framework's current stream. Without one, it is ordered before the default
  /// stream, and nothing is ordered after that.
  std::optional<Stream> stream;
  std::shared_ptr<void> owner;
};

/// As Python prints a tuple.
std::string shape_text(const PerAxis<Index>& extents);

}  // namespace copyplan::python
