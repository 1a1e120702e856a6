#pragma once

#include <fmt/format.h>

#include <unordered_map>

#include "copyplan/dryrun/scenario_file.hpp"
#include "input/document.hpp"

// What scenario files and schedule files spell alike.

namespace copyplan::detail {

inline void check_version(const Field& top) {
  const std::optional<Field> version = top.optional("version");
  if (version && version->whole() != kFileVersion) {
    version->reject(fmt::format("this copyplan reads version {}, not version {}", kFileVersion,
                                version->whole()));
  }
}

inline Range read_range(const Field& field) {
  if (!field.is_list() || field.list_size() != 2 || field.first().is_list()) {
    field.reject("expected a range as [begin, end]");
  }
  const Range range{field.first().whole(), field.first().next().whole()};
  if (range.end < range.begin) {
    field.reject(
        fmt::format("[{}, {}] is reversed: it ends before it begins", range.begin, range.end));
  }
  if (range.end >= kByteLimit)
    field.reject(fmt::format("{} is past the end of any array", range.end));
  return range;
}

inline Box read_box(const Field& field, std::size_t rank) {
  if (rank == 1) return read_range(field);
  if (!field.is_list() || field.list_size() != rank || !field.first().is_list()) {
    field.reject(fmt::format("expected one [begin, end] for each of the {} dimensions", rank));
  }
  Box box;
  std::size_t axis = 0;
  field.for_each([&](const Field& range) { box[axis++] = read_range(range); });
  return box;
}

using ReplicaNames = std::unordered_map<std::string_view, ReplicaId>;

inline ReplicaId read_replica_name(const Field& field, const ReplicaNames& names) {
  const auto found = names.find(field.string());
  if (found == names.end()) field.reject("no replica is named " + excerpt(field.string()));
  return found->second;
}

}  // namespace copyplan::detail
