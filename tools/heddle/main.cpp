// The `heddle` command: its options, and how each kind of failure ends it.
#include "host/compile/Recovery.h"
#include "host/launch/Estimator.h"
#include "host/process/Environment.h"
#include "host/process/Waiting.h"
#include "host/targets/Target.h"
#include "tools/heddle/Commands.h"

#include <CLI/CLI.hpp>
#include <csignal>
#include <cstring>
#include <fcntl.h>
#include <filesystem>
#include <unistd.h>

using namespace heddle;
using host::Status;

static void addSourceOptions(CLI::App &command, cli::SourceOptions &options) {
  command.add_option("FILE", options.file, "The program, or - for standard input")->required();
  command.add_option("--target", options.target,
                     CLI::detail::join(host::knownTargets(), ", ") + " [the GPU's, else sm_90a]");
  command.add_option("--num-warps", options.compiler.numWarps, "Warps in a block [4]")
      ->check(CLI::IsMember({1, 2, 4, 8, 16, 32}));
  command.add_option("--num-stages", options.compiler.numStages, "Stages of a loop's loads [3]")
      ->check(CLI::Range(1, 64));
  command.add_flag("--allow-tf32", options.compiler.allowTf32, "Let f32 matmuls round to tf32");
  command.add_flag("--ftz", options.compiler.flushSubnormals, "Flush subnormal floats to zero");
  command.add_option("--disable", options.compiler.disabled, "Optimisations to switch off")
      ->delimiter(',')
      ->allow_extra_args(false)
      ->type_name("NAME[,NAME]");
  command.add_option("--entry", options.compiler.entry, "The function [the only one, else main]");
  // Each of these stands for a variable, which the library reads wherever it compiles.
  auto setting = [](const char *variable) {
    return [=](const std::string &value = "1") { setenv(variable, value.c_str(), 1); };
  };
  command.add_option_function<std::string>("--tuning", setting("HEDDLE_TUNING"),
                                           "Strategies that `heddle tune` has saved");
  command.add_flag_callback("--explain", setting("HEDDLE_EXPLAIN"),
                            "Print the compiler's choices and their reasons");
  command
      .add_option_function<std::string>("--print-ir-after", setting("HEDDLE_PRINT_IR_AFTER"),
                                        "Passes, or all")
      ->multi_option_policy(CLI::MultiOptionPolicy::Join)
      ->delimiter(',')
      ->type_name("PASS[,PASS]");
  command.add_flag_callback("--time-passes", setting("HEDDLE_TIME_PASSES"),
                            "Print each pass's time");
}

/// CLI11's own lists would also take the words that follow, FILE among them.
static void addExtents(CLI::App &command, const std::string &name, std::vector<uint32_t> &extents,
                       const std::string &description) {
  auto parse = [&extents, name](const std::string &text) {
    for (const std::string &part : CLI::detail::split(text, ','))
      if (!CLI::detail::lexical_cast(part, extents.emplace_back()) || extents.size() > 3 ||
          part.find_first_not_of("0123456789") != std::string::npos)
        throw CLI::ValidationError(name, "expected X[,Y[,Z]], but got '" + text + "'");
  };
  command.add_option_function<std::string>(name, parse, description)->type_name("X[,Y[,Z]]");
}

static void addDeviceOptions(CLI::App &command, cli::RunOptions &run) {
  command.add_option("--device", run.device, "auto, cuda, hip or sim [auto]");
  command.add_option("--input", run.inputs, "One per parameter: a.npy, 3, or 128x64xf16=random")
      ->allow_extra_args(false);
  command.add_option("--sim-sms", run.multiprocessors, "The simulator's multiprocessors [132]")
      ->check(CLI::Range(1, 65535));
}

static void addRunOptions(CLI::App &command, cli::RunOptions &run) {
  addDeviceOptions(command, run);
  addExtents(command, "--grid", run.grid, "Blocks to launch [1]");
  addExtents(command, "--block", run.block, "Threads in a block, if the kernel leaves that open");
  command.add_option("--shared", run.sharedBytes, "Bytes of dynamic shared memory [0]");
  command.add_option("--stats", run.statsFile, "Write the counters or the estimate here, as JSON");
  command.add_flag("--check", run.checks.options.check,
                   "Look for races; on a GPU, for stray accesses and hangs");
  command.add_flag("--print-buffers", run.checks.printsBuffers, "Print arrays after each launch");
  command.add_option("--suppress", run.checks.suppressed, "Warnings of --check to leave out")
      ->delimiter(',')
      ->allow_extra_args(false)
      ->type_name("NAME[,NAME]");
  command
      .add_option("--timeout", run.checks.options.timeoutSeconds,
                  "Seconds after which a launch is stopped")
      ->check(CLI::PositiveNumber);
}

static void addTraceOptions(CLI::App &command, cli::RunOptions &run) {
  CLI::Option *trace = command.add_option("--trace", run.traceFile,
                                          "Time the kernel's scopes into this file, for Chrome");
  command.add_flag("--trace-loops", run.tracesLoops, "Time loops and their steps too")
      ->needs(trace);
}

static void addGpuOption(CLI::App &command, cli::RunOptions &run) {
  command.add_option("--gpu", run.gpu, host::knownGpus() + ", or a file of rates [by the target]")
      ->type_name("NAME|FILE.json");
}

