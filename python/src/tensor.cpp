// Three protocols give a tensor, and the cheapest that an object has is taken: DLPack's table of C
// functions, Python's buffers, and `__dlpack__`.

#include "tensor.hpp"

#include <algorithm>
#include <array>

#include "common/fail.hpp"
#include "dlpack.hpp"

namespace copyplan::python {
namespace {

using namespace nb::literals;

constexpr const char* kReadOnly = "is read-only";

// The name is never released, as the interpreter may be gone by then.
nb::handle interned(const char* name) { return PyUnicode_InternFromString(name); }

std::string type_name(dlpack::Type type) {
  constexpr std::array kFamilies{"int", "uint", "float", "handle", "bfloat", "complex"};
  constexpr std::array kSingles{
      "bool",           "float8_e3m4",     "float8_e4m3",   "float8_e4m3b11fnuz",
      "float8_e4m3fn",  "float8_e4m3fnuz", "float8_e5m2",   "float8_e5m2fnuz",
      "float8_e8m0fnu", "float6_e2m3fn",   "float6_e3m2fn", "float4_e2m1fn"};
  std::string name;
  if (type.code < kFamilies.size()) {
    name = kFamilies.at(type.code) + std::to_string(type.bits);
  } else if (type.code - kFamilies.size() < kSingles.size()) {
    name = kSingles.at(type.code - kFamilies.size());
  } else {
    name = detail::text("DLPack type ", +type.code, " of ", +type.bits, " bits");
  }
  return type.lanes == 1 ? name : name + "_x" + std::to_string(type.lanes);
}

// A format that is no plain number, such as a struct's, is its own name.
std::string type_name(std::string_view format, Index bytes) {
  if (format.starts_with('@') || format.starts_with('=') || format.starts_with('<')) {
    format.remove_prefix(1);
  }
  const auto is_one_of = [&](std::string_view codes) {
    return format.size() == 1 && codes.find(format) != std::string_view::npos;
  };
  const std::string bits = std::to_string(8 * bytes);
  if (is_one_of("bhilqn")) return "int" + bits;
  if (is_one_of("BHILQN")) return "uint" + bits;
  if (is_one_of("efdg")) return "float" + bits;
  if (format.starts_with('Z')) return "complex" + bits;
  return format == "?" ? "bool" : std::string(format);
}

// The names of a struct's fields stand between colons.
bool has_objects(std::string_view format) {
  bool is_in_name = false;
  for (const char code : format) {
    if (code == ':') is_in_name = !is_in_name;
    if (code == 'O' && !is_in_name) return true;
  }
  return false;
}

void set_dense_strides(Tensor& tensor) {
  tensor.strides.resize(tensor.extents.size());
  Index bytes = tensor.element_bytes;
  for (std::size_t axis = tensor.extents.size(); axis-- > 0;) {
    tensor.strides[axis] = static_cast<Stride>(bytes);
    bytes *= tensor.extents[axis];
  }
}

bool is_gpu(std::int32_t device_type) {
  return device_type == dlpack::kCuda || device_type == dlpack::kCudaManaged;
}

void read_view(Tensor& tensor, const dlpack::View& view, const std::string& role) {
  const std::int32_t device_type = view.device_type;
  if (is_gpu(device_type)) {
    tensor.memory = gpu(static_cast<std::uint32_t>(view.device));
  } else if (device_type != dlpack::kCpu && device_type != dlpack::kCudaHost) {
    detail::fail(ErrorCode::unsupported, role, " is on a device of DLPack type ", device_type,
                 ", which is neither the host nor CUDA");
  }
  tensor.type = type_name(view.dtype);
  const Index bits = Index{view.dtype.bits} * view.dtype.lanes;
  if (bits == 0 || bits % 8 != 0) {
    detail::fail(ErrorCode::unsupported, role, " has ", tensor.type, ", which is not whole bytes");
  }
  tensor.element_bytes = bits / 8;
  tensor.data = static_cast<std::byte*>(view.data) + view.byte_offset;
  tensor.extents.assign(view.shape, view.shape + view.ndim);
  if (view.data == nullptr && !tensor.empty()) detail::invalid(role, " has no memory of its own");
  if (view.strides == nullptr) return set_dense_strides(tensor);
  for (const Stride stride : std::span(view.strides, tensor.extents.size())) {
    tensor.strides.push_back(stride * static_cast<Stride>(tensor.element_bytes));
  }
}

template <class Managed>
void adopt(Tensor& tensor, Managed* managed) {
  tensor.owner = std::shared_ptr<Managed>(managed, [](Managed* own) {
    if (own->release != nullptr) own->release(own);
  });
}

void read_versioned(Tensor& tensor, dlpack::Versioned* managed, const std::string& role) {
  adopt(tensor, managed);
  if (managed->version.major != 1) {
    detail::fail(ErrorCode::unsupported, role, " comes in DLPack ", managed->version.major);
  }
  if ((managed->flags & (dlpack::Versioned::kReadOnly | dlpack::Versioned::kIsCopy)) != 0) {
    tensor.unwritable = kReadOnly;
  }
  read_view(tensor, managed->view, role);
}

// PyTorch has flags that change a tensor's meaning, and that DLPack does not carry.
void read_torch_flags(Tensor& tensor, nb::handle object, const std::string& role) {
  static const nb::handle kRequiresGrad = interned("requires_grad");
  static const nb::handle kIsNeg = interned("is_neg");
  static const nb::handle kIsConj = interned("is_conj");
  const auto says = [&](nb::handle question) {
    const nb::object method = nb::getattr(object, question, nb::none());
    return !method.is_none() && method().is(Py_True);
  };
  if (nb::getattr(object, kRequiresGrad, nb::none()).is(Py_True)) {
    tensor.unwritable = "requires grad; pass its detach() to write to it behind autograd's back";
  }
  if (says(kIsNeg) || (tensor.type.starts_with("complex") && says(kIsConj))) {
    detail::invalid(role, " is a lazily negated or conjugated view; resolve it first");
  }
}

bool read_exchange(Tensor& tensor, nb::handle object, const std::string& role) {
  static const nb::handle kName = interned("__dlpack_c_exchange_api__");
  const nb::object capsule = nb::getattr(object.type(), kName, nb::none());
  if (PyCapsule_IsValid(capsule.ptr(), "dlpack_exchange_api") == 0) return false;
  const auto* exchange = static_cast<const dlpack::Exchange*>(
      PyCapsule_GetPointer(capsule.ptr(), "dlpack_exchange_api"));
  while (exchange != nullptr && exchange->version.major != 1) exchange = exchange->older;
  if (exchange == nullptr) return false;

  dlpack::Versioned* managed = nullptr;
  if (exchange->export_tensor(object.ptr(), &managed) != 0) throw nb::python_error();
  read_versioned(tensor, managed, role);
  read_torch_flags(tensor, object, role);
  if (!tensor.memory.is_gpu) return true;
  void* stream = nullptr;
  if (exchange->current_stream(dlpack::kCuda, managed->view.device, &stream) != 0) {
    throw nb::python_error();
  }
  tensor.stream = Stream::from_handle(stream);
  return true;
}

// Unlike DLPack, a buffer may have structs, and strides that are not whole elements.
bool read_buffer(Tensor& tensor, nb::handle object, const std::string& role) {
  if (PyObject_CheckBuffer(object.ptr()) == 0) return false;
  const std::shared_ptr<Py_buffer> buffer(new Py_buffer{}, [](Py_buffer* own) {
    PyBuffer_Release(own);
    delete own;
  });
  if (PyObject_GetBuffer(object.ptr(), buffer.get(), PyBUF_RECORDS_RO) != 0) {
    PyErr_Clear();
    return false;
  }
  const std::string_view format = buffer->format != nullptr ? buffer->format : "B";
  if (has_objects(format)) detail::invalid(role, " holds Python objects");
  tensor.owner = buffer;
  tensor.data = static_cast<std::byte*>(buffer->buf);
  tensor.element_bytes = static_cast<Index>(buffer->itemsize);
  tensor.type = type_name(format, tensor.element_bytes);
  tensor.extents.assign(buffer->shape, buffer->shape + buffer->ndim);
  if (buffer->strides == nullptr) {
    set_dense_strides(tensor);
  } else {
    tensor.strides.assign(buffer->strides, buffer->strides + buffer->ndim);
  }
  if (buffer->readonly != 0) tensor.unwritable = kReadOnly;
  return true;
}

// The module, if it has been imported and the object is one of its tensors.
nb::object framework_of(nb::handle object, const char* name, const char* type) {
  const nb::handle module = PyDict_GetItemString(PyImport_GetModuleDict(), name);
  if (!module.is_valid() || !nb::hasattr(module, type)) return {};
  return nb::isinstance(object, module.attr(type)) ? nb::borrow(module) : nb::object();
}

nb::object export_capsule(nb::handle object, const nb::object& stream) {
  const nb::object method = object.attr("__dlpack__");
  try {
    return method("stream"_a = stream, "max_version"_a = nb::make_tuple(1, 0));
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_TypeError)) throw;
  }
  return method("stream"_a = stream);
}

