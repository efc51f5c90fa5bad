// The part of PJRT's C ABI that Heddle serves. It is declared here, so that a build needs nothing
// of XLA.
//
// A plug-in is a table of functions. Each takes one structure: its size, a list of extensions, and
// then its own fields. Here the parameters of a lambda stand for the first of those fields, in
// order, and a reference is an output:
//
//   table.define(ClientLookupDevice, [](Client *client, int id, Device *&found) { ... });
#pragma once

#include "host/Failure.h"

#include <tuple>

namespace heddle::host::pjrt {

constexpr int majorVersion = 0, minorVersion = 115;

/// Places in `PJRT_Api`, named as there but for the underscores.
enum Slot : uint8_t {
  ErrorDestroy = 0,
  ErrorMessage,
  ErrorGetCode,
  PluginInitialize,
  PluginAttributes,
  EventDestroy,
  EventIsReady,
  EventError,
  EventAwait,
  EventOnReady,
  ClientCreate,
  ClientDestroy,
  ClientPlatformName,
  ClientProcessIndex,
  ClientPlatformVersion,
  ClientDevices,
  ClientAddressableDevices,
  ClientLookupDevice,
  ClientLookupAddressableDevice,
  ClientAddressableMemories,
  ClientCompile,
  ClientBufferFromHostBuffer = 22,
  DeviceDescriptionId,
  DeviceDescriptionProcessIndex,
  DeviceDescriptionAttributes,
  DeviceDescriptionKind,
  DeviceDescriptionDebugString,
  DeviceDescriptionToString,
  DeviceGetDescription,
  DeviceIsAddressable,
  DeviceLocalHardwareId,
  DeviceAddressableMemories,
  DeviceDefaultMemory,
  DeviceMemoryStats,
  MemoryId,
  MemoryKind,
  MemoryDebugString,
  MemoryToString,
  MemoryAddressableByDevices,
  ExecutableDestroy,
  ExecutableName,
  ExecutableNumReplicas,
  ExecutableNumPartitions,
  ExecutableNumOutputs,
  ExecutableSizeOfGeneratedCodeInBytes,
  ExecutableOutputMemoryKinds = 47,
  ExecutableSerialize = 49,
  LoadedExecutableDestroy,
  LoadedExecutableGetExecutable,
  LoadedExecutableAddressableDevices,
  LoadedExecutableExecute = 55,
  ExecutableDeserializeAndLoad,
  BufferDestroy = 58,
  BufferElementType,
  BufferDimensions,
  BufferUnpaddedDimensions,
  BufferDynamicDimensionIndices,
  BufferOnDeviceSizeInBytes = 64,
  BufferDevice,
  BufferMemory,
  BufferDelete,
  BufferIsDeleted,
  BufferCopyToDevice,
  BufferToHostBuffer,
  BufferIsOnCpu,
  BufferReadyEvent,
  BufferUnsafePointer,
  ExecutableOutputElementTypes = 90,
  ExecutableOutputDimensions,
  BufferCopyToMemory,
  ClientCreateViewOfDeviceBuffer,
  ExecutableFingerprint,
  ExecutableGetCompiledMemoryStats = 96,
  MemoryKindId,
  LoadedExecutableGetDeviceAssignment = 117,
  DeviceGetAttributes = 128,
  LoadedExecutableAddressableDeviceLogicalIds = 130,
  ErrorForEachPayload = 132,
  ExecutableParameterMemoryKinds = 134,
  NumSlots = 138,
};

/// An address and a count.
template <typename Element>
struct List {
  const Element *data = nullptr;
  size_t size = 0;

  List() = default;
  List(const Element *data, size_t size) : data(data), size(size) {}
  template <std::ranges::contiguous_range Range>
  List(const Range &range) : data(std::data(range)), size(std::size(range)) {}
  std::span<const Element> span() const { return {data, size}; }
};
using Text = List<char>;

/// What each structure of arguments starts with.
struct Header {
  size_t size = 0;
  const void *extensions = nullptr;
};

/// A `PJRT_NamedValue` that holds a string.
struct Attribute {
  Header header{sizeof(Attribute)};
  Text name;
  int type = 0;
  Text value;
};

/// A `PJRT_Buffer_MemoryLayout` in its tiled form.
struct Layout {
  Header header, tiledHeader;
  List<int64_t> minorToMajor;
};

struct ExecuteOptions {
  Header header;
  void *sendCallbacks, *receiveCallbacks;
  size_t numSends, numReceives;
  int launchId;
  List<int64_t> notDonatable;
};

/// Bytes that the caller gives back to `release`.
struct OwnedText {
  Text text;
  std::string *owner;
  void (*release)(std::string *);

  explicit OwnedText(std::string bytes)
      : owner(new std::string(std::move(bytes))), release([](std::string *own) { delete own; }) {
    text = *owner;
  }
};

struct Error {
  enum Code : int {
    InvalidArgument = 3,
    ResourceExhausted = 8,
    Unimplemented = 12,
    Internal = 13,
  };
  /// Null for a success.
  static Error *of(const Status &status);
  Error(Code code, std::string message);

  const void *functions;
  Code code;
  std::string message;
};

/// A list of functions after a heading, as the plug-in itself and each extension are.
template <typename Heading, size_t count>
struct Table {
  using Function = Error *(Header *);

  explicit Table(Heading heading) : heading(heading) {
    functions.fill([](Header *) {
      return new Error(Error::Unimplemented, "Heddle's plug-in does not have this part of PJRT");
    });
  }

  template <typename Lambda>
  void define(size_t slot, Lambda) {
    functions[slot] = [](Header *arguments) -> Error * {
      try {
        invoke(&Lambda::operator(), arguments);
        return nullptr;
      } catch (const Failure &failure) {
        return Error::of({failure.code, failure.what()});
      } catch (const std::exception &error) {
        return new Error(Error::Internal, error.what());
      }
    };
  }

  Heading heading;
  std::array<Function *, count> functions;

private:
  template <typename Lambda, typename... Fields>
  static void invoke(void (Lambda::*)(Fields...) const, Header *arguments) {
    size_t offset = sizeof(Header);
    [[maybe_unused]] auto next = [&]<typename Field>() -> Field & {
      offset = (offset + alignof(Field) - 1) / alignof(Field) * alignof(Field) + sizeof(Field);
      if (offset > arguments->size)
        refuse({}, "this jaxlib is too old for Heddle's plug-in; upgrade JAX");
      return *reinterpret_cast<Field *>(reinterpret_cast<char *>(arguments) + offset -
                                        sizeof(Field));
    };
    // Braces evaluate from left to right.
    std::apply(Lambda(), std::tuple<Fields &...>{
                             next.template operator()<std::remove_reference_t<Fields>>()...});
  }
};

} // namespace heddle::host::pjrt
