#pragma once

#include <tuple>

#include "copyplan/runtime/untyped_array.hpp"
#include "copyplan/runtime/view.hpp"

namespace copyplan {

/// The right to use some elements in one memory, until it is destroyed. On a GPU, queue the work on
/// the access's stream before then; on the host, do it before then.
template <class T, std::size_t Rank>
class [[nodiscard]] Access {
 public:
  Access(std::shared_ptr<detail::Opening> opening, const Claim& claim)
      : opening_(std::move(opening)) {
    view_.origin = claim.origin;
    for (std::size_t axis = 0; axis < claim.strides.size(); ++axis) {
      view_.strides[axis] = claim.strides[axis];
      view_.ranges[axis] = claim.bounds[axis];
    }
  }
  Access(Access&&) noexcept = default;
  Access& operator=(Access&&) noexcept = default;

  [[nodiscard]] View<T, Rank> view() const& { return open_view(); }
  /// A temporary access would close before its view is used.
  void view() && = delete;

  template <class... Indices>
  T& operator()(Indices... indices) const {
    return open_view()(indices...);
  }

  /// Closes it early. Accesses that were opened together close with the last of them.
  void close() { opening_.reset(); }
  /// Closes it as an exception would: no `overwrite` of its launch counts as done.
  void abandon() {
    if (opening_) detail::abandon(*opening_);
    close();
  }

 private:
  const View<T, Rank>& open_view() const {
    if (!opening_) throw Error(ErrorCode::invalid_argument, "the access is closed");
    return view_;
  }

  std::shared_ptr<detail::Opening> opening_;
  View<T, Rank> view_;
};

/// An access that `access` will open together with others.
template <class T, std::size_t Rank>
struct [[nodiscard]] Intent {
  Claim claim;
};

/// Opens the accesses of one kernel launch. Their copies go out as one submission. Those in one
/// memory may overlap, and then have the same storage if either writes.
template <class... Ts, std::size_t... Ranks>
[[nodiscard]] std::tuple<Access<Ts, Ranks>...> access(Stream stream, Intent<Ts, Ranks>... intents) {
  std::array claims{std::move(intents.claim)...};
  const std::shared_ptr<detail::Opening> opening = open(claims, stream);
  return std::apply(
      [&](const auto&... claim) { return std::tuple(Access<Ts, Ranks>(opening, claim)...); },
      claims);
}

/// The same for lists of accesses, such as those of all the tiles of a sweep.
template <class... Ts, std::size_t... Ranks>
[[nodiscard]] std::tuple<std::vector<Access<Ts, Ranks>>...> access(
    Stream stream, const std::vector<Intent<Ts, Ranks>>&... lists) {
  std::vector<Claim> claims;
  claims.reserve((lists.size() + ...));
  const auto add = [&](const auto& list) {
    for (const auto& intent : list) claims.push_back(intent.claim);
  };
  (add(lists), ...);
  const std::shared_ptr<detail::Opening> opening = open(claims, stream);
  auto next = claims.begin();
  const auto take = [&]<class T, std::size_t Rank>(const std::vector<Intent<T, Rank>>& list) {
    std::vector<Access<T, Rank>> accesses;
    accesses.reserve(list.size());
    while (accesses.size() < list.size()) accesses.emplace_back(opening, *next++);
    return accesses;
  };
  return {take(lists)...};
}

/// One logical array, whose parts are copied to wherever they are used.
///
/// An access names its `part` as `Ranges`, as `Packed` rows or, to read, as a `Halo`. One to a
/// GPU's memory makes `stream` wait for what it needs; one to the host's blocks. Work is ordered by
/// range. An access that overlaps one that is still open, where either writes, throws `conflict`.
template <class T, std::size_t Rank = 1>
class Array : public UntypedArray {
  static_assert(std::is_trivially_copyable_v<T> && Rank >= 1 && Rank <= kMaxRank);
  static constexpr bool kWritable = !std::is_const_v<T>;

 public:
  using Extents = std::array<Index, Rank>;

  /// Over the caller's memory. From the first access until `flush` or destruction, use that only
  /// through accesses. An `Array<const T>` never writes to it.
  Array(const Runtime& runtime, T* data, const Extents& extents, const ArrayOptions& options = {})
      : UntypedArray(runtime, shape_of(extents), checked(data, extents, options.strides), options) {
  }
  /// Over memory of its own. Elements must be overwritten before they are read.
  Array(const Runtime& runtime, const Extents& extents, ArrayOptions options = {})
    requires kWritable
      : UntypedArray(runtime, shape_of(extents), nullptr, std::move(options)) {}

  template <class Selected = Ranges>
  Access<const T, Rank> read(Memory memory, const Selected& part, Stream stream = {}) const {
    return open_one<const T>(claim(Operation::read, memory, part), stream);
  }
  /// To read and change.
  template <class Selected = Ranges>
    requires kWritable
  Access<T, Rank> write(Memory memory, const Selected& part, Stream stream = {}) {
    return open_one<T>(claim(Operation::write, memory, part), stream);
  }
  /// To replace every element, so nothing is copied. If an exception closes the access, other
  /// memories keep the old values, and those that only this memory held are lost.
  template <class Selected = Ranges>
    requires kWritable
  Access<T, Rank> overwrite(Memory memory, const Selected& part, Stream stream = {}) {
    return open_one<T>(claim(Operation::overwrite, memory, part), stream);
  }

  // The same three, for `access`.
  template <class Selected = Ranges>
  Intent<const T, Rank> reading(Memory memory, const Selected& part) const {
    return {claim(Operation::read, memory, part)};
  }
  template <class Selected = Ranges>
    requires kWritable
  Intent<T, Rank> writing(Memory memory, const Selected& part) {
    return {claim(Operation::write, memory, part)};
  }
  template <class Selected = Ranges>
    requires kWritable
  Intent<T, Rank> overwriting(Memory memory, const Selected& part) {
    return {claim(Operation::overwrite, memory, part)};
  }

  /// Keeps the elements that both shapes have. An array over the caller's memory moves to `data`,
  /// which may overlap the old memory, and keeps its `ArrayOptions::strides` unless it gets others.
  void resize(const Extents& extents, T* data = nullptr, const Strides& strides = {})
    requires kWritable
  {
    check_alignment(strides);
    UntypedArray::resize(shape_of(extents), data, strides);
  }

 private:
  static Shape shape_of(const Extents& extents) { return Shape(extents, sizeof(T)); }
  static void check_alignment(const Strides& strides) {
    for (const Index stride : strides) {
      if (stride % alignof(T) == 0) continue;
      throw Error(ErrorCode::invalid_argument,
                  "a stride counts bytes, and must be a multiple of the element's alignment");
    }
  }
  static void* checked(T* data, const Extents& extents, const Strides& strides) {
    check_alignment(strides);
    static char nothing = 0;  // An empty vector has no address, but is the caller's memory.
    if (data == nullptr && shape_of(extents).whole().empty()) return &nothing;
    if (data == nullptr)
      throw Error(ErrorCode::invalid_argument, "the array's memory is a null pointer");
    return const_cast<std::remove_const_t<T>*>(data);
  }
  template <class U>
  static Access<U, Rank> open_one(Claim one, Stream stream) {
    std::shared_ptr<detail::Opening> opening = open({&one, 1}, stream);
    return {std::move(opening), one};
  }
};

}  // namespace copyplan