void read_capsule(Tensor& tensor, nb::handle object, const std::string& role) {
  const nb::object torch = framework_of(object, "torch", "Tensor");
  const nb::object cupy = framework_of(object, "cupy", "ndarray");
  const nb::object device = object.attr("__dlpack_device__")();
  nb::object ordered_before = nb::none();
  if (is_gpu(nb::cast<std::int32_t>(nb::int_(device[0])))) {
    nb::object handle;
    if (torch) handle = torch.attr("cuda").attr("current_stream")(device[1]).attr("cuda_stream");
    if (cupy) handle = cupy.attr("cuda").attr("get_current_stream")(device[1]).attr("ptr");
    if (handle) tensor.stream = Stream::from_handle(PyLong_AsVoidPtr(handle.ptr()));
    ordered_before = nb::int_(handle ? -1 : 1);  // DLPack's "no stream" and "the default stream".
  }

  const nb::object capsule =
      export_capsule(torch ? object.attr("detach")() : nb::borrow(object), ordered_before);
  const auto take = [&](const char* name, const char* used_name) {
    void* const pointer = PyCapsule_GetPointer(capsule.ptr(), name);
    if (pointer == nullptr) throw nb::python_error();
    PyCapsule_SetName(capsule.ptr(), used_name);
    return pointer;
  };
  if (PyCapsule_IsValid(capsule.ptr(), "dltensor_versioned") != 0) {
    void* const managed = take("dltensor_versioned", "used_dltensor_versioned");
    read_versioned(tensor, static_cast<dlpack::Versioned*>(managed), role);
  } else {
    auto* const managed = static_cast<dlpack::Unversioned*>(take("dltensor", "used_dltensor"));
    adopt(tensor, managed);
    read_view(tensor, managed->view, role);
    if (!torch && !cupy) tensor.unwritable = "does not say that it may be written";
  }
  if (torch) read_torch_flags(tensor, object, role);
  if (framework_of(object, "jax", "Array")) tensor.unwritable = kReadOnly;
}

}  // namespace

