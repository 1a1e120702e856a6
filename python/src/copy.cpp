#include <nanobind/stl/optional.h>
#include <nanobind/stl/shared_ptr.h>

#include <algorithm>
#include <cstring>

#include "common/fail.hpp"
#include "launch.hpp"
#include "module.hpp"

namespace copyplan::python {
namespace {

using namespace nb::literals;

COPYPLAN_ARGUMENT(Tensors, "copyplan.types.Tensors");
COPYPLAN_ARGUMENT(IndexArgument, "copyplan.types.Indices");

// The indices of one side, or none. A dense list of 32 or 64 bits is read where it lies.
class IndexList {
 public:
  IndexList(const std::optional<IndexArgument>& given, const std::string& role, Launch& launch) {
    if (!given) return;
    if (is_list(*given) || PyRange_Check(given->ptr())) {
      for (const auto& item : *given) own_.push_back(read_number(item, role));
      indices_ = own_;
      return;
    }
    const Tensor tensor(*given, role);
    const bool is_signed = tensor.type.starts_with("int");
    if (tensor.extents.size() != 1 || (!is_signed && !tensor.type.starts_with("uint"))) {
      detail::invalid(role, " must be one dimension of integers, not ", shape_text(tensor.extents),
                      " of ", tensor.type);
    }
    launch.add(tensor);
    const Index count = tensor.extents[0];
    const auto bytes = static_cast<Stride>(tensor.element_bytes);
    const bool is_aligned = std::bit_cast<std::uintptr_t>(tensor.data) % tensor.element_bytes == 0;
    if (bytes >= 4 && is_aligned && (count <= 1 || tensor.strides[0] == bytes)) {
      using enum Indices::Type;
      const auto type = is_signed ? (bytes == 4 ? int32 : int64) : (bytes == 4 ? uint32 : uint64);
      indices_ = {tensor.memory, tensor.data, count, type};
    } else if (tensor.memory.is_gpu) {
      detail::invalid(role, " is on a GPU, and so must be contiguous and of 32 or 64 bits");
    } else {
      widen(tensor, is_signed);
    }
  }
  IndexList(const IndexList&) = delete;

  [[nodiscard]] const Indices& get() const { return indices_; }

 private:
  static std::int64_t read_number(nb::handle item, const std::string& role) {
    if (PyBool_Check(item.ptr())) detail::invalid(role, " must be integers, not a mask");
    const Py_ssize_t number = PyNumber_AsSsize_t(item.ptr(), nullptr);
    if (number == -1 && PyErr_Occurred() != nullptr) throw nb::python_error();
    return number;
  }

  void widen(const Tensor& tensor, bool is_signed) {
    static_assert(std::endian::native == std::endian::little);
    const auto unused_bits = static_cast<int>(64 - 8 * tensor.element_bytes);
    own_.resize(tensor.extents[0]);
    const std::byte* at = tensor.data;
    for (std::int64_t& index : own_) {
      std::memcpy(&index, at, tensor.element_bytes);
      if (is_signed) index = index << unused_bits >> unused_bits;
      at += tensor.strides[0];
    }
    indices_ = {host(), own_.data(), own_.size(),
                is_signed ? Indices::Type::int64 : Indices::Type::uint64};
  }

  std::vector<std::int64_t> own_;
  Indices indices_;
};

// One call of `copy`.
class Submission {
 public:
  Submission(const std::optional<IndexArgument>& dst_index,
             const std::optional<IndexArgument>& src_index, std::int64_t axis)
      : to_list_(dst_index, "dst_index", launch_),
        from_list_(src_index, "src_index", launch_),
        axis_(axis) {}

  // `place` is what follows "dst" and "src" in messages.
  void add(nb::handle dst, nb::handle src, const std::string& place) {
    const Tensor to(dst, "dst" + place);
    const Tensor from(src, "src" + place);
    to.check_writable("dst" + place);
    if (to.type != from.type) {
      detail::invalid("dst", place, " has dtype ", to.type, ", but src", place, " has ", from.type);
    }
    const PerAxis<Index> extents = selected(to, to_list_);
    if (extents != selected(from, from_list_)) {
      detail::invalid("dst", place, describe(to, to_list_), ", but src", place,
                      describe(from, from_list_));
    }
    if (std::ranges::count(extents, 0) > 0 || to.element_bytes == 0) return;
    if (to.empty() || from.empty()) detail::invalid("an index is out of range: its axis is empty");

    launch_.add(to);
    launch_.add(from);
    has_host_memory_ |= !to.memory.is_gpu || !from.memory.is_gpu;
    transfers_.push_back(transfer(to, from));
  }

