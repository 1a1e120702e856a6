// The Trace Event format, which Perfetto opens: a track for the steps, and one for each link.

#include <cmath>
#include <map>

#include "dumps/phrases.hpp"
#include "dumps/writer.hpp"
#include "input/document.hpp"
#include "link_cost.hpp"

namespace copyplan::detail {
namespace {

class TraceWriter final : public Writer {
 public:
  TraceWriter(Output& out, const Names& names) : Writer(out, names) {
    out_(R"({{"displayTimeUnit": "ns", "traceEvents": [)"
         "\n"
         R"({{"ph": "M", "pid": 1, "name": "process_name", "args": {{"name": "copyplan"}}}})");
    name_track(1, "steps");
  }

  // Each step begins when the one before has finished. Within it, time runs as for `finish_ns`.
  void step(std::size_t index, const Step& step, const Directory& before,
            const Schedule& schedule) override {
    std::map<Memory, double> sent;
    std::map<Memory, double> received;
    std::vector<double> ends;
    const double begin = now_;
    double round_begin = begin;
    std::uint32_t round = 0;
    for (const Copy& copy : schedule) {
      const std::size_t i = ends.size();
      const Link link = link_of(before, copy.from, copy.to);
      if (std::exchange(round, copy.round) != copy.round) round_begin = now_;
      double start = std::max({round_begin, sent[link.from], received[link.to]});
      for (const std::uint32_t earlier : schedule.after(i)) start = std::max(start, ends[earlier]);
      const double end = start + cost_over(link, copy.bytes);
      ends.push_back(end);
      sent[link.from] = end;
      received[link.to] = end;
      now_ = std::max(now_, end);
      slice(track(link), start, end, names_[copy.from] + " -> " + names_[copy.to]);
      out_(R"(, "args": {{"step": {}, "copy": {}, "range": "{}", "bytes": {}}}}})", index, i,
           range_text(copy.range), copy.bytes);
    }
    slice(1, begin, now_, heading(index, step, schedule, names_));
    out_("}}");
  }

  void finish(const Directory& /*last*/, const std::optional<Refusal>& refusal) override {
    if (refusal) {
      slice(1, now_, now_, refusal_text(*refusal));
      out_("}}");
    }
    out_("\n]}}\n");
  }

 private:
  void name_track(std::size_t number, const std::string& name) {
    out_(
        ",\n"
        R"({{"ph": "M", "pid": 1, "tid": {}, "name": "thread_name", "args": {{"name": "{}"}}}})",
        number, name);
  }

  std::size_t track(const Link& link) {
    const auto [entry, is_new] = tracks_.try_emplace({link.from, link.to}, tracks_.size() + 2);
    if (is_new) name_track(entry->second, link_text(link.from, link.to));
    return entry->second;
  }

  // Leaves the event open. Both ends are rounded alike, so that neighbours never overlap.
  void slice(std::size_t number, double begin_ns, double end_ns, const std::string& name) {
    out_(
        ",\n"
        R"({{"ph": "X", "pid": 1, "tid": {}, "ts": {:.3f}, "dur": {:.3f}, "name": {})",
        number, std::round(begin_ns) / 1000, (std::round(end_ns) - std::round(begin_ns)) / 1000,
        json_string(name));
  }

  std::map<std::pair<Memory, Memory>, std::size_t> tracks_;
  double now_ = 0;
};

}  // namespace

std::unique_ptr<Writer> trace_writer(Output& out, const Names& names) {
  return std::make_unique<TraceWriter>(out, names);
}

}  // namespace copyplan::detail
