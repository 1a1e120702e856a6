#pragma once

#include <algorithm>
#include <concepts>
#include <functional>
#include <initializer_list>
#include <memory>
#include <span>
#include <vector>

#include "copyplan/planner/range.hpp"

namespace copyplan {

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
///     std::span(vector)        borrowed: the list must outlive this object
///     std::cref(container)     borrowed likewise
///
/// Borrowed lists allocate nothing, nor do up to 12 ranges, 6 boxes in 2D or 4 in 3D.
class Ranges {
 public:
  Ranges() {}  // NOLINT(modernize-use-equals-default): `{}` would then zero the whole object.
  Ranges(Index begin, Index end) : Ranges(Range{begin, end}) {}
  Ranges(Range range) : count_(1) { std::construct_at(local_.claim(1), range); }
  Ranges(const Box& box) : count_(1), axes_(kMaxRank) { store(local_.claim(kMaxRank), box); }
  Ranges(std::initializer_list<Box> boxes) { copy(boxes); }

  template <RangeContainer Container>
  Ranges(const Container& container) {
    copy(container);
  }

  template <class Member, std::size_t Extent>
    requires std::convertible_to<Member, Box>
  Ranges(std::span<Member, Extent> list)
      : count_(list.size()),
        borrowed_(list.data()),
        walk_(&walk_array<std::remove_const_t<Member>>) {}

  template <RangeContainer Container>
  Ranges(std::reference_wrapper<Container> container)
      : borrowed_(&container.get()), walk_(&walk_container<Container>) {}

  /// How many members it has, if that is known without counting; otherwise zero.
  [[nodiscard]] std::size_t size_hint() const { return count_; }

  /// The members, if they are stored as one array of `Range`s; otherwise nothing.
  [[nodiscard]] std::span<const Range> as_array() const {
    if (walk_ == &walk_array<Range>) return {static_cast<const Range*>(borrowed_), count_};
    return {owned(), walk_ == nullptr && axes_ == 1 ? count_ : 0};
  }

  /// Calls `see(const Box&)` for each member, in the order given.
  template <class See>
  void for_each(See see) const {
    if (walk_ != nullptr) {
      walk_(*this, &see, [](void* context, const Box& box) { (*static_cast<See*>(context))(box); });
      return;
    }
    const Range* axis = owned();
    for (std::size_t i = 0; i < count_; ++i, axis += axes_) {
      see(Box(axis[0], axes_ > 1 ? axis[1] : Box::kNoAxis, axes_ > 2 ? axis[2] : Box::kNoAxis));
    }
  }

 private:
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
    for (const auto& member : std::span(static_cast<const Member*>(self.borrowed_), self.count_)) {
      sink(context, member);
    }
  }

  template <class Container>
  static void walk_container(const Ranges& self, void* context, Sink sink) {
    for (const auto& member : *static_cast<const Container*>(self.borrowed_)) {
      sink(context, to_box(member));
    }
  }

  [[nodiscard]] const Range* owned() const { return shared_ ? shared_->data() : local_.data(); }

  Range* store(Range* out, const Box& box) const {
    for (std::size_t axis = 0; axis < axes_; ++axis) std::construct_at(out++, box[axis]);
    return out;
  }

  template <class Container>
  void copy(const Container& container) {
    if constexpr (std::convertible_to<Container, std::span<const Range>>) {
      if (container.size() > kLocal) {
        count_ = container.size();
        shared_ = std::make_shared<std::vector<Range>>(container.begin(), container.end());
        return;
      }
    }
    for (const auto& member : container) {
      ++count_;
      axes_ = std::max(axes_, to_box(member).rank());
    }
    const std::size_t size = count_ * axes_;
    if (size > kLocal) shared_ = std::make_shared<std::vector<Range>>(size);
    Range* out = shared_ ? shared_->data() : local_.claim(size);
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
  std::size_t axes_ = 1;                        // Ranges stored per member.
  std::shared_ptr<std::vector<Range>> shared_;  // Never changed once made.
  const void* borrowed_ = nullptr;
  void (*walk_)(const Ranges&, void*, Sink) = nullptr;
};

}  // namespace copyplan
