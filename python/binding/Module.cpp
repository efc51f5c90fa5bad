// `heddle._native`. heddle/_native.pyi declares it for Python.
#include "host/compile/Compile.h"
#include "host/compile/Emit.h"
#include "host/launch/Checks.h"
#include "host/launch/Placement.h"
#include "host/process/Environment.h"
#include "python/binding/Calls.h"
#include "python/binding/Kernel.h"

#include <nanobind/stl/array.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

namespace nb = nanobind;
using namespace heddle;
using host::Status;
using python::Kernel;
using python::toBytes;
using python::toString;
using WithoutGil = nb::call_guard<python::WithoutGil>;

static void raise(const char *errorClass, const host::Failure &failure) {
  // What a signal's handler raised is the cause, and stands.
  if (PyErr_Occurred())
    return;
  std::string_view message = failure.what();
  if (message.ends_with('\n'))
    message.remove_suffix(1);
  // A message may quote a file that is not text.
  nb::object text = toBytes(message).attr("decode")("utf-8", "replace");
  PyErr_SetObject(python::fromErrors(errorClass).ptr(), text.ptr());
}

static void translateFailure(const std::exception_ptr &thrown, void *) {
  try {
    std::rethrow_exception(thrown);
  } catch (const python::LaunchFailure &failure) {
    raise("KernelFault", failure);
  } catch (const host::Failure &failure) {
    raise(failure.code == Status::Internal ? "InternalError" : "CompileError", failure);
  } catch (const std::filesystem::filesystem_error &error) {
    nb::tuple details = nb::make_tuple(error.code().value(), error.code().message(), error.path1());
    PyErr_SetObject(PyExc_OSError, details.ptr());
  }
}

static void bindCompiler(nb::module_ &module) {
  nb::class_<CompileOptions>(module, "CompileOptions")
      .def(nb::init<>())
      .def_rw("target", &CompileOptions::target)
      .def_rw("entry", &CompileOptions::entry)
      .def_rw("num_warps", &CompileOptions::numWarps)
      .def_rw("num_stages", &CompileOptions::numStages)
      .def_rw("allow_tf32", &CompileOptions::allowTf32)
      .def_rw("flush_subnormals", &CompileOptions::flushSubnormals)
      .def_rw("fuse_multiply_add", &CompileOptions::fuseMultiplyAdd)
      .def_rw("max_registers", &CompileOptions::maxRegisters)
      .def_rw("flush_in_library", &CompileOptions::flushInLibrary)
      .def_rw("waves_per_eu", &CompileOptions::wavesPerEu)
      .def_rw("matrix_side", &CompileOptions::matrixSide)
      .def_rw("libraries", &CompileOptions::libraries)
      .def_rw("disabled", &CompileOptions::disabled)
      .def_rw("defer_fallbacks", &CompileOptions::deferFallbacks)
      .def_rw("keep_levels", &CompileOptions::keepLevels);

  nb::class_<host::Job>(module, "Job")
      .def(nb::new_([](nb::handle source, std::string fileName, CompileOptions options,
                       const std::string &tritonPackage) {
        std::string text = nb::isinstance<nb::bytes>(source)
                               ? toString(nb::borrow<nb::bytes>(source))
                               : nb::cast<std::string>(source);
        host::Job job{std::move(text), std::move(fileName), std::move(options)};
        host::addEnvironment(job, tritonPackage);
        return job;
      }))
      .def_ro("file_name", &host::Job::fileName)
      .def_rw("options", &host::Job::options)
      .def("stamp_of_tools", &host::stampOfTools)
      .def_rw("makes_binary", &host::Job::makesBinary)
      .def_ro("assemblers", &host::Job::assemblers)
      .def(
          "assembly_of",
          [](const host::Job &job, std::string_view text) {
            return targetOf(job).assemblyOf(job, text);
          },
          WithoutGil())
      .def("binary_of", [](const host::Job &job, std::string_view text) {
        std::string warnings, binary;
        {
          python::WithoutGil unlocked;
          binary = targetOf(job).assemble(job, text, warnings);
        }
        return toBytes(binary);
      });

  nb::class_<CompileResult>(module, "Compilation")
      .def_ro("warnings", &CompileResult::diagnostics)
      .def_ro("explanation", &CompileResult::explanation)
      .def_prop_ro("shared_bytes",
                   [](const CompileResult &result) {
                     return result.kernels.empty() ? 0 : result.kernels[0].dynamicSharedBytes;
                   })
      .def_prop_ro("takes_grid",
                   [](const CompileResult &self) { return self.code.functions.at(0).takesGrid; })
      .def("text",
           [](const CompileResult &result, std::string_view kind) {
             return result.levels[static_cast<size_t>(host::levelToEmit(kind))];
           })
      .def("add_image", &host::addImage, WithoutGil())
      .def("bundle", [](const CompileResult &result) {
        return toBytes(encode(runtime::Bundle{{result.code}}));
      });

  module.def("compile", &host::compileSource, WithoutGil());
  module.def("compile_cached", &host::compileCached, WithoutGil());
  module.def("with_every_variant", [](const nb::bytes &bytes) {
    runtime::Bundle bundle = host::decodeBundle(toString(bytes));
    {
      python::WithoutGil unlocked;
      bundle = host::withEveryVariant(std::move(bundle));
    }
    return toBytes(encode(bundle));
  });

  using host::ChipTraits;
  nb::class_<ChipTraits>(module, "Chip")
      .def(nb::new_(&host::describeChip))
      .def_ro("vendor", &ChipTraits::vendor)
      .def_ro("platform", &ChipTraits::platform)
      .def_ro("text_kind", &ChipTraits::textKind)
      .def_ro("assembly_kind", &ChipTraits::assemblyKind)
      .def_ro("binary_kind", &ChipTraits::binaryKind)
      .def_ro("runs", &ChipTraits::runs)
      .def_ro("has_timing_model", &ChipTraits::hasTimingModel)
      .def_ro("triton_stages", &ChipTraits::tritonStages)
      .def_ro("triton_dot_precision", &ChipTraits::tritonDotPrecision)
      .def_ro("triton_arch", &ChipTraits::tritonArch)
      .def_ro("major", &ChipTraits::major)
      .def_ro("minor", &ChipTraits::minor)
      .def_ro("triton_imprecise_acc", &ChipTraits::tritonImpreciseAcc)
      .def_ro("warp_size", &ChipTraits::warpSize)
      .def_ro("shared_bytes", &ChipTraits::sharedBytes)
      .def_ro("default_shared_bytes", &ChipTraits::defaultSharedBytes)
      .def_ro("reserved_shared_bytes", &ChipTraits::reservedSharedBytes);

  nb::class_<host::Emitted>(module, "Emitted")
      .def_prop_ro("data", [](const host::Emitted &emitted) { return toBytes(emitted.bytes); })
      .def_ro("warnings", &host::Emitted::warnings)
      .def_ro("explanation", &host::Emitted::explanation)
      .def("save", &host::save);
  module.def("emit", &host::emit, WithoutGil());

  module.def("is_inspected", &host::isInspected);
  module.def("element_types", [] {
    nb::list rows;
    for (const runtime::ElementType &type : runtime::elementTypes())
      if (!type.inNumpy.empty())
        rows.append(nb::make_tuple(type.name, type.inNumpy, int(type.inDlpack), type.inNccl >= 0));
    return rows;
  });
  module.def("known_targets", &host::knownTargets);
  module.def("requested_target", &host::requestedTarget);
  module.def("target_to_compile", &host::targetToCompile);
  module.def("environment_variable", &host::environmentVariable);
  module.def("environment_count", &host::environmentCount);
  module.def("environment_flag", &host::environmentFlag);
  module.def("library_path", [] { return host::libraryPath().string(); });
  module.def("build_id", &host::buildId);
  module.def("stamp_of", &host::stampOf);
}

