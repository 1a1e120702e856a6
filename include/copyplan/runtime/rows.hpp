#pragma once

#include <cstddef>
#include <ranges>

#include "copyplan/runtime/untyped_buffer.hpp"

namespace copyplan {

/// All of `Rows` that does not depend on the type of its elements.
class UntypedRows : private UntypedBuffer {
 public:
  using UntypedBuffer::memory;

  /// The number of rows, and the elements of one.
  [[nodiscard]] std::size_t size() const { return lengths_.size(); }
  [[nodiscard]] Index length(std::size_t row) const { return lengths_.at(row); }

 protected:
  struct HostRow {
    const void* data;
    Index length;
  };

  UntypedRows() = default;
  UntypedRows(const Runtime& runtime, Memory memory, std::vector<Index> lengths,
              Index element_bytes);

  [[nodiscard]] void* table() const { return storage().data; }
  [[nodiscard]] void* row(std::size_t index) const { return rows_[index]; }
  void move(std::span<const HostRow> rows, bool is_upload, When when) const;

 private:
  std::vector<Index> lengths_;
  std::vector<void*> rows_;
  Index element_bytes_ = 1;
};

/// Rows of equal or different lengths with a table of pointers to them, all in one allocation.
template <class T>
class Rows : public UntypedRows {
  static_assert(std::is_trivially_copyable_v<T>);

 public:
  Rows() = default;
  Rows(const Runtime& runtime, Memory memory, std::vector<Index> lengths)
      : UntypedRows(runtime, memory, std::move(lengths), sizeof(T)) {
    for (std::size_t i = 0; i < size(); ++i) host_table_.push_back(static_cast<T*>(row(i)));
  }
  Rows(const Runtime& runtime, Memory memory, std::size_t rows, Index length)
      : Rows(runtime, memory, std::vector<Index>(rows, length)) {}

  /// In the rows' own memory, for kernels.
  [[nodiscard]] T** table() const { return static_cast<T**>(UntypedRows::table()); }
  /// The same pointers, readable on the host.
  [[nodiscard]] std::span<T* const> host_table() const { return host_table_; }

  /// Both take any list of contiguous rows, such as a vector of vectors, in one submission.
  template <std::ranges::range List>
  void upload(const List& rows, When when = {}) {
    move(host_rows<const T>(rows), true, when);
  }
  template <std::ranges::range List>
  void download(List&& rows, When when = {}) const {
    move(host_rows<T>(rows), false, when);
  }

 private:
  template <class U>
  static std::vector<HostRow> host_rows(auto& list) {
    std::vector<HostRow> rows;
    for (auto&& each : list) {
      const std::span<U> elements = each;
      rows.push_back({elements.data(), elements.size()});
    }
    return rows;
  }

  std::vector<T*> host_table_;
};

}  // namespace copyplan
