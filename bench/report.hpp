#pragma once

#include <algorithm>
#include <chrono>
#include <string>
#include <vector>

namespace copyplan::bench {

template <class Work>
double nanoseconds_of(Work&& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double, std::nano>(std::chrono::steady_clock::now() - start).count();
}

inline double median(std::vector<double> values) {
  std::ranges::sort(values);
  return values.at(values.size() / 2);
}

/// One case: our time beside a baseline's from the same run.
struct Result {
  std::string name;
  std::string group;
  std::string baseline;
  double baseline_ns = 0;
  double our_ns = 0;
  std::string note{};

  [[nodiscard]] double speedup() const { return baseline_ns / our_ns; }
};

/// A benchmark program's flags and output: a table as it goes, or with `--json` only a list.
class Report {
 public:
  Report(const char* about, int argc, char** argv);

  /// Whether `--filter` asks for a case.
  [[nodiscard]] bool wants(const std::string& name) const;
  void add(const Result& result);
  /// A line of the table that is not a case.
  void say(const std::string& line) const;
  /// Prints the list, or each group's geometric mean and worst case.
  void finish() const;

 private:
  bool json_ = false;
  std::string filter_;
  std::vector<Result> results_;
};

/// Runs a benchmark's `main`, and turns an exception into a message and a failing exit status.
int guarded_main(void (*run)(Report&), const char* about, int argc, char** argv);

}  // namespace copyplan::bench
