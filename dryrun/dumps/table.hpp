#pragma once

#include <string>
#include <vector>

#include "dumps/output.hpp"

namespace copyplan::detail {

/// Aligned columns. A column in which no row has anything is left out.
class Table {
 public:
  /// A heading that begins with `>` is aligned to the right.
  explicit Table(std::initializer_list<std::string_view> headings) {
    for (std::string_view heading : headings) {
      const bool is_right = heading.starts_with('>');
      heading.remove_prefix(is_right ? 1 : 0);
      columns_.push_back({heading.size(), is_right, false});
      cells_ += heading;
      ends_.push_back(cells_.size());
    }
  }

  void add(std::initializer_list<std::string_view> row) {
    for (std::size_t i = 0; const std::string_view cell : row) {
      Column& column = columns_[i++];
      column.width = std::max(column.width, width_of(cell));
      column.is_used |= !cell.empty();
      cells_ += cell;
      ends_.push_back(cells_.size());
    }
  }

  void write(Output& out) const {
    std::string line;
    for (std::size_t i = 0, begin = 0; i < ends_.size(); begin = ends_[i++]) {
      const Column& column = columns_[i % columns_.size()];
      const std::string_view cell = std::string_view(cells_).substr(begin, ends_[i] - begin);
      if (column.is_used) {
        const std::size_t padding = column.width - width_of(cell);
        line.append(2 + (column.is_right ? padding : 0), ' ')
            .append(cell)
            .append(column.is_right ? 0 : padding, ' ');
      }
      if ((i + 1) % columns_.size() != 0) continue;
      out("{}\n", std::string_view(line).substr(0, line.find_last_not_of(' ') + 1));
      line.clear();
    }
  }

 private:
  struct Column {
    std::size_t width;
    bool is_right;
    bool is_used;
  };

  // In a terminal's columns, which fmt knows, and shows by how much it pads.
  static std::size_t width_of(std::string_view cell) {
    if (std::ranges::all_of(cell, [](char c) { return (c & 0x80) == 0; })) return cell.size();
    return 2 * cell.size() - fmt::formatted_size("{:<{}}", cell, cell.size());
  }

  std::vector<Column> columns_;
  std::string cells_;
  std::vector<std::size_t> ends_;
};

}  // namespace copyplan::detail
