#pragma once

#include <fmt/compile.h>
#include <fmt/format.h>

#include <ostream>
#include <string>
#include <vector>

#include "copyplan/planner/directory.hpp"

namespace copyplan::detail {

/// Formats into a buffer and passes it on in blocks, so that a long dump needs little memory.
class Output {
 public:
  explicit Output(std::ostream& stream) : stream_(stream) {}

  template <class... Args>
  void operator()(fmt::format_string<Args...> format, Args&&... args) {
    fmt::format_to(fmt::appender(buffer_), format, std::forward<Args>(args)...);
    flush_if_full();
  }

  /// For `FMT_COMPILE` formats, on lines that are written once for each copy or range.
  template <class Format, class... Args>
  void fast(const Format& format, const Args&... args) {
    fmt::format_to(fmt::appender(buffer_), format, args...);
    flush_if_full();
  }

  /// A range as files spell it.
  void range(const Box& box) {
    const std::size_t rank = box.rank();
    for (std::size_t axis = 0; axis < rank; ++axis) {
      const std::string_view before = axis > 0 ? ", " : rank > 1 ? "[" : "";
      fast(FMT_COMPILE("{}[{}, {}]"), before, box[axis].begin, box[axis].end);
    }
    if (rank > 1) buffer_.push_back(']');
  }

  void ranges(const Ranges& list) {
    std::string_view separator;
    buffer_.push_back('[');
    list.for_each([&](const Box& box) {
      buffer_.append(std::exchange(separator, ", "));
      range(box);
    });
    buffer_.push_back(']');
  }

  /// Throws if the stream has failed.
  void flush() {
    stream_.write(buffer_.data(), static_cast<std::streamsize>(buffer_.size())).flush();
    buffer_.clear();
    if (!stream_) throw std::ios_base::failure("cannot write the output");
  }

 private:
  void flush_if_full() {
    if (buffer_.size() >= 1 << 16) flush();
  }

  std::ostream& stream_;
  fmt::memory_buffer buffer_;
};

/// The names of replicas by id. One without a name is called after its id, and all are distinct.
std::vector<std::string> distinct_names(std::vector<std::string> names);

}  // namespace copyplan::detail
