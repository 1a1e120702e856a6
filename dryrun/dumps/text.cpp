#include <fmt/ranges.h>

#include <map>
#include <set>

#include "copyplan/dryrun/finish.hpp"
#include "dumps/phrases.hpp"
#include "dumps/table.hpp"
#include "dumps/writer.hpp"
#include "link_cost.hpp"

namespace copyplan::detail {
namespace {

// Why a schedule has each of its copies, found from the state before it.
class Reasons {
 public:
  Reasons(const Step& step, const Directory& before, const Names& names)
      : options_(step.options), before_(before), names_(names) {
    if (!options_.overfetch) return;
    std::vector<Box> boxes;
    for (const Request& request : step.requests) {
      request.ranges.for_each([&](const Box& box) { boxes.push_back(box); });
    }
    requested_.emplace(before.shape());
    requested_->add_replica({.valid = std::span(boxes)});
  }

  std::string of(const Copy& copy) {
    Index bridged = 0;
    bool is_passed_on = false;
    bool has_rivals = false;
    holders_.clear();
    before_.for_each_cell(
        copy.range, [&, is_first = true](const Box& cell, std::span<const ReplicaId> held) mutable {
          const auto holds = [&](ReplicaId id) { return std::ranges::binary_search(held, id); };
          if (std::exchange(is_first, false)) holders_.assign(held.begin(), held.end());
          std::erase_if(holders_, std::not_fn(holds));
          is_passed_on |= !holds(copy.from);
          has_rivals |= !holds(copy.to) && held.size() > 1;
          bridged += holds(copy.to) ? cell.size() : unrequested(cell);
        });
    std::string why = is_passed_on ? "passed on" : choice(copy, has_rivals);
    if (bridged == 0) return why;
    constexpr std::array kPurposes{"to fit the caps", "to save time", "to save a copy"};
    const bool is_capped = std::min(options_.max_copies, options_.max_ranges) != kNoCap;
    return fmt::format("{}; bridges {} {}{}", why,
                       bytes_text(bridged * before_.shape().element_bytes()),
                       kPurposes.at(static_cast<std::size_t>(options_.goal)),
                       is_capped && options_.goal != Goal::bytes ? " within the caps" : "");
  }

 private:
  [[nodiscard]] Index unrequested(const Box& box) const {
    Index count = 0;
    if (!requested_) return count;
    requested_->for_each_cell(
        box, [&](const Box& cell, auto wanted) { count += wanted.empty() ? cell.size() : 0; });
    return count;
  }

  [[nodiscard]] bool may_read(ReplicaId id) const {
    return !options_.sources || std::ranges::find(*options_.sources, id) != options_.sources->end();
  }

  [[nodiscard]] std::string choice(const Copy& copy, bool has_rivals) const {
    const double own = cost_of(before_, copy);
    std::size_t linked = 0;
    std::size_t equal = 0;
    for (const ReplicaId id : holders_) {
      const auto link = before_.topology().link(before_.memory(id), before_.memory(copy.to));
      if (id == copy.to || !link || !may_read(id)) continue;
      if (cost_over(*link, copy.bytes) < own) return "free sooner than " + names_[id];
      ++linked;
      equal += cost_over(*link, copy.bytes) == own;
    }
    if (linked > 1)
      return fmt::format("{} of {} holders", equal == linked ? "as cheap as any" : "cheapest",
                         linked);
    if (holders_.size() > 1) {
      return options_.sources ? "only holder that it may read" : "only holder with a link";
    }
    return has_rivals ? "only holder of all of it" : "only holder";
  }

  const Options& options_;
  const Directory& before_;
  const Names& names_;
  std::optional<Directory> requested_;  // Unlike a region, it finds a box's cells without a scan.
  std::vector<ReplicaId> holders_;
};

class TextWriter final : public Writer {
 public:
  TextWriter(Output& out, const Names& names) : Writer(out, names) {
    for (std::string& name : names_) name = printable(name);
  }

  void step(std::size_t index, const Step& step, const Directory& before,
            const Schedule& schedule) override {
    out_("{}{}\n", index > 0 ? "\n" : "", heading(index, step, schedule, names_));
    ++steps_;
    copies_ += schedule.size();
    bytes_ += static_cast<double>(schedule.bytes());
    finish_ns_ += schedule.finish_ns();
    if (schedule.empty()) return;
    write_copies(step, before, schedule);
    write_links(before, schedule);
    if (step.together) write_finish(step, before, schedule);
    write_cap_cost(step, before, schedule);
    write_saving(step, before, schedule);
  }

