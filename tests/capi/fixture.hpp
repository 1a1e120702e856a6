#pragma once

#include <memory>
#include <span>
#include <vector>

#include "copyplan/copyplan.h"
#include "support/checks.hpp"

#define CHECK_OK(...) \
  CHECK_MESSAGE((__VA_ARGS__) == COPYPLAN_OK, std::string(copyplan_last_error()->message))

/// Checks that a call returns a status, and leaves a message with some words in it.
#define CHECK_STATUS(expected, words, ...)                        \
  do {                                                            \
    CHECK((__VA_ARGS__) == COPYPLAN_##expected);                  \
    CHECK(copyplan_last_error()->status == COPYPLAN_##expected);  \
    const std::string message = copyplan_last_error()->message;   \
    CHECK_MESSAGE(::copyplan::mentions(message, words), message); \
  } while (false)

constexpr copyplan_memory kHost{COPYPLAN_HOST, 0};
constexpr copyplan_memory kGpu0{COPYPLAN_GPU, 0};
constexpr copyplan_memory kGpu1{COPYPLAN_GPU, 1};

template <class Handle>
using Owner = std::unique_ptr<Handle, void (*)(Handle*)>;

/// Owns what `create(arguments..., &handle)` makes.
template <class Handle, class Create, class... Arguments>
Owner<Handle> own(void (*destroy)(Handle*), Create create, Arguments... arguments) {
  Handle* handle = nullptr;
  CHECK_OK(create(arguments..., &handle));
  return {handle, destroy};
}

/// An array of 4-byte elements, with what it takes to plan for it.
struct Planned {
  explicit Planned(std::vector<std::uint64_t> extents, const copyplan_topology* topology = nullptr)
      : directory(own(copyplan_directory_destroy, copyplan_directory_create, extents.data(),
                      extents.size(), 4U, topology)) {}

  [[nodiscard]] std::uint32_t add(copyplan_memory memory, copyplan_ranges valid = {},
                                  const copyplan_range* window = nullptr, copyplan_pitch pitch = {},
                                  const std::uint64_t* strides = nullptr) const {
    const copyplan_replica replica{nullptr, memory, window, valid, pitch, strides};
    std::uint32_t id = 0;
    CHECK_OK(copyplan_add_replica(directory.get(), &replica, &id));
    return id;
  }
  [[nodiscard]] copyplan_status plan(std::uint32_t replica, copyplan_ranges ranges,
                                     const copyplan_options* options = nullptr,
                                     std::int32_t op = COPYPLAN_READ, std::uint32_t to = 0) const {
    const copyplan_request request{replica, ranges, op, to};
    return copyplan_plan(planner.get(), directory.get(), &request, options, schedule.get());
  }
  [[nodiscard]] copyplan_status commit() const {
    return copyplan_commit(directory.get(), schedule.get());
  }
  [[nodiscard]] copyplan_summary summary() const {
    copyplan_summary result{};
    CHECK_OK(copyplan_schedule_summary(schedule.get(), &result));
    return result;
  }
  [[nodiscard]] bool holds(std::uint32_t replica, copyplan_ranges ranges) const {
    bool result = false;
    CHECK_OK(copyplan_holds(directory.get(), replica, ranges, &result));
    return result;
  }

  Owner<copyplan_directory> directory;
  Owner<copyplan_planner> planner = own(copyplan_planner_destroy, copyplan_planner_create);
  Owner<copyplan_schedule> schedule = own(copyplan_schedule_destroy, copyplan_schedule_create);
};
