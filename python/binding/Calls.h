// Calls between Python and C++ that cost little enough for a launch, within the stable ABI.
#pragma once

#include "python/binding/Gil.h"

#include <span>

namespace heddle::python {

/// An attribute's name. It is never released, since Python may be gone by the time that statics
/// are.
struct Name : nanobind::handle {
  explicit Name(const char *text) : handle(PyUnicode_InternFromString(text)) {}
};

/// Takes over what a function of Python's C API returned, or throws what it raised.
inline nanobind::object own(PyObject *result) {
  if (!result)
    throw nanobind::python_error();
  return nanobind::steal(result);
}

inline nanobind::bytes toBytes(std::string_view text) {
  return nanobind::bytes(text.data(), text.size());
}

inline std::string toString(const nanobind::bytes &bytes) { return {bytes.c_str(), bytes.size()}; }

/// Something of heddle/errors.py: a class, or a function that warns.
inline nanobind::object fromErrors(const char *name) {
  return nanobind::module_::import_("heddle.errors").attr(name);
}

/// A Python object whose end runs `release`.
template <typename Release>
nanobind::capsule ownerThat(Release release) {
  return nanobind::capsule(new Release(std::move(release)), [](void *held) noexcept {
    (*std::unique_ptr<Release>(static_cast<Release *>(held)))();
  });
}

inline nanobind::object get(nanobind::handle owner, const Name &name) {
  return own(PyObject_GetAttr(owner.ptr(), name.ptr()));
}

template <typename... Arguments>
nanobind::object callMethod(nanobind::handle owner, const Name &name, const Arguments &...given) {
  return own(inPython([&] {
    return PyObject_CallMethodObjArgs(owner.ptr(), name.ptr(), given.ptr()..., nullptr);
  }));
}

inline uint64_t toAddress(nanobind::handle integer) {
  void *address = PyLong_AsVoidPtr(integer.ptr());
  if (!address && PyErr_Occurred())
    throw nanobind::python_error();
  return reinterpret_cast<uint64_t>(address);
}

/// Of a tensor or a storage.
inline uint64_t addressOf(nanobind::handle array) {
  static const Name dataPointer("data_ptr");
  return toAddress(callMethod(array, dataPointer));
}

template <typename Visit>
void forEachItem(nanobind::handle sequence, Visit visit) {
  for (size_t i = 0, count = nanobind::len(sequence); i < count; ++i)
    visit(own(PySequence_GetItem(sequence.ptr(), Py_ssize_t(i))));
}

/// The body of a function in Python's own convention, which spares the copy of its arguments that
/// nanobind would make.
template <typename Body>
PyObject *asPythonFunction(Body body) try {
  return body().release().ptr();
} catch (...) {
  // A function of nanobind's turns the exception into Python's.
  return PyObject_CallNoArgs(nanobind::cpp_function([] { throw; }).ptr());
}

/// A `PyMethodDef` has one type for functions of every convention.
template <typename Function>
PyCFunction asMethod(Function *function) {
  return reinterpret_cast<PyCFunction>(reinterpret_cast<void *>(function));
}

/// Whether `callable` is `function`, bound to some object.
inline bool isBound(nanobind::handle callable, PyCFunction function) {
  return callable.type().ptr() == reinterpret_cast<PyObject *>(&PyCFunction_Type) &&
         PyCFunction_GetFunction(callable.ptr()) == function;
}

} // namespace heddle::python
