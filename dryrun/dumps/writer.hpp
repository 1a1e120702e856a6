#pragma once

#include <memory>

#include "copyplan/dryrun/dump.hpp"
#include "dumps/output.hpp"

namespace copyplan::detail {

/// Writes a run in one format.
class Writer {
 public:
  /// `names` are the replicas' own, by id.
  Writer(Output& output, std::vector<std::string> names) : out_(output), names_(std::move(names)) {}
  Writer(const Writer&) = delete;
  Writer& operator=(const Writer&) = delete;
  virtual ~Writer() = default;

  virtual void step(std::size_t index, const Step& step, const Directory& before,
                    const Schedule& schedule) = 0;
  /// `last` is the state after the steps done.
  virtual void finish(const Directory& last, const std::optional<Refusal>& refusal) = 0;

 protected:
  Output& out_;
  std::vector<std::string> names_;
};

using Names = std::vector<std::string>;
std::unique_ptr<Writer> text_writer(Output& out, const Names& names);
std::unique_ptr<Writer> json_writer(Output& out, const Names& names);
std::unique_ptr<Writer> dot_writer(Output& out, const Names& names);
std::unique_ptr<Writer> trace_writer(Output& out, const Names& names);
std::unique_ptr<Writer> svg_writer(Output& out, const Names& names);

}  // namespace copyplan::detail
