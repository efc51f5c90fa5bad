#include "host/pjrt/Executable.h"

#include "host/compile/Compile.h"
#include "host/process/Waiting.h"

#include <algorithm>
#include <thread>

namespace heddle::host::pjrt {

static Hooks hooks;

void setHooks(Hooks given) { hooks = given; }

Executable::Executable(const Client &client, Description described, runtime::TargetCode code,
                       Callbacks callbacks)
    : description(std::move(described)), version(client.version), callbacks(std::move(callbacks)),
      communicators(client.communicators) {
  for (int id : description.devices) {
    Device &device = client.device(id);
    devices.push_back(&device);
    Partition partition{device.shared_from_this()};
    // Simulated devices share their driver, and so the loaded code.
    bool isLoaded = device.placement.simulated && !partitions.empty();
    partition.program = isLoaded ? partitions[0].program : load(device.driver(), {{code}});
    if (!device.placement.simulated)
      partition.checks.applyTo(device.driver());
    if (auto number = uint32_t(partitions.size()); description.devices.size() > 1) {
      partition.number = std::make_shared<Memory>(device, sizeof number);
      device.copyIn(partition.number->address, std::as_bytes(std::span(&number, 1)));
    }
    partitions.push_back(std::move(partition));
  }
  if (function().parameters.size() != description.parameters.size() + (devices.size() > 1) ||
      function().results.size() != description.results.size())
    throw Failure({Status::Internal,
                   runtime::errorAt(function().location,
                                    "the compiled program has another signature than JAX's")});
  for (const Array &parameter : description.parameters)
    parameterBytes.push_back(Shape(parameter.type, parameter.extents).bytes());
  for (const Array &result : description.results)
    resultShapes.push_back(std::make_shared<Shape>(result.type, result.extents));
  donors.assign(resultShapes.size(), -1);
  for (const auto *place : function().stepsOf<runtime::step::PlaceResult>())
    donors[place->result] = place->over;
  hasLoops = !function().stepsOf<runtime::step::Jump>().empty();
}

Executable::Footprint Executable::footprint() const {
  Footprint sizes;
  for (const runtime::Image &image : partitions[0].program->code.images)
    sizes.code += std::ssize(image.binary.empty() ? image.text : image.binary);
  std::vector<runtime::Argument> arguments;
  for (const runtime::Parameter &parameter : function().parameters)
    arguments.push_back({.shape = parameter.shape});
  for (uint64_t bytes : parameterBytes)
    sizes.arguments += int64_t(bytes);
  for (size_t i = 0; i < resultShapes.size(); ++i) {
    sizes.results += int64_t(resultShapes[i]->bytes());
    sizes.aliased += donors[i] < 0 ? 0 : int64_t(resultShapes[i]->bytes());
  }
  runtime::Arena workspace;
  std::vector<runtime::Result> results(resultShapes.size());
  // A rehearsal stops where the plan reads an array, and then has the most until there.
  (void)partitions[0].program->rehearse(
      function(), {.arguments = arguments, .results = results, .workspace = &workspace});
  sizes.temporaries = int64_t(workspace.bytesNeeded());
  return sizes;
}

Executable::Memories Executable::takeArguments(const Partition &partition,
                                               std::span<Buffer *const> arguments,
                                               std::span<const int64_t> kept) const {
  Memories memories;
  memories.reserve(arguments.size());
  for (size_t i = 0; i < arguments.size(); ++i) {
    memories.push_back(arguments[i]->memory());
    if (arguments[i]->device != partition.device || memories[i]->bytes != parameterBytes[i])
      refuse(function().parameters[i].location, "argument ", i, " must have ", parameterBytes[i],
             " bytes on ", partition.device->name, ", but has ", memories[i]->bytes, " on ",
             arguments[i]->device->name);
  }
  for (size_t i = 0; i < arguments.size(); ++i)
    if (description.parameters[i].isDonated && std::ranges::count(kept, int64_t(i)) == 0)
      arguments[i]->drop();
  // What another argument, another thread or another library can still see is not overwritten.
  for (int donor : donors)
    if (donor >= 0 && (memories[donor].use_count() > 1 || memories[donor]->giveBack))
      memories[donor] = memories[donor]->copyTo(*partition.device);
  if (partition.number)
    memories.push_back(partition.number);
  return memories;
}

Status Executable::callHost(size_t partition, uint32_t number, std::span<const uint64_t> addresses,
                            Rendezvous *rendezvous) const {
  const HostCall &call = description.hostCalls.at(number);
  Device &device = *devices[partition];
  for (const std::vector<int> &group : call.groups) {
    size_t rank = std::ranges::find(group, int(partition)) - group.begin();
    if (rank == group.size())
      continue;
    if (call.kind != HostCall::Callback)
      return rendezvous->join(call, group, rank, {&device, addresses[0], addresses[1]});
    std::vector<std::string> inputs, outputs;
    for (uint64_t bytes : call.inputs) {
      uint64_t address = addresses[inputs.size()];
      device.copyOut(std::as_writable_bytes(std::span(inputs.emplace_back(bytes, '\0'))), address);
    }
    HEDDLE_PROPAGATE(callbacks(number, inputs, outputs));
    if (!std::ranges::equal(outputs, call.outputs, {}, &std::string::size))
      return {Status::Internal,
              runtime::errorAt(function().location, "a callback's results have the wrong sizes")};
    for (size_t i = 0; i < outputs.size(); ++i)
      device.copyIn(addresses[inputs.size() + i], std::as_bytes(std::span(outputs[i])));
  }
  return {};
}

Executable::Memories Executable::run(size_t partition, const Memories &memories,
                                     const Checks &checks, Rendezvous *rendezvous) const {
  const runtime::Program &program = *partitions[partition].program;
  const runtime::Function &entry = program.functions()[0];
  Device &device = *devices[partition];
  std::vector<runtime::Argument> arguments;
  arguments.reserve(memories.size());
  for (const std::shared_ptr<Memory> &memory : memories)
    arguments.push_back({.value = memory->address,
                         .shape = entry.parameters[arguments.size()].shape,
                         .storageAddress = memory->address,
                         .storageBytes = memory->bytes,
                         .reachable = !memory->giveBack});
  std::vector<runtime::Result> results(resultShapes.size());
  runtime::Call call{.arguments = arguments, .results = results, .allocator = &device};
  if (checks.observer || hasLoops)
    checks.watch(entry, call);
  if (!description.hostCalls.empty())
    call.host = [&](uint32_t number, std::span<const uint64_t> addresses) {
      return callHost(partition, number, addresses, rendezvous);
    };
  check(program.call(entry, call));

  Memories made;
  made.reserve(results.size());
  for (const runtime::Result &result : results)
    made.push_back(result.bytes && !result.allocated
                       ? memories[donors[made.size()]]
                       : std::make_shared<Memory>(device, result.bytes, result.address));
  return made;
}

/// Turns each partition's arguments into its results.
void Executable::runEverywhere(std::vector<Memories> &arrays, const Checks *checks) const {
  auto runOne = [&](size_t partition, Rendezvous *rendezvous) {
    arrays[partition] = run(partition, arrays[partition],
                            checks ? *checks : partitions[partition].checks, rendezvous);
  };
  if (arrays.size() == 1)
    return runOne(0, nullptr);
  Rendezvous rendezvous(arrays.size(), *communicators);
  auto attend = [&](size_t partition) {
    try {
      runOne(partition, &rendezvous);
      rendezvous.leave({});
    } catch (const Failure &failure) {
      rendezvous.leave({failure.code, failure.what()});
    } catch (const std::exception &error) {
      rendezvous.leave({Status::Internal, error.what()});
    }
  };
  {
    std::vector<std::jthread> others;
    for (size_t partition = 1; partition < arrays.size(); ++partition)
      others.emplace_back(attend, partition);
    attend(0);
  }
  check(rendezvous.failure);
}

void Executable::execute(Buffer *const *const *arguments, size_t numArguments,
                         Buffer **const *results, std::span<const int64_t> kept) const {
  if (numArguments != parameterBytes.size())
    refuse(function().location, "the program takes ", parameterBytes.size(), " arguments, but got ",
           numArguments);
  std::vector<Memories> arrays;
  for (const Partition &partition : partitions)
    arrays.push_back(takeArguments(partition, {arguments[arrays.size()], numArguments}, kept));

  std::optional<Checks> checks;
  if (const Placement &placement = devices[0]->placement; placement.simulated) {
    checks = {.options = {.multiprocessors = placement.multiprocessors}};
    if ((checks->estimator = hooks.findEstimator())) {
      if (devices.size() > 1)
        refuse(function().location, "an estimate is for one device; estimate the function that "
                                    "shard_map or pmap takes, on one shard");
      checks->options.multiprocessors = checks->estimator->multiprocessorsFor(
          partitions[0].program->code.target, placement.multiprocessors);
    }
    checks->applyTo(*placement.device);
  }
  try {
    Busy busy;
    runEverywhere(arrays, checks ? &*checks : nullptr);
  } catch (const Failure &) {
    if (checks)
      checks->takeWarnings();
    if (!hooks.raisesInterrupt())
      throw;
    // jaxlib would raise an error in place of the interrupt, so the call gives deleted buffers.
    arrays.assign(arrays.size(), Memories(resultShapes.size()));
  }
  if (std::vector warnings = checks ? checks->takeWarnings() : std::vector<std::string>();
      !warnings.empty())
    check(hooks.warn(warnings));
  for (size_t partition = 0; partition < arrays.size(); ++partition)
    for (size_t i = 0; i < resultShapes.size(); ++i)
      results[partition][i] =
          new Buffer(*devices[partition], resultShapes[i], std::move(arrays[partition][i]));
}

} // namespace heddle::host::pjrt
