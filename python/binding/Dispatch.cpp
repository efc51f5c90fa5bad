// `kernel[grid](...)` without Python: binding, specialisation, look-up and launch.
//
// Triton's own `JITFunction.run` makes the first launch with each specialisation, and any that has
// a hook or is in error. This file remembers which compiled kernel it took, and checks at each
// later launch that it would take the same again. heddle/triton/_dispatch.py is the other half.
#include "python/binding/Launcher.h"
#include "python/binding/Specialization.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <unordered_map>

namespace nb = nanobind;

namespace heddle::python {
namespace {

/// A call in Python's convention: the values of keywords follow the positional ones.
struct Given {
  PyObject *const *values;
  size_t numPositional;
  /// A tuple, or null.
  PyObject *keywords;
  /// Null if it is among the keywords, as is `warmup` then.
  PyObject *grid = nullptr;

  size_t numKeywords() const { return keywords ? PyTuple_Size(keywords) : 0; }
  PyObject *keyword(size_t index) const { return PyTuple_GetItem(keywords, Py_ssize_t(index)); }
};

/// What Triton took for a specialisation. It does not hold the compiled kernel, which leads back to
/// here by a way that the garbage collector cannot see.
struct Choice {
  Specialization::Saved specialization;
  /// In Triton's cache.
  nb::object key;
  nb::object launch, function;
};

/// One way of calling a kernel: how many arguments go by position, and which by keyword.
struct Form {
  static constexpr size_t mostValues = 256;
  /// Where a value is among those given, or after them among the defaults.
  using Source = std::pair<size_t, Rule>;
  /// The parameters and then the options, the defaults, the parameters' names, and where the grid
  /// and `warmup` are, if among the keywords.
  using Binding = std::tuple<std::vector<Source>, std::vector<nb::object>, std::vector<nb::object>,
                             std::optional<std::pair<size_t, size_t>>>;

  bool fits(const Given &given) const {
    if (given.numPositional != numPositional || given.numKeywords() != keywords.size())
      return false;
    for (size_t i = 0; i < keywords.size(); ++i)
      if (PyObject *name = given.keyword(i);
          name != keywords[i].ptr() && PyUnicode_Compare(name, keywords[i].ptr()) != 0)
        return false;
    return true;
  }

  size_t numPositional = 0;
  std::vector<nb::object> keywords;
  /// Empty for a form that is left to Triton.
  std::optional<Binding> binding;
  std::unordered_map<uint64_t, std::shared_ptr<const Choice>> choices;
};

/// Of one `@triton.jit` function on one device. The GIL guards it, and a launch holds what it uses.
struct KnownLaunches {
  std::vector<std::shared_ptr<Form>> forms;
  /// Some of Triton's options come from variables.
  uintptr_t environment = 0;
};

/// There is one, which is never released.
struct Dispatcher {
  nb::object stockRun, drivers, driverClass, runtimeKnobs, compilationKnobs;
  /// `bind(jitted, count, keywords)` gives a `Binding` or None. `keyOf(cache, compiled)` gives the
  /// kernel's key in Triton's cache, or None if the choice is not to be remembered.
  nb::object bind, keyOf;

  nb::object dispatch(nb::handle jitted, const Given &given);
  bool isPlain(nb::handle jitted) const;
  nb::object deviceOf(nb::handle driver, nb::handle ordinal, uintptr_t environment);
  std::shared_ptr<Form> formOf(KnownLaunches &known, nb::handle jitted, const Given &given) const;
  void remember(Form &form, const Specialization &specialization, nb::handle cache,
                nb::handle compiled) const;

