#include "copyplan/testing/generate.hpp"

#include <bit>

namespace copyplan::testing {
namespace {

template <class List>
void erase_stretch(List& list, Range stretch) {
  list.erase(list.begin() + static_cast<std::ptrdiff_t>(stretch.begin),
             list.begin() + static_cast<std::ptrdiff_t>(stretch.end));
}

std::vector<Box> members(const Ranges& ranges) {
  std::vector<Box> boxes;
  ranges.for_each([&](const Box& box) { boxes.push_back(box); });
  return boxes;
}

void for_each_replica(Scenario& scenario, const std::function<void(Replica&)>& change) {
  for (Replica& replica : scenario.replicas) change(replica);
  for (Step& step : scenario.steps) {
    if (!step.placed) continue;
    Replica replica = *step.placed;
    change(replica);
    step.placed = std::make_shared<Replica>(replica);
  }
}

void for_each_list(Scenario& scenario, const std::function<void(Ranges&)>& change) {
  for_each_replica(scenario, [&](Replica& replica) { change(replica.valid); });
  for (Step& step : scenario.steps) {
    for (Request& request : step.requests) change(request.ranges);
    change(step.options.keep);
  }
}

Shape reshaped(const Box& whole, Index element_bytes) {
  std::vector<Index> extents;
  for (std::size_t axis = 0; axis < whole.rank(); ++axis) extents.push_back(whole[axis].end);
  return {extents, element_bytes};
}

// Changes the array's box and every other.
void reshape(Scenario& scenario, const std::function<Box(Box)>& changed) {
  scenario.shape = reshaped(changed(scenario.shape.whole()), scenario.shape.element_bytes());
  for_each_replica(scenario, [&](Replica& replica) {
    if (replica.window.rank() > 0) replica.window = changed(replica.window);
  });
  for_each_list(scenario, [&](Ranges& list) {
    std::vector<Box> boxes = members(list);
    std::ranges::transform(boxes, boxes.begin(), changed);
    list = boxes;
  });
}

// Takes a slice out of the array, and moves all that lies behind it forward.
void remove_slice(Scenario& scenario, std::size_t axis, Range slice) {
  reshape(scenario, [&](Box box) {
    for (Index* at : {&box[axis].begin, &box[axis].end}) {
      *at -= intersection(slice, Range{0, *at}).size();
    }
    return box;
  });
}

void remove_axis(Scenario& scenario, std::size_t axis) {
  const auto without_axis = [&](const auto& list) {
    std::vector rest(list.begin(), list.end());
    if (axis < rest.size()) rest.erase(rest.begin() + static_cast<std::ptrdiff_t>(axis));
    return rest;
  };
  reshape(scenario, [&](const Box& box) { return Box(without_axis(box.axes())); });
  for_each_replica(scenario, [&](Replica& replica) {
    replica.pitch = {};
    replica.strides = Strides(without_axis(replica.strides));
  });
}

void remove_replicas(Scenario& scenario, Range gone) {
  erase_stretch(scenario.replicas, gone);
  const auto is_gone = [&](ReplicaId id) { return gone.begin <= id && id < gone.end; };
  const auto renumber = [&](ReplicaId& id) {
    id -= static_cast<ReplicaId>(intersection(gone, Range{0, id}).size());
  };
  for (Step& step : scenario.steps) {
    std::erase_if(step.requests, [&](const Request& request) {
      return is_gone(request.replica) || (request.op == Operation::evict && is_gone(request.to));
    });
    for (Request& request : step.requests) {
      renumber(request.replica);
      renumber(request.to);
    }
    if (!step.options.sources) continue;
    std::erase_if(*step.options.sources, is_gone);
    std::ranges::for_each(*step.options.sources, renumber);
  }
  std::erase_if(scenario.steps, [](const Step& step) { return step.requests.empty(); });
}

class Shrinker {
 public:
  Shrinker(Scenario scenario, const std::function<bool(const Scenario&)>& fails)
      : best_(std::move(scenario)), fails_(fails) {}

  Scenario run() {
    while (std::exchange(has_shrunk_, false)) {
      shrink_steps();
      remove_stretches(best_.replicas.size(), remove_replicas);
      shrink_lists();
      shrink_options();
      shrink_layout();
      shrink_coordinates();
    }
    return std::move(best_);
  }

