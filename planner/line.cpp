#include "common/line.hpp"

#include "common/prefetch.hpp"
#include "common/radix_sort.hpp"

namespace copyplan::detail {

bool is_line(std::span<const Range> ranges, Range bounds) {
  Index at = bounds.begin;
  for (const Range& range : ranges) {
    prefetch_past(&range);
    if (range.begin < at || range.empty()) return false;
    at = range.end;
  }
  return at <= bounds.end;
}

void make_line(Line& ranges) {
  if (is_line(ranges, {0, kByteLimit})) return;
  Line spare(ranges.get_allocator());
  radix_sort(std::span(ranges), spare, &Range::begin);
  auto last = ranges.begin();
  for (const Range range : ranges) {
    if (range.begin > last->end) *++last = range;
    last->end = std::max(last->end, range.end);
  }
  ranges.erase(last + 1, ranges.end());
}

}  // namespace copyplan::detail
