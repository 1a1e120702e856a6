#include "casters.hpp"

namespace copyplan::python {
namespace {

bool read_range(nb::handle object, Range& range) {
  std::pair<Index, Index> ends;
  if (!nb::try_cast(object, ends) || std::max(ends.first, ends.second) >= kByteLimit) return false;
  range = {ends.first, ends.second};
  return true;
}

Ranges owned(const std::vector<Range>& axes, std::size_t rank) {
  if (rank == 1) return axes;
  const BoxSpan boxes(axes.data(), axes.size() / rank, rank);
  return std::ranges::subrange(boxes.begin(), boxes.end());
}

// An array of the shape (count, 2) or (count, rank, 2).
bool read_array(nb::handle object, Ranges& ranges) {
  nb::ndarray<const std::int64_t, nb::c_contig, nb::device::cpu> array;
  if (!nb::ndarray_check(object) || !nb::try_cast(object, array, false)) return false;
  if (array.ndim() < 2 || array.ndim() > 3 || array.shape(array.ndim() - 1) != 2) return false;
  const std::size_t rank = array.ndim() == 2 ? 1 : array.shape(1);
  const std::span ends(array.data(), array.size());
  if (rank < 1 || rank > kMaxRank) return false;
  if (std::ranges::any_of(ends, [](std::int64_t end) { return end < 0; })) return false;
  std::vector<Range> axes(ends.size() / 2);
  for (std::size_t i = 0; i < axes.size(); ++i) {
    axes[i] = {static_cast<Index>(ends[2 * i]), static_cast<Index>(ends[2 * i + 1])};
  }
  ranges = owned(axes, rank);
  return true;
}

}  // namespace

bool read_box(nb::handle object, Box& box) {
  box = {};
  if (Range range; read_range(object, range)) {
    box = range;
    return true;
  }
  std::size_t axis = 0;
  for (const auto& item : object) {
    if (axis == kMaxRank || !read_range(item, box[axis])) return false;
    ++axis;
  }
  return axis > 0;
}

bool read_ranges(nb::handle object, Ranges& ranges) {
  if (read_array(object, ranges)) return true;
  if (Range range; read_range(object, range)) {
    ranges = range;
    return true;
  }
  std::vector<Range> axes;
  std::size_t rank = 1;
  for (const auto& item : object) {
    Box box;
    if (!read_box(item, box) || (!axes.empty() && box.rank() != rank)) return false;
    rank = box.rank();
    axes.insert(axes.end(), &box[0], &box[0] + rank);
  }
  ranges = owned(axes, rank);
  return true;
}

nb::object box_object(const Box& box) {
  if (box.rank() == 1) return nb::make_tuple(box[0].begin, box[0].end);
  nb::list axes;
  for (const Range range : box.axes()) axes.append(nb::make_tuple(range.begin, range.end));
  return nb::tuple(axes);
}

nb::object ranges_object(const Ranges& ranges) {
  nb::list list;
  ranges.for_each([&](const Box& box) { list.append(box_object(box)); });
  return list;
}

std::vector<Index> extents_of(const Shape& shape) {
  std::vector<Index> extents;
  for (const Range range : shape.whole().axes()) extents.push_back(range.end);
  return extents;
}

nb::object record_array(std::vector<std::int64_t> values,
                        std::initializer_list<std::pair<const char*, std::size_t>> fields) {
  const nb::module_ numpy = nb::module_::import_("numpy");
  nb::list types;
  for (const auto& [name, width] : fields) {
    types.append(
        nb::make_tuple(name, "int64", width == 0 ? nb::make_tuple() : nb::make_tuple(width)));
  }
  if (values.empty()) return numpy.attr("empty")(0, types);
  using Values = std::vector<std::int64_t>;
  auto* const kept = new Values(std::move(values));
  const nb::capsule owner(kept, [](void* own) noexcept { delete static_cast<Values*>(own); });
  const nb::ndarray<nb::numpy, std::int64_t> flat(kept->data(), {kept->size()}, owner);
  return nb::cast(flat).attr("view")(types);
}

Memory read_memory(std::string_view name) {
  const std::optional<Memory> memory = parse_memory(name);
  if (!memory) detail::invalid('"', name, "\" is not a memory: use host, hostN or gpuN");
  return *memory;
}

}  // namespace copyplan::python