  std::shared_ptr<Flight> run(bool non_blocking) {
    if (transfers_.empty()) return std::make_shared<Flight>();
    const auto submit = [&](Stream stream) {
      launch_.backend().submit({transfers_.data(), transfers_.size()}, stream);
    };
    return std::move(launch_).run(has_host_memory_ && !non_blocking, submit);
  }

 private:
  [[nodiscard]] bool is_indexed() const {
    return to_list_.get().exists() || from_list_.get().exists();
  }

  [[nodiscard]] std::size_t axis_of(const Tensor& tensor) const {
    const auto rank = std::ssize(tensor.extents);
    if (axis_ < -rank || axis_ >= rank) {
      detail::invalid("a tensor of shape ", shape_text(tensor.extents), " has no axis ", axis_);
    }
    return static_cast<std::size_t>(axis_ < 0 ? axis_ + rank : axis_);
  }

  [[nodiscard]] PerAxis<Index> selected(const Tensor& tensor, const IndexList& list) const {
    PerAxis<Index> extents = tensor.extents;
    if (list.get().exists()) extents[axis_of(tensor)] = list.get().count;
    return extents;
  }

  [[nodiscard]] std::string describe(const Tensor& tensor, const IndexList& list) const {
    return (list.get().exists() ? ", once indexed, has shape " : " has shape ") +
           shape_text(selected(tensor, list));
  }

  [[nodiscard]] Transfer transfer(const Tensor& to, const Tensor& from) const {
    const std::size_t indexed = is_indexed() ? axis_of(to) : to.extents.size();
    Strided item(to.element_bytes);
    for (std::size_t axis = to.extents.size(); axis-- > 0;) {
      if (item.axes().size() == Strided::kMaxAxes) item.reduce();
      if (axis != indexed) item.repeat({to.extents[axis], from.strides[axis], to.strides[axis]});
    }
    item.reduce();
    if (!is_indexed()) return {from.storage(), to.storage(), from.origin(), to.origin(), item};
    const Table source{from.extents[indexed], from.strides[indexed], from_list_.get(), true};
    const Table target{to.extents[indexed], to.strides[indexed], to_list_.get(), true};
    return {from.storage(), to.storage(), from.origin(), to.origin(), item, source, target};
  }

  Launch launch_;
  IndexList to_list_;
  IndexList from_list_;
  std::int64_t axis_;
  boost::container::small_vector<Transfer, 1> transfers_;
  bool has_host_memory_ = false;
};

std::shared_ptr<Flight> copy(const Tensors& dst, const Tensors& src,
                             const std::optional<IndexArgument>& dst_index,
                             const std::optional<IndexArgument>& src_index, std::int64_t axis,
                             bool non_blocking) {
  Submission submission(dst_index, src_index, axis);
  if (!is_list(dst) || !is_list(src)) {
    submission.add(dst, src, "");
  } else if (nb::len(dst) != nb::len(src)) {
    detail::invalid("dst has ", nb::len(dst), " tensors, but src has ", nb::len(src));
  } else {
    for (std::size_t i = 0; i < nb::len(dst); ++i) {
      submission.add(nb::object(dst[i]), nb::object(src[i]), '[' + std::to_string(i) + ']');
    }
  }
  return submission.run(non_blocking);
}

}  // namespace

void bind_copy(nb::module_& module) {
  nb::class_<Flight>(module, "Fence", "The end of a copy. Dropping it is safe.")
      .def("ready", &Flight::ready, "Whether the copy has finished. Raises if it has failed.")
      .def("wait", &Flight::wait, "Blocks until the copy has finished. Raises if it has failed.");

  module.def("copy", &copy, "dst"_a, "src"_a, nb::kw_only(), "dst_index"_a = nb::none(),
             "src_index"_a = nb::none(), "axis"_a = 0, "non_blocking"_a = false,
             R"(Does `dst[dst_index] = src[src_index]`, in any memories and with any strides.

The tensors have one shape and dtype, and share no byte. Two lists of tensors go pair by
pair in one submission, all with the same indices. Indices select along `axis`, and may be
negative; where a destination repeats, the last wins.

The copy is ordered with PyTorch's or CuPy's current stream, and keeps its tensors alive.
If host memory takes part, it has finished on return unless `non_blocking` is set.)");
  module.def("gpu_count", &gpu_count, "The GPUs that copyplan can use: 0 without CUDA.");
  nb::module_::import_("atexit").attr("register")(nb::cpp_function(&Flight::finish_all));
}

}  // namespace copyplan::python