  /// The last answer of `get_current_device`, and what it depends on.
  struct {
    nb::object driver, ordinal, device;
    uintptr_t environment = 0;
  } current;
};

Dispatcher *dispatcher = nullptr;

nb::object callInPython(nb::handle function, nb::handle self, const Given &given) {
  nb::list positional;
  if (self)
    positional.append(self);
  for (size_t i = 0; i < given.numPositional; ++i)
    positional.append(nb::handle(given.values[i]));
  nb::dict keywords;
  for (size_t i = 0; i < given.numKeywords(); ++i)
    keywords[nb::handle(given.keyword(i))] = nb::handle(given.values[given.numPositional + i]);
  if (given.grid) {
    if (keywords.contains("grid") || keywords.contains("warmup"))
      throw nb::type_error("kernel[grid](...) takes no keyword 'grid' or 'warmup'");
    keywords["grid"] = nb::handle(given.grid);
    keywords["warmup"] = false;
  }
  nb::tuple packed(positional);
  return own(inPython([&] { return PyObject_Call(function.ptr(), packed.ptr(), keywords.ptr()); }));
}

/// Invalid if the dictionary lacks the key.
nb::object lookUp(nb::handle dictionary, nb::handle key) {
  return nb::borrow(PyDict_GetItem(dictionary.ptr(), key.ptr()));
}

/// As Triton checks at each launch.
bool areGlobalsUnchanged(nb::handle jitted) {
  static const Name usedGlobals("used_global_vals");
  nb::object used = get(jitted, usedGlobals);
  PyObject *nameAndId = nullptr, *valueAndScope = nullptr;
  for (Py_ssize_t at = 0; PyDict_Next(used.ptr(), &at, &nameAndId, &valueAndScope);) {
    nb::object now = lookUp(PyTuple_GetItem(valueAndScope, 1), PyTuple_GetItem(nameAndId, 0));
    nb::object then = nb::borrow(PyTuple_GetItem(valueAndScope, 0));
    if (!now.is(then) && (!now || inPython([&] { return now.not_equal(then); })))
      return false;
  }
  return true;
}

bool Dispatcher::isPlain(nb::handle jitted) const {
  static const Name preRunHooks("pre_run_hooks"), enterHook("launch_enter_hook"),
      exitHook("launch_exit_hook"), stagesHook("add_stages_inspection_hook");
  return nb::len(get(jitted, preRunHooks)) == 0 && !isHooked(get(runtimeKnobs, enterHook)) &&
         !isHooked(get(runtimeKnobs, exitHook)) && get(runtimeKnobs, stagesHook).is_none() &&
         areGlobalsUnchanged(jitted);
}

nb::object Dispatcher::deviceOf(nb::handle driver, nb::handle ordinal, uintptr_t environment) {
  static const Name getCurrentDevice("get_current_device");
  if (!driver.is(current.driver) || !ordinal.is(current.ordinal) ||
      environment != current.environment)
    current = {nb::borrow(driver), nb::borrow(ordinal), callMethod(driver, getCurrentDevice),
               environment};
  return current.device;
}

std::shared_ptr<Form> Dispatcher::formOf(KnownLaunches &known, nb::handle jitted,
                                         const Given &given) const {
  for (const std::shared_ptr<Form> &form : known.forms)
    if (form->fits(given))
      return form;
  auto form = std::make_shared<Form>(Form{given.numPositional});
  for (size_t i = 0; i < given.numKeywords(); ++i)
    form->keywords.push_back(nb::borrow(given.keyword(i)));
  nb::object binding = inPython([&] { return bind(jitted, form->numPositional, form->keywords); });
  form->binding = nb::cast<std::optional<Form::Binding>>(binding);
  if (form->binding && std::get<0>(*form->binding).size() > Form::mostValues)
    form->binding.reset();
  return known.forms.emplace_back(form);
}

void Dispatcher::remember(Form &form, const Specialization &specialization, nb::handle cache,
                          nb::handle compiled) const {
  // Only objects that are made anew for each launch, and are never equal, can come to this many.
  constexpr size_t mostChoices = 4096;
  nb::object key = inPython([&] { return keyOf(cache, compiled); });
  if (key.is_none())
    return;
  auto choice = std::make_shared<Choice>(
      Choice{specialization.save(), key, compiled.attr("_run"), compiled.attr("function")});
  if (form.choices.size() == mostChoices)
    form.choices.clear();
  form.choices[specialization.hash()] = std::move(choice);
}

/// The grid's three extents. A function gets the arguments by name.
std::array<nb::object, 3> extentsOf(nb::handle grid, std::span<const nb::object> names,
                                    std::span<PyObject *const> values) {
  nb::object sequence = nb::borrow(grid);
  if (PyCallable_Check(grid.ptr())) {
    nb::dict named;
    for (size_t i = 0; i < names.size(); ++i)
      named[names[i]] = nb::handle(values[i]);
    sequence = inPython([&] { return grid(named); });
  }
  size_t count = nb::len(sequence);
  auto extent = [&](size_t axis) -> nb::object {
    return axis == 0 || axis < count ? own(PySequence_GetItem(sequence.ptr(), Py_ssize_t(axis)))
                                     : nb::int_(1);
  };
  return {extent(0), extent(1), extent(2)};
}

void launch(const Choice &choice, const Launcher::Request &request) {
  if (const Launcher *launcher = Launcher::behind(choice.launch))
    return launcher->launch(*nb::inst_ptr<Kernel>(choice.function), request);
  nb::list values;
  for (nb::handle value : request.values)
    values.append(value);
  inPython([&] {
    choice.launch(request.grid[0], request.grid[1], request.grid[2], request.stream,
                  choice.function, nb::tuple(), nb::none(), nb::none(), nb::none(), *values);
  });
}

nb::object Dispatcher::dispatch(nb::handle jitted, const Given &given) {
  static const Name active("_active"), findOrdinal("find_ordinal"), findStream("find_stream"),
      deviceCaches("device_caches"), knownLaunches("known_launches"), debug("debug"),
      instrumentation("instrumentation_mode"), launcher("_run");
  auto leaveToTriton = [&] { return callInPython(stockRun, jitted, given); };
  nb::object driver = get(drivers, active);
  if (!driver.type().is(driverClass) || !isPlain(jitted))
    return leaveToTriton();
  uintptr_t environment = fingerprintEnvironment();
  nb::object ordinal = callMethod(driver, findOrdinal);
  nb::object caches = lookUp(get(jitted, deviceCaches), deviceOf(driver, ordinal, environment));
  if (!caches)
    return leaveToTriton();
  // Triton's tuple has the compiled kernels first, and the back end fourth.
  nb::handle cache = PyTuple_GetItem(caches.ptr(), 0);
  nb::object knownObject = get(PyTuple_GetItem(caches.ptr(), 3), knownLaunches);
  KnownLaunches &known = *nb::inst_ptr<KnownLaunches>(knownObject);
  if (known.environment != environment)
    known = {{}, environment};
  std::shared_ptr<Form> form = formOf(known, jitted, given);
  if (!form->binding)
    return leaveToTriton();
  const auto &[sources, defaults, names, gridAndWarmup] = *form->binding;
  if (bool(given.grid) == gridAndWarmup.has_value() ||
      (gridAndWarmup && given.values[gridAndWarmup->second] != Py_False))
    return leaveToTriton();

  std::array<PyObject *, Form::mostValues> values;
  std::array<uint64_t, Form::mostValues> addresses;
  Specialization specialization;
  size_t numGiven = given.numPositional + form->keywords.size();
  try {
    for (size_t i = 0; const auto &[source, rule] : sources) {
      values[i] = source < numGiven ? given.values[source] : defaults[source - numGiven].ptr();
      addresses[i] = specialization.add(values[i], rule);
      ++i;
    }
  } catch (const nb::python_error &error) {
    // Triton may take the value after all, or has its own words for what is wrong.
    if (!error.matches(PyExc_Exception))
      throw;
    return leaveToTriton();
  }
  specialization.add(get(jitted, debug), Rule::Option);
  specialization.add(get(runtimeKnobs, debug), Rule::Option);
  specialization.add(get(compilationKnobs, instrumentation), Rule::Option);
  if (!specialization.isKnown())
    return leaveToTriton();

  auto found = form->choices.find(specialization.hash());
  std::shared_ptr<const Choice> choice = found == form->choices.end() ? nullptr : found->second;
  nb::object compiled;
  if (choice && specialization.matches(choice->specialization))
    compiled = lookUp(cache, choice->key);
  // Users empty Triton's cache, and wrap its launchers.
  if (!compiled || !nb::getattr(compiled, launcher, nb::none()).is(choice->launch)) {
    compiled = leaveToTriton();
    remember(*form, specialization, cache, compiled);
    return compiled;
  }

  nb::object stream = callMethod(driver, findStream, ordinal);
  nb::handle grid = gridAndWarmup ? given.values[gridAndWarmup->first] : given.grid;
  std::array<nb::object, 3> extents = extentsOf(grid, names, values);
  // A grid's function could have moved a tensor.
  size_t numAddresses = PyCallable_Check(grid.ptr()) ? 0 : names.size();
  launch(*choice, {{extents[0], extents[1], extents[2]},
                   stream,
                   std::span(values).first(names.size()),
                   std::span(addresses).first(numAddresses),
                   environment});
  return compiled;
}

PyObject *run(PyObject *jitted, PyObject *const *values, Py_ssize_t count, PyObject *keywords) {
  return asPythonFunction(
      [&] { return dispatcher->dispatch(jitted, {values, size_t(count), keywords}); });
}

PyObject *runOnGrid(PyObject *jittedAndGrid, PyObject *const *values, Py_ssize_t count,
                    PyObject *keywords) {
  return asPythonFunction([&] {
    static const Name runName("run");
    nb::handle jitted = PyTuple_GetItem(jittedAndGrid, 0);
    Given given{values, size_t(count), keywords, PyTuple_GetItem(jittedAndGrid, 1)};
    // A subclass or a user may have put another in its place.
    nb::object method = get(jitted, runName);
    return isBound(method, asMethod(run))
               ? dispatcher->dispatch(PyCFunction_GetSelf(method.ptr()), given)
               : callInPython(method, {}, given);
  });
}

PyObject *chooseGrid(PyObject *jitted, PyObject *grid) {
  static PyMethodDef method = {"launch", asMethod(runOnGrid), METH_FASTCALL | METH_KEYWORDS};
  nb::object both = nb::steal(PyTuple_Pack(2, jitted, grid));
  return both ? PyCFunction_NewEx(&method, both.ptr(), nullptr) : nullptr;
}

} // namespace

void bindDispatch(nb::module_ &module) {
  nb::enum_<Rule>(module, "Rule")
      .value("SPECIALIZED", Rule::Specialized)
      .value("ANY_ALIGNMENT", Rule::AnyAlignment)
      .value("TYPE_ONLY", Rule::TypeOnly)
      .value("CONSTANT", Rule::Constant)
      .value("OPTION", Rule::Option);
  nb::enum_<Category>(module, "Category")
      .value("TENSOR", Category::Tensor)
      .value("DESCRIPTOR", Category::Descriptor)
      .value("GLUON_DESCRIPTOR", Category::GluonDescriptor)
      .value("CONSTANT", Category::Constant)
      .value("UNKNOWN", Category::Unknown);
  nb::class_<KnownLaunches>(module, "KnownLaunches").def(nb::init<>());
  module.def("make_dispatch", [](nb::type_object owner, nb::object stockRun, nb::object drivers,
                                 nb::object driverClass, nb::handle knobs, nb::object bind,
                                 nb::callable categorize, nb::object keyOf) {
    static PyMethodDef runMethod = {"run", asMethod(run), METH_FASTCALL | METH_KEYWORDS};
    static PyMethodDef indexMethod = {"__getitem__", chooseGrid, METH_O};
    dispatcher = new Dispatcher{.stockRun = stockRun,
                                .drivers = drivers,
                                .driverClass = driverClass,
                                .runtimeKnobs = knobs.attr("runtime"),
                                .compilationKnobs = knobs.attr("compilation"),
                                .bind = bind,
                                .keyOf = keyOf};
    categorizeBy(std::move(categorize));
    auto *type = reinterpret_cast<PyTypeObject *>(owner.ptr());
    return nb::make_tuple(own(PyDescr_NewMethod(type, &runMethod)),
                          own(PyDescr_NewMethod(type, &indexMethod)));
  });
}

} // namespace heddle::python
