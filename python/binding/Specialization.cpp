#include "python/binding/Specialization.h"

#include <algorithm>
#include <bit>
#include <unordered_map>
#include <utility>

namespace nb = nanobind;

namespace heddle::python {

/// Each value starts with one, which says how many words follow.
enum class Specialization::Tag : uint8_t {
  Integer,
  Boolean,
  Float,
  Tensor,
  Descriptor,
  Tuple,
  ThisInteger,
  ThisFloat,
  ThisObject,
  EqualObject,
};

/// It is never released, nor are the classes that it is asked about.
static nb::handle categorizer;

void categorizeBy(nb::callable categorize) { categorizer = categorize.release(); }

static Category categoryOf(nb::handle type) {
  static std::unordered_map<PyObject *, Category> categories;
  static std::pair<PyObject *, Category> latest;
  if (latest.first == type.ptr())
    return latest.second;
  if (!categories.contains(type.ptr())) {
    auto category = nb::cast<Category>(inPython([&] { return categorizer(type); }));
    categories.emplace(type.inc_ref().ptr(), category);
  }
  latest = *categories.find(type.ptr());
  return latest.second;
}

Specialization::~Specialization() {
  for (PyObject *object : std::span(objects).first(numObjects))
    Py_DECREF(object);
}

void Specialization::addWord(uint64_t word) {
  if (numWords == capacity) {
    known = false;
    return;
  }
  words[numWords++] = word;
  sum = (std::rotl(sum, 23) ^ word) * 0x9E3779B97F4A7C15;
}

void Specialization::addTag(Tag tag, uint64_t detail) { addWord(detail << 8 | uint64_t(tag)); }

void Specialization::hold(nb::handle object) {
  if (numObjects < capacity)
    objects[numObjects++] = object.inc_ref().ptr();
  else
    known = false;
}

void Specialization::addIdentity(Tag tag, nb::handle object, uint64_t detail) {
  addTag(tag, detail);
  addWord(reinterpret_cast<uint64_t>(object.ptr()));
  hold(object);
}

void Specialization::addInteger(nb::handle value, Rule rule) {
  int overflows = 0;
  int64_t number = PyLong_AsLongLongAndOverflow(value.ptr(), &overflows);
  if (overflows) {
    // Triton takes up to 64 bits without a sign, and raises beyond that.
    number = int64_t(PyLong_AsUnsignedLongLong(value.ptr()));
    if (PyErr_Occurred())
      throw nb::python_error();
  }
  uint64_t width = overflows ? 2 : std::in_range<int32_t>(number) ? 0 : 1;
  bool isOne = rule != Rule::TypeOnly && number == 1;
  bool isAligned = rule == Rule::Specialized && number % 16 == 0;
  addTag(Tag::Integer, width << 2 | uint64_t(isOne) << 1 | uint64_t(isAligned));
}

void Specialization::addTuple(nb::handle tuple, Rule rule) {
  addIdentity(Tag::Tuple, tuple.type(), PyTuple_Size(tuple.ptr()));
  for (nb::handle item : nb::borrow<nb::tuple>(tuple))
    add(item, rule);
}

void Specialization::addConstant(nb::handle value, Rule rule) {
  PyObject *object = value.ptr();
  if (PyLong_CheckExact(object)) {
    int overflows = 0;
    int64_t number = PyLong_AsLongLongAndOverflow(object, &overflows);
    if (!overflows) {
      addTag(Tag::ThisInteger);
      return addWord(number);
    }
  }
  if (value.is_none() || PyBool_Check(object))
    return addIdentity(Tag::ThisObject, value);
  if (PyFloat_CheckExact(object)) {
    addTag(Tag::ThisFloat);
    return addWord(std::bit_cast<uint64_t>(PyFloat_AsDouble(object)));
  }
  if (PyTuple_CheckExact(object))
    return addTuple(value, rule);
  if (rule == Rule::Option && !PyUnicode_CheckExact(object)) {
    known = false;
    return;
  }
  // Triton too looks these up in a dictionary.
  Py_hash_t hash = inPython([&] { return PyObject_Hash(object); });
  if (hash == -1)
    throw nb::python_error();
  addIdentity(Tag::EqualObject, value.type());
  addWord(hash);
  hold(value);
}

void Specialization::addDescriptor(nb::handle descriptor, bool hasLayout) {
  static const Name base("base"), dtype("dtype"), blockShape("block_shape"), shape("shape"),
      layout("layout");
  nb::object block = get(descriptor, blockShape);
  addIdentity(Tag::Descriptor, descriptor.type(),
              nb::len(block) << 16 | nb::len(get(descriptor, shape)));
  addIdentity(Tag::ThisObject, get(get(descriptor, base), dtype));
  forEachItem(block, [&](nb::handle extent) { addConstant(extent, Rule::Option); });
  if (hasLayout)
    addConstant(get(descriptor, layout), Rule::Constant);
}

uint64_t Specialization::add(nb::handle value, Rule rule) {
  static const Name dtype("dtype");
  PyObject *object = value.ptr();
  if (rule == Rule::Constant || rule == Rule::Option || value.is_none()) {
    addConstant(value, rule);
  } else if (PyLong_CheckExact(object)) {
    addInteger(value, rule);
  } else if (PyFloat_CheckExact(object)) {
    addTag(Tag::Float);
  } else if (PyBool_Check(object)) {
    addTag(Tag::Boolean);
  } else if (PyTuple_Check(object)) {
    // Whatever is said of the parameter, Triton specialises on a tuple's items.
    addTuple(value, Rule::Specialized);
  } else if (Category category = categoryOf(value.type()); category == Category::Tensor) {
    uint64_t address = addressOf(value);
    addIdentity(Tag::Tensor, get(value, dtype), rule == Rule::Specialized && address % 16 == 0);
    return address;
  } else if (category == Category::Constant) {
    addConstant(value, Rule::Constant);
  } else if (category == Category::Unknown) {
    known = false;
  } else {
    addDescriptor(value, category == Category::GluonDescriptor);
  }
  return 0;
}

Specialization::Saved Specialization::save() const {
  Saved saved{{words.begin(), words.begin() + numWords}};
  for (PyObject *object : std::span(objects).first(numObjects))
    saved.objects.push_back(nb::borrow(object));
  return saved;
}

bool Specialization::matches(const Saved &saved) const {
  auto areEqual = [](nb::handle x, nb::handle y) {
    return x.is(y) || inPython([&] { return x.equal(y); });
  };
  return std::ranges::equal(std::span(words).first(numWords), saved.words) &&
         std::ranges::equal(std::span(objects).first(numObjects), saved.objects, areEqual);
}

} // namespace heddle::python
