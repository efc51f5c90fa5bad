// The format has no specification. These are the fields that CUDA 13's `fatbinary` fills in.
#include "host/targets/nvidia/Fatbin.h"

#include "host/Failure.h"

#include <cstdio>

namespace heddle::host {
namespace {

struct FileHeader {
  uint32_t magic = 0xba55ed50;
  uint16_t version = 1;
  uint16_t headerBytes = sizeof(FileHeader);
  uint64_t bytes = 0;
};

struct EntryHeader {
  enum Kind : uint16_t { Ptx = 1, Cubin = 2 };
  enum Flag : uint64_t { Has64Bits = 1, ForLinux = 0x10, OneChipOnly = 0x100000 };
  Kind kind;
  uint16_t version = 0x101;
  uint32_t headerBytes = sizeof(EntryHeader);
  uint64_t bytes = 0;
  uint32_t compressedBytes = 0;
  /// From the header's start to a `PtxOptions`.
  uint32_t optionsOffset = 0;
  uint16_t minor = 0, major = 0;
  uint32_t capability = 0;
  uint64_t name = 0;
  uint64_t flags = Has64Bits | ForLinux;
  std::array<uint64_t, 2> unused = {};
};

/// An empty text, for ptxas.
struct PtxOptions {
  uint32_t offset = sizeof(EntryHeader) + 8;
  uint32_t bytes = 0;
  uint64_t text = 0;
};

template <typename Header>
std::string bytesOf(const Header &header) {
  static_assert(std::has_unique_object_representations_v<Header>);
  return {reinterpret_cast<const char *>(&header), sizeof header};
}

std::string writeEntry(EntryHeader::Kind kind, const std::string &target, std::string code) {
  EntryHeader header{.kind = kind,
                     .capability = static_cast<uint32_t>(std::stoi(target.substr(3)))};
  if (target.ends_with('a'))
    header.flags |= EntryHeader::OneChipOnly;
  std::string options;
  if (kind == EntryHeader::Ptx) {
    std::sscanf(code.c_str() + code.find("\n.version"), " .version %hu.%hu", &header.major,
                &header.minor);
    header.optionsOffset = header.headerBytes;
    options = bytesOf(PtxOptions());
    header.headerBytes += options.size();
    code += '\0';
  } else {
    // The version of ELF's ABI.
    header.major = 1;
    header.minor = static_cast<uint8_t>(code.at(8));
  }
  code.resize((code.size() + 7) / 8 * 8);
  header.bytes = code.size();
  return bytesOf(header) + options + code;
}

} // namespace

std::string writeFatbin(const runtime::Bundle &bundle) {
  std::string entries;
  for (const runtime::TargetCode &code : bundle.targets) {
    if (!code.target.starts_with("sm_"))
      refuse({}, "a fat binary holds only code for NVIDIA, not " + code.target);
    for (const runtime::Image &image : code.images) {
      if (!image.binary.empty())
        entries += writeEntry(EntryHeader::Cubin, code.target, image.binary);
      entries += writeEntry(EntryHeader::Ptx, code.target, image.text);
    }
  }
  if (entries.empty())
    refuse({}, "the program has no kernel to put in a fat binary");
  return bytesOf(FileHeader{.bytes = entries.size()}) + entries;
}

} // namespace heddle::host
