#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "common/fail.hpp"
#include "copyplan/dryrun/dump.hpp"
#include "copyplan/testing/generate.hpp"
#include "dryrun/keywords.hpp"

// The planner's small values are plain values in Python, spelled as in scenario files.

namespace copyplan::python {

namespace nb = nanobind;

/// False if it is neither `(begin, end)` nor a sequence of such pairs.
bool read_box(nb::handle object, Box& box);
/// Takes a sequence or an array of ranges, or one bare `(begin, end)`.
bool read_ranges(nb::handle object, Ranges& ranges);
nb::object box_object(const Box& box);
nb::object ranges_object(const Ranges& ranges);

std::vector<Index> extents_of(const Shape& shape);

/// A NumPy array of records of `int64`, which takes over their values. A field of width 0 is one
/// number, and any other is an array of that many.
nb::object record_array(std::vector<std::int64_t> values,
                        std::initializer_list<std::pair<const char*, std::size_t>> fields);

using detail::keywords;
constexpr auto keywords(Format /*tag*/) {
  return std::to_array<std::string_view>({"text", "json", "dot", "trace", "svg"});
}
constexpr auto keywords(testing::Kind /*tag*/) {
  return std::to_array<std::string_view>({"line", "box", "route", "tensor"});
}

template <class Enum>
Enum read_keyword(std::string_view word) {
  constexpr auto kWords = keywords(Enum{});
  const auto found = std::ranges::find(kWords, word);
  if (found != kWords.end()) return static_cast<Enum>(found - kWords.begin());
  std::string choices;
  for (const std::string_view choice : kWords) (choices += choices.empty() ? "" : ", ") += choice;
  detail::invalid('"', word, "\" is not one of ", choices);
}

template <class Enum>
std::string_view keyword_of(Enum value) {
  return keywords(value).at(static_cast<std::size_t>(value));
}

Memory read_memory(std::string_view name);

}  // namespace copyplan::python

namespace nanobind::detail {

// Converts a value by a function for each direction. nanobind expects neither to throw.
#define COPYPLAN_CASTER(Type, taken_name, given_name, read, write)                    \
  template <>                                                                         \
  struct type_caster<Type> {                                                          \
    NB_TYPE_CASTER(Type, io_name(taken_name, given_name))                             \
    bool from_python(handle given, std::uint32_t, cleanup_list*) noexcept try {       \
      return read(given, value);                                                      \
    } catch (const std::exception&) {                                                 \
      return false;                                                                   \
    }                                                                                 \
    static handle from_cpp(const Value& own, rv_policy, cleanup_list*) noexcept try { \
      return write(own).release();                                                    \
    } catch (const std::exception&) {                                                 \
      return {};                                                                      \
    }                                                                                 \
  }

COPYPLAN_CASTER(copyplan::Box, "copyplan.types.RangeLike", "copyplan.types.Range",
                copyplan::python::read_box, copyplan::python::box_object);
COPYPLAN_CASTER(copyplan::Ranges, "copyplan.types.RangesLike", "list[copyplan.types.Range]",
                copyplan::python::read_ranges, copyplan::python::ranges_object);

}  // namespace nanobind::detail
