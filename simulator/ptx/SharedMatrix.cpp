#include "simulator/ptx/SharedMatrix.h"

#include "simulator/Warp.h"

#include <algorithm>

namespace heddle::sim::ptx {

static uint32_t fieldOf(uint64_t descriptor, unsigned shift) {
  return (descriptor >> shift & 0x3fff) << 4;
}

static uint32_t spanOf(uint64_t descriptor) {
  return descriptor >> 62 == 0 ? chunkBytes : 256 >> (descriptor >> 62);
}

SharedMatrix::SharedMatrix(uint64_t descriptor, uint32_t span, uint32_t atom)
    : start(fieldOf(descriptor, 0)), leading(fieldOf(descriptor, 16)),
      stride(fieldOf(descriptor, 32)),
      swizzle{span, atom, static_cast<uint32_t>(descriptor >> 49 & 7)} {}

SharedMatrix SharedMatrix::ofWgmma(uint64_t descriptor) {
  return {descriptor, spanOf(descriptor), chunkBytes};
}

SharedMatrix SharedMatrix::ofTcgen05(const Warp &warp, unsigned lane, Register reg,
                                     const OperandFormat &format) {
  uint64_t descriptor = warp.values<uint64_t>(reg)[lane];
  auto refuse = [&](std::string_view objection) {
    warp.fault(lane, concat("the matrix descriptor ", hex(descriptor), " ", objection));
  };
  if ((descriptor >> 46 & 7) != 1 || (descriptor >> 53 & 0xff) != 0)
    refuse("must have 1 in its bits 46 to 48, and 0 in 53 to 60");
  if ((descriptor >> 52 & 1) != 0)
    refuse("has an absolute leading address, which is not supported");
  uint64_t mode = descriptor >> 61;
  if (mode != 1 && mode % 2 != 0)
    refuse(concat("has the swizzle mode ", mode, ", which does not exist"));
  if ((mode == 1) != (format.transposed && bitsOf(format.element) == 32))
    refuse("must have the swizzle with atoms of 32 bytes if, and only if, it is of a transposed "
           "tf32 operand");
  return mode == 1 ? SharedMatrix(descriptor, 128, 32)
                   : SharedMatrix(descriptor, spanOf(descriptor), chunkBytes);
}

std::vector<uint32_t> SharedMatrix::chunks(unsigned firstRow, unsigned rows,
                                           unsigned rowBytes) const {
  std::vector<uint32_t> addresses;
  addresses.reserve(rows * rowBytes / chunkBytes);
  for (unsigned row = firstRow; row < firstRow + rows; ++row)
    for (unsigned chunk = 0; chunk < rowBytes / chunkBytes; ++chunk)
      addresses.push_back(swizzle.apply(start + row / 8 * stride + row % 8 * swizzle.span +
                                        chunk * (isSwizzled() ? chunkBytes : leading)));
  return addresses;
}

std::vector<uint32_t> SharedMatrix::chunks(unsigned firstRow, unsigned rows,
                                           const OperandFormat &format) const {
  if (!format.transposed)
    return chunks(firstRow, rows, depthBytes);
  unsigned bits = bitsOf(format.element);
  // The matrix is made of tiles, each some values of k by one span along the rows.
  unsigned tileDepth = 8 * chunkBytes / swizzle.atom;
  uint32_t span = swizzle.span;
  uint32_t alongRows = isSwizzled() ? leading : stride;
  uint32_t alongK = isSwizzled() ? stride : leading;
  std::vector<uint32_t> addresses;
  addresses.reserve(rows * depthBytes / chunkBytes);
  for (unsigned k = 0; k < 8 * depthBytes / bits; ++k)
    for (unsigned byte = firstRow * bits / 8; byte < (firstRow + rows) * bits / 8;
         byte += chunkBytes)
      addresses.push_back(swizzle.apply(start + byte / span * alongRows + byte % span +
                                        k / tileDepth * alongK + k % tileDepth * span));
  return addresses;
}

std::vector<const std::byte *> locateChunks(const Warp &warp, unsigned lane, unsigned rank,
                                            std::span<const uint32_t> addresses) {
  auto [lowest, highest] = std::ranges::minmax(addresses);
  Access access{Access::Load, Space::Cluster, chunkBytes};
  const std::byte *first = locateOne(warp, lane, addressInBlock(lowest, rank), access);
  locateOne(warp, lane, addressInBlock(highest, rank), access);
  std::vector<const std::byte *> chunks(addresses.size());
  std::ranges::transform(addresses, chunks.begin(),
                         [=](uint32_t at) { return first + (at - lowest); });
  return chunks;
}

std::vector<Chunk> PendingOperand::read() const {
  std::vector<Chunk> chunks(places.size());
  for (size_t i = 0; i < places.size(); ++i)
    chunks[i] = readAs<Chunk>(places[i]);
  return chunks;
}

std::vector<Chunk> PendingOperand::finish() const {
  std::vector<Chunk> late = read();
  poisonChanges(early, late);
  return late;
}

Chunk spreadElements(const Chunk &padded, unsigned bits) {
  auto rest = readAs<unsigned __int128>(padded.data());
  Chunk spread;
  for (std::byte &element : spread) {
    element = static_cast<std::byte>(rest & ((1U << bits) - 1));
    rest >>= bits;
  }
  return spread;
}

void spreadForMma(std::span<Chunk> chunks, unsigned bits) {
  for (Chunk &chunk : chunks) {
    chunk = spreadElements(chunk, bits);
    for (std::byte &element : chunk)
      element <<= 6 - bits;
  }
}

void PendingOperand::widen(const OperandFormat &format, unsigned rows, bool alongK,
                           float *values) const {
  std::vector<Chunk> chunks = finish();
  if (format.paddedBits != 0)
    spreadForMma(chunks, format.paddedBits);
  size_t depth = 8 * depthBytes / bitsOf(format.element);
  bool turns = format.transposed == alongK;
  std::array<float, size_t{maxColumns} * maxDepth> stored;
  widenElements(format.element, chunks.data(), turns ? stored.data() : values, rows * depth);
  if (turns)
    transpose(stored.data(), alongK ? depth : rows, alongK ? rows : depth, values);
}

} // namespace heddle::sim::ptx
