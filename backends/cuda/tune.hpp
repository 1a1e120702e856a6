#pragma once
#include <cstdint>
#include <map>
#include <string>
inline std::uint64_t& tune_slot(const std::string& name) {
  static std::map<std::string, std::uint64_t> m;
  return m.try_emplace(name, ~0ULL).first->second;
}
#define TUNE(name, value)                             \
  ([]() -> std::uint64_t {                            \
    static const std::uint64_t& v = tune_slot(#name); \
    return v == ~0ULL ? (value) : v;                  \
  }())
