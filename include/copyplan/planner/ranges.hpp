#pragma once

#include <algorithm>
#include <concepts>
#include <functional>
#include <initializer_list>
#include <memory>
#include <span>
#include <vector>

#include "copyplan/planner/box_span.hpp"

namespace copyplan {

class Region;

/// A container of `Range`s, of `Box`es or of intervals: any Boost.ICL set of integers is one.
template <class Container>
concept RangeContainer = requires(const Container& container) { Box(*container.begin()); } ||
                         requires(const Container& container) { last_next(*container.begin()); };

/// A list of ranges or boxes that stands for their union: its members may be unsorted, overlapping
/// or empty.
///
///     {100, 500}               one range
///     {{0, 10}, {20, 30}}      two ranges
///     Box{{0, 10}, {20, 30}}   one box in two dimensions
///     container                a copy of a vector, a RangeSet or any other ICL set
///     region                   shared with the `Region`, and not sorted or checked again
///     std::span(vector)        borrowed: the list must outlive this object
///     std::cref(container)     borrowed likewise, as is a `BoxSpan`
///
/// Borrowed lists allocate nothing, nor do up to 12 ranges, 6 boxes in 2D or 4 in 3D.
class Ranges {
 public:
  Ranges() {}  // NOLINT(modernize-use-equals-default): `{}` would then zero the whole object.
  Ranges(Index begin, Index end) : Ranges(Range{begin, end}) {}
  Ranges(Range range) : count_(1) { std::construct_at(local_.claim(1), range); }
  Ranges(const Box& box) : count_(1), rank_(std::max<std::size_t>(box.rank(), 1)) {
    store(local_.claim(rank_), box);
  }
  Ranges(std::initializer_list<Box> boxes) { copy(boxes); }
  Ranges(const Region& region);

  template <RangeContainer Container>
  Ranges(const Container& container) {
    copy(container);
  }

  Ranges(BoxSpan boxes) : count_(boxes.size()), rank_(boxes.rank()), members_(boxes.axes(0)) {}

  template <class Member, std::size_t Extent>
    requires std::convertible_to<Member, Box>
  Ranges(std::span<Member, Extent> list) : count_(list.size()), members_(list.data()) {
    using Plain = std::remove_const_t<Member>;
    if constexpr (!std::same_as<Plain, Range>) walk_ = &walk_array<Plain>;
  }

  template <RangeContainer Container>
  Ranges(std::reference_wrapper<Container> container)
      : members_(&container.get()), walk_(&walk_container<Container>) {}

  /// Calls `see(const Box&)` for each member, in the order given.
  template <class See>
  void for_each(See see) const {
    if (is_packed()) {
      for (const Box& box : packed()) see(box);
    } else {
      walk_(*this, &see, [](void* context, const Box& box) { (*static_cast<See*>(context))(box); });
    }
  }

  /// Whether the members lie side by side, as `packed` gives them.
  [[nodiscard]] bool is_packed() const { return walk_ == nullptr; }
  [[nodiscard]] BoxSpan packed() const {
    const Range* const axes =
        members_ != nullptr ? static_cast<const Range*>(members_) : local_.data();
    return {axes, count_, rank_};
  }
  /// Whether it was made from a `Region`, so that its members are disjoint and in order.
  [[nodiscard]] bool is_region() const { return is_region_; }

 private:
  friend class Region;
  using Sink = void (*)(void* context, const Box&);
  static constexpr std::size_t kLocal = 12;

  template <class Member>
  static Box to_box(const Member& member) {
    if constexpr (std::convertible_to<Member, Box>) {
      return member;
    } else {  // ICL's own functions know whether an interval's bounds are open or closed.
      return {static_cast<Index>(first(member)), static_cast<Index>(last_next(member))};
    }
  }

  template <class Member>
  static void walk_array(const Ranges& self, void* context, Sink sink) {
    for (const auto& member : std::span(static_cast<const Member*>(self.members_), self.count_)) {
      sink(context, member);
    }
  }

  template <class Container>
  static void walk_container(const Ranges& self, void* context, Sink sink) {
    for (const auto& member : *static_cast<const Container*>(self.members_)) {
      sink(context, to_box(member));
    }
  }

  Range* store(Range* out, const Box& box) const {
    for (std::size_t axis = 0; axis < rank_; ++axis) std::construct_at(out++, box[axis]);
    return out;
  }

  void own(std::vector<Range> axes) {
    owner_ = new detail::SharedAxes(std::move(axes));
    members_ = owner_->axes.data();
  }

  template <class Container>
  void copy(const Container& container) {
    if constexpr (std::convertible_to<Container, std::span<const Range>>) {
      if (container.size() > kLocal) {
        count_ = container.size();
        return own({container.begin(), container.end()});
      }
    }
    for (const auto& member : container) {
      ++count_;
      rank_ = std::max(rank_, to_box(member).rank());
    }
    const std::size_t size = count_ * rank_;
    if (size > kLocal) own(std::vector<Range>(size));
    Range* out = owner_ ? owner_->axes.data() : local_.claim(size);
    for (const auto& member : container) out = store(out, to_box(member));
  }

  // Touches only the ranges in use, so that a short list costs little to make or copy.
  class Local {
   public:
    Local() {}  // NOLINT(modernize-use-equals-default): the default would be deleted.
    Local(const Local& other) { *this = other; }
    Local& operator=(const Local& other) {
      if (this == &other) return *this;
      std::uninitialized_copy_n(other.data(), other.size_, claim(other.size_));
      return *this;
    }
    Range* claim(std::size_t size) {
      size_ = size;
      return &ranges_[0];
    }
    [[nodiscard]] const Range* data() const { return &ranges_[0]; }

   private:
    std::size_t size_ = 0;
    union {
      Range ranges_[kLocal];  // NOLINT(modernize-avoid-c-arrays)
    };
  } local_;
  std::size_t count_ = 0;
  std::size_t rank_ = 1;           // The ranges that are stored for each member.
  const void* members_ = nullptr;  // Null if they are in `local_`.
  detail::AxesOwner owner_;        // Of `members_`, unless they are borrowed.
  void (*walk_)(const Ranges&, void*, Sink) = nullptr;
  bool is_region_ = false;
};

}  // namespace copyplan