static void bindRuntime(nb::module_ &module) {
  nb::class_<host::Placement>(module, "Placement")
      .def(nb::new_([](const std::string &device, const std::string &target, int ordinal,
                       uint32_t multiprocessors) {
        host::Placement placement = host::place(device, target, ordinal, multiprocessors);
        // Each launch does this too, but a refusal is more use before anything is compiled.
        host::Checks().applyTo(*placement.device);
        nb::module_::import_("heddle._compiler").attr("report")(placement.warning);
        return placement;
      }))
      .def_ro("target", &host::Placement::target)
      .def_ro("simulated", &host::Placement::simulated)
      .def_ro("multiprocessors", &host::Placement::multiprocessors)
      .def_prop_ro("shared_bytes",
                   [](const host::Placement &self) {
                     return std::min<uint64_t>(host::describeChip(self.target).sharedBytes,
                                               self.device->sharedBytes());
                   })
      .def_prop_ro("name", [](const host::Placement &self) { return self.device->name(); })
      .def("load",
           [](const host::Placement &self, const nb::bytes &bytes, const std::string &entry) {
             std::string encoded = toString(bytes);
             python::WithoutGil unlocked;
             return Kernel(self.device, host::decodeBundle(encoded), entry, self.multiprocessors);
           });

  nb::class_<Kernel> kernel(module, "Kernel");
  kernel.def("launch", &Kernel::launch)
      .def("usage", &Kernel::usage)
      .def("warm", &Kernel::warm, WithoutGil())
      .def("variant", &Kernel::variant)
      .def("job_of_variant", [](const Kernel &self) {
        return host::jobOfVariant(self.program->code, self.variant());
      });
  python::bindTensorCalls(module, kernel);
  python::bindDispatch(module);
  python::bindLauncher(module);
  python::bindProfiler(module);
  python::bindPjrt(module);

  module.def(
      "load_ptx",
      [](const std::string &ptx, const std::string &fileName, const std::string &entry) {
        return Kernel(host::simulator(), host::bundlePtx(ptx, fileName), entry);
      },
      WithoutGil());
  module.def(
      "load_llvm_ir",
      [](const std::string &text, const std::string &fileName, const std::string &target,
         const std::string &entry) {
        return Kernel(host::simulator(), host::bundleLlvmIr(text, fileName, target), entry);
      },
      WithoutGil());
  module.def("counters", [] {
    auto counters = host::simulatorCounters();
    counters.emplace_back("loop_bank_conflicts", host::simulator()->counters().loopBankConflicts);
    return counters;
  });
  module.def("reset_counters", [] { host::simulator()->resetCounters(); });
}

NB_MODULE(_native, module) {
  // Triton's caches hold kernels until the process ends.
  nb::set_leak_warnings(false);
  nb::register_exception_translator(translateFailure);
  host::setInterruptCheck(python::runSignalHandlers);
  python::allowForDaemonThreads();
  bindCompiler(module);
  bindRuntime(module);
}
