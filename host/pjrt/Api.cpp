// The functions of PJRT, each in terms of a client, a device, a buffer or an executable.
#include "host/pjrt/Executable.h"

#include <algorithm>

using namespace std::literals;

namespace heddle::host::pjrt {
namespace {

const struct {
  size_t size = sizeof(*this), instanceSize = sizeof(Error);
  const void *extensions = nullptr;
  void (*destroy)(Error *) = [](Error *error) { delete error; };
  void (*message)(Error *, const char **, size_t *) = [](Error *error, const char **text,
                                                         size_t *length) {
    *text = error->message.data();
    *length = error->message.size();
  };
  Error::Code (*code)(Error *) = [](Error *error) { return error->code; };
  void (*forEachPayload)(Error *, void *, void *) = [](Error *, void *, void *) {};
} errorFunctions;

/// Without a device, it has happened.
struct Event {
  std::shared_ptr<Device> device;
  uint64_t mark = 0;
};

/// Strings, as PJRT lists them: their starts, and then their sizes.
struct Texts {
  std::vector<const char *> starts;
  std::vector<size_t> sizes;

  void add(Text text) {
    starts.push_back(text.data);
    sizes.push_back(text.size);
  }
};
struct TextsView {
  size_t count;
  const char *const *starts;
  const size_t *sizes;

  TextsView(const Texts &texts)
      : count(texts.starts.size()), starts(count ? texts.starts.data() : nullptr),
        sizes(texts.sizes.data()) {}
};

constexpr std::string_view memoryKind = "device";

/// Every array is row-major, so a layout's handle is one more than its rank.
using LayoutHandle = uintptr_t;

/// The parameters or the results of an executable, in the lists that PJRT asks for.
struct Listing {
  explicit Listing(std::span<const Executable::Array> arrays) {
    for (const Executable::Array &array : arrays) {
      types.push_back(Shape(array.type, {}).element.inPjrt);
      extents.insert(extents.end(), array.extents.begin(), array.extents.end());
      ranks.push_back(array.extents.size());
      layouts.push_back(array.extents.size() + 1);
      memoryKinds.add(memoryKind);
      if (!array.sharding.empty())
        shardings.add(array.sharding);
    }
  }

  std::vector<int> types;
  std::vector<int64_t> extents;
  std::vector<size_t> ranks;
  std::vector<LayoutHandle> layouts;
  Texts memoryKinds, shardings;
};

/// Both a `PJRT_LoadedExecutable` and its `PJRT_Executable`, which are destroyed separately.
struct Loaded {
  explicit Loaded(std::unique_ptr<Executable> made) : executable(std::move(made)) {
    for (int partition = 0; partition < std::ssize(executable->devices); ++partition)
      logicalIds.push_back({0, partition});
  }