static int dispatch(int argc, char **argv) {
  CLI::App app("Compiles GPU kernels, and runs them on a GPU or on the simulator.", "heddle");
  app.set_version_flag("--version", "heddle " HEDDLE_VERSION);
  app.require_subcommand(1);
  app.failure_message([](const CLI::App *, const CLI::Error &error) {
    return "error: " + std::string(error.what()) + "\nRun with --help for the options.\n";
  });

  cli::SourceOptions options;
  std::string kind = "library", weights;
  CLI::App &compile = *app.add_subcommand("compile", "Compile an MLIR file");
  addSourceOptions(compile, options);
  compile.add_option("--emit", kind,
                     "library, object, tile, thread, llvm, asm, binary or fatbin [library]");
  compile.add_flag("--no-fallbacks", options.compiler.deferFallbacks,
                   "Only the variants that the JIT compiles before a first launch");
  compile.add_option("--weights", weights,
                     "The argument whose arrays a library takes from a safetensors file");
  compile.add_option("-o", options.output, "The output file [standard output]");

  cli::RunOptions runOptions;
  CLI::App &run = *app.add_subcommand("run", "Run a program or a kernel");
  addSourceOptions(run, options);
  addRunOptions(run, runOptions);
  run.add_option("-o", options.output, "A folder for resultN.npy or argN.npy [print a summary]");
  addTraceOptions(run, runOptions);

  CLI::App &time = *app.add_subcommand("time", "Estimate the time on a GPU, without one");
  addSourceOptions(time, options);
  addRunOptions(time, runOptions);
  addGpuOption(time, runOptions);
  addTraceOptions(time, runOptions);
  time.add_flag("--run", runOptions.runsToo, "Run each launch too, if later ones need its results");

  CLI::App &profile = *app.add_subcommand("profile", "Count each line's work, on the simulator");
  addSourceOptions(profile, options);
  addRunOptions(profile, runOptions);
  addGpuOption(profile, runOptions);
  profile.add_option("-o", runOptions.pageFile, "A page of HTML, with each tile's layout");

  size_t candidates = 12;
  CLI::App &tune = *app.add_subcommand("tune", "Search strategies for a tensor program's kernels");
  addSourceOptions(tune, options);
  addDeviceOptions(tune, runOptions);
  addGpuOption(tune, runOptions);
  tune.add_option("--candidates", candidates, "Strategies to try for each kernel [12]")
      ->check(CLI::PositiveNumber);
  tune.add_option("-o", options.output, "The JSON file to write, or to add to")->required();

  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError &error) {
    return app.exit(error) == 0 ? Status::Ok : Status::Usage;
  }
  runOptions.profiles = profile.parsed();
  runOptions.estimates = time.parsed();
  if (compile.parsed())
    cli::compileCommand(options, kind, weights);
  else if (tune.parsed())
    cli::tuneCommand(options, runOptions, candidates);
  else
    cli::runCommand(options, runOptions);
  return Status::Ok;
}

/// For a bug outside the compiler, which saves its own: a script that repeats this command. It is
/// made ready at the start, since the handler of a signal can do little.
static struct {
  std::string path, script, note;

  void prepare(std::span<char *> words) {
    std::string folder = host::environmentVariable("TMPDIR");
    path = (folder.empty() ? "/tmp" : folder) + "/heddle-bug-" + std::to_string(getpid()) + ".sh";
    std::error_code unknownFolder;
    script =
        "cd " + host::quoteForShell(std::filesystem::current_path(unknownFolder).string()) + " &&";
    for (const char *word : words)
      script += " " + host::quoteForShell(word);
    script += "\n";
    note = "note: this is a bug in Heddle; please report it with the inputs and the reproducer " +
           path + "\n";
  }

  void save() const {
    int file = open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL, 0600);
    if (write(file, script.data(), script.size()) > 0)
      (void)write(STDERR_FILENO, note.data(), note.size());
  }
} reproducer;

/// Whatever the input, a crash is Heddle's own fault, and has its own exit status.
static void exitOnCrash() {
  // The handler needs a stack of its own to survive an overflow.
  static std::array<char, 1 << 16> memory;
  stack_t stack = {.ss_sp = memory.data(), .ss_size = memory.size()};
  sigaltstack(&stack, nullptr);
  struct sigaction action = {};
  action.sa_flags = SA_ONSTACK;
  action.sa_handler = [](int) {
    constexpr std::string_view message = "error: Heddle crashed\n";
    (void)write(STDERR_FILENO, message.data(), message.size());
    reproducer.save();
    _exit(Status::Internal);
  };
  for (int signal : {SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGTRAP})
    sigaction(signal, &action, nullptr);
}

static int dispatchAndReport(int argc, char **argv) {
  try {
    return dispatch(argc, argv);
  } catch (const host::Failure &failure) {
    std::cerr << failure.what();
    if (failure.code == Status::Internal && !std::strstr(failure.what(), "reproducer"))
      reproducer.save();
    return failure.code;
  } catch (const std::filesystem::filesystem_error &error) {
    std::cerr << "error: cannot use '" << error.path1().string() << "': " << error.code().message()
              << "\n";
    return Status::Refused;
  } catch (const std::bad_alloc &) {
    std::cerr << "error: out of memory\n";
    return Status::Refused;
  } catch (const std::exception &error) {
    std::cerr << "error: " << error.what() << "\n";
    reproducer.save();
    return Status::Internal;
  }
}

int main(int argc, char **argv) {
  reproducer.prepare({argv, static_cast<size_t>(argc)});
  exitOnCrash();
  host::recoverFromSignals();
  int status = dispatchAndReport(argc, argv);
  host::prepareExit();
  return status;
}
