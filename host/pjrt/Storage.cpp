// The two ways by which an executable arrives: staged by the package, or from JAX's cache.
#include "host/compile/Compile.h"
#include "host/pjrt/Executable.h"

#include <nlohmann/json.hpp>

using nlohmann::json;

namespace heddle::host::pjrt {

NLOHMANN_JSON_SERIALIZE_ENUM(HostCall::Kind, {{HostCall::Callback, "callback"},
                                              {HostCall::AllGather, "all_gather"},
                                              {HostCall::AllReduce, "all_reduce"},
                                              {HostCall::ReduceScatter, "reduce_scatter"},
                                              {HostCall::AllToAll, "all_to_all"},
                                              {HostCall::Permute, "permute"}})
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(HostCall, kind, groups, inputs, outputs, type,
                                                reduction, sources)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(Executable::Array, type, extents, sharding,
                                                isDonated)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Executable::Description, name, devices, parameters, results,
                                   hostCalls)

namespace {

constexpr std::string_view ticketPrefix = "heddle-ticket-";

struct Staged {
  Executable::Description description;
  runtime::TargetCode code;
  Callbacks callbacks;
};

/// Never destroyed, since its callbacks are Python's.
struct Stage {
  std::mutex mutex;
  uint64_t count = 0;
  std::map<std::string, Staged, std::less<>> byTicket;
} &staged = *new Stage;

} // namespace

std::string stage(std::string_view description, runtime::TargetCode code, Callbacks callbacks) {
  Staged program{json::parse(description), std::move(code), std::move(callbacks)};
  std::scoped_lock lock(staged.mutex);
  std::string ticket = concat(ticketPrefix, ++staged.count, ";");
  staged.byTicket.emplace(ticket, std::move(program));
  return ticket;
}

std::unique_ptr<Executable> Executable::ofModule(const Client &client, std::string_view module) {
  // Bytecode keeps its strings as they are.
  module.remove_prefix(std::min(module.find(ticketPrefix), module.size()));
  std::unique_lock lock(staged.mutex);
  auto found = staged.byTicket.find(module.substr(0, module.find(';') + 1));
  if (found == staged.byTicket.end())
    refuse({}, "Heddle's plug-in compiles only through JAX's compile_and_load");
  Staged program = std::move(staged.byTicket.extract(found).mapped());
  lock.unlock();
  return std::unique_ptr<Executable>(new Executable(client, std::move(program.description),
                                                    std::move(program.code),
                                                    std::move(program.callbacks)));
}

std::string Executable::serialize() const {
  if (callbacks)
    refuse(function().location, "a program with Python callbacks cannot be serialised");
  std::string bytes;
  json::to_cbor({{"version", version},
                 {"description", description},
                 {"bundle", encode(runtime::Bundle{{partitions[0].program->code}})}},
                bytes);
  return bytes;
}

std::unique_ptr<Executable> Executable::deserialize(const Client &client, std::string_view bytes) {
  json fields = json::from_cbor(bytes, /*strict=*/true, /*allow_exceptions=*/false);
  if (!fields.is_object() || fields["version"] != client.version)
    refuse({}, "this executable is damaged, or was not made by " + client.version +
                   "; compile it again, or store the program with jax.export");
  runtime::Bundle bundle = decodeBundle(fields["bundle"].get<std::string>());
  return std::unique_ptr<Executable>(
      new Executable(client, fields["description"], std::move(bundle.targets.at(0)), {}));
}

} // namespace heddle::host::pjrt