 private:
  // Keeps a change, which must simplify, if the scenario stays valid and still fails.
  bool attempt(const std::function<void(Scenario&)>& change) {
    Scenario trial = best_;
    try {
      change(trial);
      play(trial, [](auto&&...) {});
    } catch (const Error&) {
      return false;
    }
    if (!fails_(trial)) return false;
    best_ = std::move(trial);
    has_shrunk_ = true;
    return true;
  }

  // Tries to remove stretches of `count` things, from the back, in halving lengths.
  void remove_stretches(Index count, const std::function<void(Scenario&, Range)>& remove) {
    constexpr Index kMostTries = 256;  // For each length; a later round goes on.
    for (Index length = std::bit_floor(count); length > 0; length /= 2) {
      for (Index end = count, tries = 0; end >= length && tries < kMostTries;
           end -= length, ++tries) {
        if (attempt([&](Scenario& s) { remove(s, {end - length, end}); })) count -= length;
      }
    }
  }

  void shrink_steps() {
    remove_stretches(best_.steps.size(),
                     [](Scenario& s, Range gone) { erase_stretch(s.steps, gone); });
    for (std::size_t i = 0; i < best_.steps.size(); ++i) {
      if (!best_.steps[i].together) continue;
      remove_stretches(best_.steps[i].requests.size(),
                       [&](Scenario& s, Range gone) { erase_stretch(s.steps[i].requests, gone); });
      attempt([&](Scenario& s) { s.steps[i].together = false; });
    }
  }

  void shrink_lists() {
    std::vector<std::size_t> sizes;
    for_each_list(best_, [&](Ranges& list) { sizes.push_back(members(list).size()); });
    for (std::size_t target = 0; target < sizes.size(); ++target) {
      remove_stretches(sizes[target], [&](Scenario& s, Range gone) {
        for_each_list(s, [&, index = std::size_t{0}](Ranges& list) mutable {
          if (index++ != target) return;
          std::vector<Box> boxes = members(list);
          erase_stretch(boxes, gone);
          list = boxes;
        });
      });
    }
  }

  void shrink_options() {
    for (std::size_t i = 0; i < best_.steps.size(); ++i) {
      const auto reset = [&](auto... member) {
        ((best_.steps[i].options.*member != Options{}.*member &&
          attempt([&](Scenario& s) { s.steps[i].options.*member = Options{}.*member; })),
         ...);
      };
      reset(&Options::goal, &Options::max_ranges, &Options::max_copies, &Options::max_copy_bytes,
            &Options::overflow, &Options::overfetch, &Options::uninitialized, &Options::sources);
    }
  }

  void shrink_layout() {
    if (!best_.topology.is_default()) attempt([](Scenario& s) { s.topology = Topology(); });
    remove_stretches(best_.topology.links().size(), [](Scenario& s, Range gone) {
      std::vector<Link> links = s.topology.links();
      erase_stretch(links, gone);
      s.topology = Topology(links);
    });
    if (best_.shape.element_bytes() > 1)
      attempt([](Scenario& s) { s.shape = reshaped(s.shape.whole(), 1); });
    for (std::size_t i = 0; i < best_.replicas.size(); ++i) {
      if (best_.replicas[i].pitch != Pitch{})
        attempt([&](Scenario& s) { s.replicas[i].pitch = {}; });
      if (!best_.replicas[i].strides.empty())
        attempt([&](Scenario& s) { s.replicas[i].strides = {}; });
      if (best_.replicas[i].window.rank() > 0)
        attempt([&](Scenario& s) { s.replicas[i].window = {}; });
    }
  }

  void shrink_coordinates() {
    for (std::size_t axis = best_.shape.rank(); axis-- > 0 && best_.shape.rank() > 1;) {
      attempt([&](Scenario& s) { remove_axis(s, axis); });
    }
    for (std::size_t axis = 0; axis < best_.shape.rank(); ++axis) {
      remove_stretches(best_.shape.whole()[axis].end,
                       [&](Scenario& s, Range gone) { remove_slice(s, axis, gone); });
    }
  }

  Scenario best_;
  const std::function<bool(const Scenario&)>& fails_;
  bool has_shrunk_ = true;
};

}  // namespace

Scenario shrink(Scenario scenario, const std::function<bool(const Scenario&)>& fails) {
  if (!fails(scenario))
    throw Error(ErrorCode::invalid_argument, "the scenario to shrink does not fail");
  return Shrinker(std::move(scenario), fails).run();
}

}  // namespace copyplan::testing
