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

/// Has a copy of a Python object's value, and is false if the conversion failed.
template <class Value, auto Read, auto Write>
struct Caster {
  bool from_python(nb::handle object, std::uint8_t /*flags*/,
                   nb::detail::cleanup_list* /*cleanup*/) noexcept {
    try {
      return Read(object, value);
    } catch (const std::exception&) {
      return false;
    }
  }
  static nb::handle from_cpp(const Value& value, nb::rv_policy /*policy*/,
                             nb::detail::cleanup_list* /*cleanup*/) noexcept {
    try {
      return Write(value).release();
    } catch (const std::exception&) {
      return {};
    }
  }

  template <class Wanted>
  using Cast = nb::detail::movable_cast_t<Wanted>;
  template <class Wanted>
  static constexpr bool can_cast() {
    return true;
  }
  explicit operator Value*() { return &value; }
  explicit operator Value&() { return value; }
  explicit operator Value&&() { return std::move(value); }

  Value value;
};

}  // namespace copyplan::python

template <>
struct nanobind::detail::type_caster<copyplan::Box>
    : copyplan::python::Caster<copyplan::Box, copyplan::python::read_box,
                               copyplan::python::box_object> {
  using Value = copyplan::Box;
  static constexpr auto Name = io_name("copyplan.types.RangeLike", "copyplan.types.Range");
};

template <>
struct nanobind::detail::type_caster<copyplan::Ranges>
    : copyplan::python::Caster<copyplan::Ranges, copyplan::python::read_ranges,
                               copyplan::python::ranges_object> {
  using Value = copyplan::Ranges;
  static constexpr auto Name = io_name("copyplan.types.RangesLike", "list[copyplan.types.Range]");
};