  std::unique_ptr<Executable> executable;
  Listing parameters{executable->description.parameters}, results{executable->description.results};
  std::vector<std::array<int, 2>> logicalIds;
  std::atomic<int> handles = 1;
};

std::string varint(size_t number) {
  return number < 128 ? std::string(1, char(number)) : char(number | 128) + varint(number >> 7);
}

/// An `xla.DeviceAssignmentProto` with one replica of each partition.
std::string assignmentOf(std::span<Device *const> devices) {
  std::string proto = "\x08\x01\x10" + varint(devices.size());
  for (Device *device : devices)
    proto += "\x1a" + varint(1 + varint(device->id).size()) + "\x08" + varint(device->id);
  return proto;
}

void requireRowMajor(const Layout *layout, std::span<const int64_t> extents) {
  std::vector<int64_t> order;
  for (int64_t dim : layout ? layout->minorToMajor.span() : std::span<const int64_t>())
    if (extents[dim] > 1)
      order.push_back(dim);
  if (!std::ranges::is_sorted(order, std::greater()))
    refuse({}, "Heddle's arrays are row-major; make this one contiguous first");
}

struct ApiHeading {
  Header header, versionHeader{sizeof(Header) + 2 * sizeof(int)};
  int major = majorVersion, minor = minorVersion;
};
using Api = Table<ApiHeading, NumSlots>;

struct ExtensionHeading {
  size_t size;
  enum : int { Layouts = 4, Shardings = 19 } type;
  const void *next;
};

void defineErrorsAndEvents(Api &api) {
  api.define(ErrorDestroy, [](Error *error) { delete error; });
  api.define(ErrorMessage, [](Error *error, Text &message) { message = error->message; });
  api.define(ErrorGetCode, [](Error *error, Error::Code &code) { code = error->code; });
  api.define(ErrorForEachPayload, [] {});
  api.define(EventDestroy, [](Event *event) { delete event; });
  api.define(EventIsReady, [](Event *event, bool &isReady) {
    isReady = !event->device || event->device->isDone(event->mark);
    // Only a wait tells how far a GPU has come.
    if (!isReady)
      event->device->whenDone(event->mark, [](const Status &) {});
  });
  for (Slot slot : {EventError, EventAwait})
    api.define(slot, [](Event *event) {
      if (event->device)
        check(event->device->await(event->mark));
    });
  api.define(EventOnReady, [](Event *event, void (*callback)(Error *, void *), void *user) {
    if (!event->device)
      return callback(nullptr, user);
    event->device->whenDone(event->mark,
                            [=](const Status &status) { callback(Error::of(status), user); });
  });
}

void defineClient(Api &api) {
  api.define(PluginInitialize, [] {});
  api.define(PluginAttributes, [](List<Attribute> &attributes) { attributes = {}; });
  api.define(ClientCreate, [](List<Attribute> options, std::array<void *, 4> keyValueStore,
                              Client *&client) { client = new Client; });
  api.define(ClientDestroy, [](Client *client) { delete client; });
  api.define(ClientPlatformName, [](Client *, Text &name) { name = "heddle"sv; });
  api.define(ClientPlatformVersion, [](Client *client, Text &text) { text = client->version; });
  for (Slot slot : {ClientProcessIndex, DeviceDescriptionProcessIndex, MemoryKindId})
    api.define(slot, [](void *, int &zero) { zero = 0; });
  for (Slot slot : {ClientDevices, ClientAddressableDevices})
    api.define(slot, [](Client *client, List<Device *> &all) { all = client->devices; });
  for (Slot slot : {ClientLookupDevice, ClientLookupAddressableDevice})
    api.define(slot, [](Client *client, int id, Device *&found) { found = &client->device(id); });
  api.define(ClientAddressableMemories,
             [](Client *client, List<MemorySpace *> &all) { all = client->memories; });
}

/// A device is its own description.
void defineDevices(Api &api) {
  api.define(DeviceGetDescription, [](Device *device, Device *&same) { same = device; });
  for (Slot slot : {DeviceDescriptionId, DeviceLocalHardwareId})
    api.define(slot, [](Device *device, int &id) { id = device->id; });
  api.define(DeviceDescriptionAttributes, [](Device *device, size_t &count, Attribute *&first) {
    count = device->attributes.size();
    first = device->attributes.data();
  });
  api.define(DeviceGetAttributes,
             [](Device *device, List<Attribute> &all, void *&owner, void (*&release)(void *)) {
               all = device->attributes;
               owner = device;
               release = [](void *) {};
             });
  api.define(DeviceDescriptionKind, [](Device *device, Text &kind) { kind = device->kind; });
  for (Slot slot : {DeviceDescriptionDebugString, DeviceDescriptionToString})
    api.define(slot, [](Device *device, Text &name) { name = device->name; });
  api.define(DeviceIsAddressable, [](Device *, bool &answer) { answer = true; });
  api.define(DeviceAddressableMemories,
             [](Device *device, List<MemorySpace *> &all) { all = {&device->onlyMemory, 1}; });
  api.define(DeviceDefaultMemory,
             [](Device *device, MemorySpace *&memory) { memory = &device->memory; });
  struct Optional {
    int64_t value;
    bool isSet;
  };
  api.define(DeviceMemoryStats, [](Device *device, int64_t &inUse, std::array<Optional, 9> &rest) {
    Device::Statistics counts = device->statistics();
    inUse = counts.inUse;
    rest = {{{counts.peak, true}, {counts.allocations, true}, {counts.largest, true}}};
  });

  api.define(MemoryId, [](MemorySpace *memory, int &id) { id = memory->device->id; });
  for (Slot slot : {MemoryKind, MemoryDebugString, MemoryToString})
    api.define(slot, [](MemorySpace *, Text &kind) { kind = memoryKind; });
  api.define(MemoryAddressableByDevices,
             [](MemorySpace *memory, List<Device *> &all) { all = {&memory->device->self, 1}; });
}

void defineBuffers(Api &api) {
  api.define(ClientBufferFromHostBuffer,
             [](Client *, const std::byte *data, int type, List<int64_t> extents,
                List<int64_t> strides, int semantics, Device *device, MemorySpace *memory,
                const Layout *layout, Event *&doneWithData, Buffer *&buffer) {
               requireRowMajor(layout, extents.span());
               buffer = Buffer::fromHost(memory ? *memory->device : *device, {type, extents.span()},
                                         data, strides.span());
               doneWithData = new Event;
             });
  api.define(ClientCreateViewOfDeviceBuffer,
             [](Client *, uint64_t address, List<int64_t> extents, int type, const Layout *layout,
                Device *given, void (*release)(uint64_t, void *), void *user, intptr_t stream,
                Buffer *&buffer, MemorySpace *space) {
               requireRowMajor(layout, extents.span());
               Device &device = space ? *space->device : *given;
               auto shape = std::make_shared<Shape>(type, extents.span());
               auto memory = std::make_shared<Memory>(device, shape->bytes(), address, [=] {
                 if (release)
                   release(address, user);
               });
               buffer =
                   new Buffer(device, shape,
                              address % runtime::arrayAlignment ? memory->copyTo(device) : memory);
             });
  api.define(BufferToHostBuffer,
             [](Buffer *buffer, const Layout *layout, std::byte *to, size_t &bytes, Event *&done) {
               if (!to) {
                 bytes = buffer->shape->hostBytes();
                 return;
               }
               if (bytes < buffer->shape->hostBytes())
                 refuse({}, "the host's array is smaller than the device's");
               requireRowMajor(layout, buffer->shape->extents);
               buffer->toHost(to);
               done = new Event;
             });
  api.define(BufferCopyToDevice, [](Buffer *buffer, Device *device, Buffer *&copy) {
    copy = new Buffer(*device, buffer->shape, buffer->memory()->copyTo(*device));
  });
  api.define(BufferCopyToMemory, [](Buffer *buffer, MemorySpace *memory, Buffer *&copy) {
    copy = new Buffer(*memory->device, buffer->shape, buffer->memory()->copyTo(*memory->device));
  });
  api.define(BufferDestroy, [](Buffer *buffer) { delete buffer; });
  api.define(BufferDelete, [](Buffer *buffer) { buffer->drop(); });
  api.define(BufferIsDeleted, [](Buffer *buffer, bool &answer) { answer = buffer->isDeleted(); });
  api.define(BufferElementType,
             [](Buffer *buffer, int &type) { type = buffer->shape->element.inPjrt; });
  for (Slot slot : {BufferDimensions, BufferUnpaddedDimensions})
    api.define(slot, [](Buffer *buffer, List<int64_t> &all) { all = buffer->shape->extents; });
  api.define(BufferDynamicDimensionIndices, [](Buffer *, List<size_t> &none) { none = {}; });
  api.define(BufferOnDeviceSizeInBytes,
             [](Buffer *buffer, size_t &bytes) { bytes = buffer->shape->bytes(); });
  api.define(BufferDevice, [](Buffer *buffer, Device *&device) { device = buffer->device.get(); });
  api.define(BufferMemory,
             [](Buffer *buffer, MemorySpace *&memory) { memory = &buffer->device->memory; });
  api.define(BufferIsOnCpu, [](Buffer *, bool &answer) { answer = false; });
  api.define(BufferReadyEvent, [](Buffer *buffer, Event *&ready) {
    ready = new Event{buffer->device, buffer->mark};
  });
  api.define(BufferUnsafePointer,
             [](Buffer *buffer, uint64_t &address) { address = buffer->expose(); });
}

void defineExecutables(Api &api) {
  struct Program {
    Header header;
    Text code;
  };
  api.define(ClientCompile, [](Client *client, Program *program, Text options, Loaded *&loaded) {
    loaded = new Loaded(Executable::ofModule(*client, {program->code.data, program->code.size}));
  });
  api.define(ExecutableDeserializeAndLoad, [](Client *client, Text bytes, Loaded *&loaded) {
    loaded = new Loaded(Executable::deserialize(*client, {bytes.data, bytes.size}));
  });
  api.define(ExecutableSerialize, [](Loaded *loaded, OwnedText &bytes) {
    bytes = OwnedText(loaded->executable->serialize());
  });
  api.define(LoadedExecutableGetExecutable, [](Loaded *loaded, Loaded *&same) {
    ++loaded->handles;
    same = loaded;
  });
  for (Slot slot : {LoadedExecutableDestroy, ExecutableDestroy})
    api.define(slot, [](Loaded *loaded) {
      if (loaded && --loaded->handles == 0)
        delete loaded;
    });
  api.define(LoadedExecutableExecute,
             [](Loaded *loaded, ExecuteOptions *options, Buffer *const *const *arguments,
                size_t numDevices, size_t numArguments, Buffer **const *results, Event **done) {
               if (numDevices != loaded->executable->devices.size())
                 refuse({}, "a program runs on all of its devices at once");
               loaded->executable->execute(arguments, numArguments, results,
                                           options->notDonatable.span());
               // JAX awaits these only for effects, and every callback has returned by now. A
               // wait for the kernels would cost each call the waking of a thread.
               if (done)
                 std::generate_n(done, numDevices, [] { return new Event; });
             });

  api.define(ExecutableName,
             [](Loaded *loaded, Text &name) { name = loaded->executable->description.name; });
  api.define(ExecutableFingerprint, [](Loaded *, Text &none) { none = {}; });
  api.define(ExecutableNumReplicas, [](Loaded *, size_t &count) { count = 1; });
  api.define(ExecutableNumPartitions,
             [](Loaded *loaded, size_t &count) { count = loaded->logicalIds.size(); });
  api.define(LoadedExecutableAddressableDevices,
             [](Loaded *loaded, List<Device *> &all) { all = loaded->executable->devices; });
  api.define(LoadedExecutableAddressableDeviceLogicalIds,
             [](Loaded *loaded, List<std::array<int, 2>> &all) { all = loaded->logicalIds; });
  api.define(LoadedExecutableGetDeviceAssignment, [](Loaded *loaded, OwnedText &proto) {
    proto = OwnedText(assignmentOf(loaded->executable->devices));
  });
  api.define(ExecutableNumOutputs,
             [](Loaded *loaded, size_t &count) { count = loaded->results.types.size(); });
  api.define(ExecutableOutputElementTypes,
             [](Loaded *loaded, List<int> &types) { types = loaded->results.types; });
  api.define(ExecutableOutputDimensions,
             [](Loaded *loaded, size_t &count, int64_t *&extents, size_t *&ranks) {
               count = loaded->results.ranks.size();
               extents = loaded->results.extents.data();
               ranks = loaded->results.ranks.data();
             });
  api.define(ExecutableOutputMemoryKinds,
             [](Loaded *loaded, TextsView &kinds) { kinds = loaded->results.memoryKinds; });
  api.define(ExecutableParameterMemoryKinds,
             [](Loaded *loaded, TextsView &kinds) { kinds = loaded->parameters.memoryKinds; });
  api.define(ExecutableSizeOfGeneratedCodeInBytes,
             [](Loaded *loaded, int64_t &bytes) { bytes = loaded->executable->footprint().code; });
  api.define(ExecutableGetCompiledMemoryStats, [](Loaded *loaded, Executable::Footprint &device,
                                                  Executable::Footprint &host, int64_t &peak) {
    device = loaded->executable->footprint();
    host = {};
    peak = device.arguments + device.results - device.aliased + device.temporaries;
  });
}

/// `PJRT_Shardings_Extension`, and after it `PJRT_Layouts_Extension`.
const void *makeExtensions() {
  using Layouts = Table<ExtensionHeading, 7>;
  auto &layouts = *new Layouts({sizeof(Layouts), ExtensionHeading::Layouts, nullptr});
  enum : uint8_t { Destroy, Serialize, OfClient, OfBuffer, OfTopology, OfResults, OfParameters };
  layouts.define(Destroy, [] {});
  layouts.define(Serialize, [](LayoutHandle layout, OwnedText &text) {
    std::string dims;
    for (size_t dim = layout - 1; dim-- > 0;)
      dims += std::to_string(dim) + (dim ? "," : "");
    text = OwnedText("{" + dims + "}");
  });
  layouts.define(OfClient, [](Client *, int type, List<int64_t> extents, LayoutHandle &layout) {
    layout = extents.size + 1;
  });
  layouts.define(OfBuffer, [](Buffer *buffer, LayoutHandle &layout) {
    layout = buffer->shape->extents.size() + 1;
  });
  layouts.define(OfResults, [](Loaded *loaded, size_t &count, LayoutHandle *&first) {
    count = loaded->results.layouts.size();
    first = loaded->results.layouts.data();
  });
  layouts.define(OfParameters, [](Loaded *loaded, size_t &count, LayoutHandle *&first) {
    count = loaded->parameters.layouts.size();
    first = loaded->parameters.layouts.data();
  });

  using Shardings = Table<ExtensionHeading, 2>;
  auto &shardings = *new Shardings({sizeof(Shardings), ExtensionHeading::Shardings, &layouts});
  shardings.define(0, [](Loaded *loaded, TextsView &all) { all = loaded->parameters.shardings; });
  shardings.define(1, [](Loaded *loaded, TextsView &all) { all = loaded->results.shardings; });
  return &shardings;
}

} // namespace

Error::Error(Code code, std::string message)
    : functions(&errorFunctions), code(code), message(std::move(message)) {
  if (this->message.ends_with('\n'))
    this->message.pop_back();
}

Error *Error::of(const Status &status) {
  if (!status.failed())
    return nullptr;
  bool isRefusal = status.code == Status::Refused || status.code == Status::Usage;
  return new Error(status.message.starts_with(outOfMemory) ? ResourceExhausted
                   : isRefusal                             ? InvalidArgument
                                                           : Internal,
                   status.message);
}

const void *api() {
  static const Api table = [] {
    Api made({{sizeof(Api), makeExtensions()}});
    for (auto define :
         {defineErrorsAndEvents, defineClient, defineDevices, defineBuffers, defineExecutables})
      define(made);
    return made;
  }();
  return &table;
}

} // namespace heddle::host::pjrt