  void finish(const Directory& /*last*/, const std::optional<Refusal>& refusal) override {
    if (refusal) out_("{}{}\n", steps_ > 0 ? "\n" : "", refusal_text(*refusal));
    out_("\ntotal: {}, {}, {}, {}\n", counted(steps_, "step", "steps"),
         counted(copies_, "copy", "copies"), readable_bytes(bytes_), readable_time(finish_ns_));
  }

 private:
  void write_copies(const Step& step, const Directory& before, const Schedule& schedule) {
    Reasons reasons(step, before, names_);
    Table table(
        {">#", ">round", "from", "to", "range", ">bytes", ">dims", ">cost", "after", "why"});
    for (std::size_t i = 0; const Copy& copy : schedule) {
      const auto after = schedule.after(i);
      table.add({fmt::to_string(i), schedule.rounds() > 1 ? fmt::to_string(copy.round) : "",
                 names_[copy.from], names_[copy.to], range_text(copy.range), bytes_text(copy.bytes),
                 before.shape().rank() > 1 ? fmt::to_string(copy.dims) : "",
                 readable_time(cost_of(before, copy)),
                 after.size() > 4 ? fmt::format("{} and {} more", after.front(), after.size() - 1)
                                  : fmt::to_string(fmt::join(after, ",")),
                 reasons.of(copy)});
      ++i;
    }
    table.write(out_);
  }

  void write_links(const Directory& before, const Schedule& schedule) {
    std::map<std::pair<Memory, Memory>, std::tuple<std::uint64_t, std::uint64_t, double>> totals;
    for (const Copy& copy : schedule) {
      auto& [copies, bytes, cost] = totals[{before.memory(copy.from), before.memory(copy.to)}];
      ++copies;
      bytes += copy.bytes;
      cost += cost_of(before, copy);
    }
    Table table({"link", ">copies", ">bytes", ">cost"});
    for (const auto& [link, total] : totals) {
      table.add({link_text(link.first, link.second), fmt::to_string(std::get<0>(total)),
                 bytes_text(std::get<1>(total)), readable_time(std::get<2>(total))});
    }
    table.write(out_);
  }

  void write_finish(const Step& step, const Directory& before, const Schedule& schedule) {
    const Timing timing = timing_of(before, schedule);
    out_("  finishes in {}, and no schedule in less than {}; {}\n", readable_time(timing.finish_ns),
         readable_time(finish_bound_ns(before, step)), busiest_text(timing));
  }

  void write_cap_cost(const Step& step, const Directory& before, const Schedule& schedule) {
    if (std::min({step.options.max_copies, step.options.max_ranges, step.options.max_copy_bytes}) ==
        kNoCap)
      return;
    Step free = step;
    free.options.max_copies = kNoCap;
    free.options.max_ranges = kNoCap;
    free.options.max_copy_bytes = kNoCap;
    plan_step(planner_, before, free, uncapped_);
    if (uncapped_ == schedule) return out_("  the caps cost nothing\n");
    const auto signed_text = [](auto text, double change) {
      return (change < 0 ? "-" : "+") + text(std::abs(change));
    };
    out_("  the caps cost {} and {}: {} in {}, against {} without them\n",
         signed_text(readable_bytes, static_cast<double>(schedule.bytes()) -
                                         static_cast<double>(uncapped_.bytes())),
         signed_text(readable_time, schedule.cost_ns() - uncapped_.cost_ns()),
         counted(schedule.size(), "copy", "copies"), counted(schedule.rounds(), "round", "rounds"),
         uncapped_.size());
  }

  void write_saving(const Step& step, const Directory& before, const Schedule& schedule) {
    std::set<ReplicaId> replicas;
    for (const Request& request : step.requests) replicas.insert(request.replica);
    double whole = 0;
    for (const ReplicaId id : replicas)
      whole += static_cast<double>(before.window(id).size() * before.shape().element_bytes());
    const double saved = whole - static_cast<double>(schedule.bytes());
    out_("  saves {} ({:.1f}%) over copying the whole {}\n", readable_bytes(std::max(saved, 0.0)),
         100 * std::max(saved, 0.0) / whole, replicas.size() > 1 ? "windows" : "window");
  }

  Planner planner_;
  Schedule uncapped_;
  std::uint64_t steps_ = 0;
  std::uint64_t copies_ = 0;
  double bytes_ = 0;
  double finish_ns_ = 0;
};

}  // namespace

std::unique_ptr<Writer> text_writer(Output& out, const Names& names) {
  return std::make_unique<TextWriter>(out, names);
}

}  // namespace copyplan::detail
