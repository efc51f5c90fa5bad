// What Triton's choice of a compiled kernel depends on, among a launch's arguments.
//
// It need not be Triton's own key. It need only tell apart any two launches that Triton does, since
// the first launch with each one is left to Triton.
#pragma once

#include "python/binding/Calls.h"

#include <array>
#include <vector>

namespace heddle::python {

/// How a value counts, by the parameter or the option that it is given for.
enum class Rule : uint8_t {
  /// By type, by being 1, and by being a multiple of 16.
  Specialized,
  /// `do_not_specialize_on_alignment`.
  AnyAlignment,
  /// `do_not_specialize`.
  TypeOnly,
  Constant,
  /// As a constant, but Triton compares these as text, so only plain values are taken.
  Option,
};

/// What Triton takes the values of a class for.
enum class Category : uint8_t { Tensor, Descriptor, GluonDescriptor, Constant, Unknown };

/// `categorize` gives the `Category` of a class. It is asked once for each.
void categorizeBy(nanobind::callable categorize);

/// Lives on the stack of a launch.
class Specialization {
public:
  Specialization() = default;
  Specialization(const Specialization &) = delete;
  Specialization &operator=(const Specialization &) = delete;
  ~Specialization();

  /// Gives a tensor's address, and 0 for any other value.
  uint64_t add(nanobind::handle value, Rule rule);
  /// False if a value was of a kind that only Triton can judge, or there were too many.
  bool isKnown() const { return known; }
  uint64_t hash() const { return sum; }

  struct Saved {
    std::vector<uint64_t> words;
    std::vector<nanobind::object> objects;
  };
  Saved save() const;
  bool matches(const Saved &saved) const;

private:
  enum class Tag : uint8_t;
  void addWord(uint64_t word);
  void addTag(Tag tag, uint64_t detail = 0);
  /// An object whose address is among the words must be held, or another could take its place.
  void hold(nanobind::handle object);
  void addIdentity(Tag tag, nanobind::handle object, uint64_t detail = 0);
  void addInteger(nanobind::handle value, Rule rule);
  void addConstant(nanobind::handle value, Rule rule);
  void addTuple(nanobind::handle tuple, Rule rule);
  void addDescriptor(nanobind::handle descriptor, bool hasLayout);

  static constexpr size_t capacity = 512;
  std::array<uint64_t, capacity> words;
  std::array<PyObject *, capacity> objects;
  size_t numWords = 0, numObjects = 0;
  uint64_t sum = 0;
  bool known = true;
};

} // namespace heddle::python