Tensor::Tensor(nb::handle given, const std::string& role) : object(nb::borrow(given)) {
  if (read_exchange(*this, object, role) || read_buffer(*this, object, role)) return;
  if (!nb::hasattr(object, "__dlpack__")) {
    const std::string name = nb::inst_name(object).c_str();
    throw nb::type_error((role + " is a " + name + ", with neither DLPack nor a buffer").c_str());
  }
  read_capsule(*this, object, role);
}

bool Tensor::empty() const { return element_bytes == 0 || std::ranges::count(extents, 0) > 0; }

Index Tensor::origin() const {
  Index bytes = 0;
  for (std::size_t axis = 0; axis < extents.size() && !empty(); ++axis) {
    if (strides[axis] < 0) bytes += (extents[axis] - 1) * magnitude(strides[axis]);
  }
  return bytes;
}

Storage Tensor::storage() const {
  if (empty()) return {memory};
  Index bytes = element_bytes;
  for (std::size_t axis = 0; axis < extents.size(); ++axis) {
    bytes += (extents[axis] - 1) * magnitude(strides[axis]);
  }
  return {memory, data - origin(), bytes};
}

void Tensor::check_writable(const std::string& role) const {
  if (unwritable != nullptr) detail::invalid(role, ' ', unwritable);
}

std::string shape_text(const PerAxis<Index>& extents) {
  std::string text;
  for (const Index extent : extents) text += (text.empty() ? "" : ", ") + std::to_string(extent);
  return "(" + text + (extents.size() == 1 ? ",)" : ")");
}

}  // namespace copyplan::python
