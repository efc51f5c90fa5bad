#include "simulator/ptx/MmaDescriptor.h"

namespace heddle::sim::ptx {

static std::optional<MatrixElement> elementOf(MmaKind kind, unsigned code) {
  using enum MatrixElement;
  using Choices = std::array<std::optional<MatrixElement>, 8>;
  switch (kind) {
  case MmaKind::F16:
    return Choices{F16, BF16}[code];
  case MmaKind::Tf32:
    return Choices{std::nullopt, std::nullopt, TF32}[code];
  case MmaKind::I8:
    return Choices{U8, S8}[code];
  case MmaKind::F8F6F4:
  case MmaKind::MxF8F6F4:
    return Choices{E4M3, E5M2, std::nullopt, E2M3, E3M2, E2M1}[code];
  default:
    return Choices{std::nullopt, PackedE2M1}[code];
  }
}

/// The bits that are reserved, or that ask for what the kind cannot do.
static uint32_t forbiddenBits(MmaKind kind) {
  constexpr uint32_t saturate = 1 << 3, negate = 3 << 13, transpose = 3 << 15;
  constexpr uint32_t plain = 1 << 6 | 1 << 23 | 1 << 29;
  constexpr uint32_t scaled = 3 | saturate | 1 << 6 | 7 << 24;
  if (kind < MmaKind::MxF8F6F4)
    return plain | (kind == MmaKind::I8 ? negate : saturate);
  return scaled | (kind == MmaKind::MxF8F6F4 ? 1U << 31 : transpose);
}

static bool allowsAccumulator(MmaKind kind, const MmaDescriptor &mma) {
  if (kind == MmaKind::I8)
    return mma.accumulator == MmaDescriptor::S32;
  if (kind == MmaKind::F16 && mma.a.element != mma.b.element)
    return false;
  return mma.accumulator == MmaDescriptor::F32 ||
         (mma.accumulator == MmaDescriptor::F16 &&
          (kind == MmaKind::F8F6F4 || mma.a.element == MatrixElement::F16));
}

static bool allowsShape(const MmaForm &form, const MmaDescriptor &mma) {
  unsigned blocks = form.pairs ? 2 : 1;
  bool hasRows =
      mma.m == 128 * blocks || (mma.m == 64 * blocks && (form.pairs || form.blocks == 0));
  bool isCoarse = (form.kind == MmaKind::I8 && (form.pairs || mma.n > 32)) ||
                  (mma.b.transposed && bitsOf(mma.b.element) == 8);
  return hasRows && mma.n != 0 && mma.n <= 256 && mma.n % ((isCoarse ? 16 : 8) * blocks) == 0;
}

std::string MmaDescriptor::decode(const MmaForm &form, uint32_t bits) {
  auto field = [=](unsigned shift, unsigned width = 1) {
    return bits >> shift & ((1U << width) - 1);
  };
  if (uint32_t stray = bits & forbiddenBits(form.kind); stray != 0)
    return concat("sets bit ", std::countr_zero(stray), ", which must be 0 for this kind");
  if (field(2) != 0)
    return "is of a sparse MMA, which is not supported";
  if (form.blocks != 0 && field(31) != 0)
    return "asks for a K of 96, which is not supported";
  for (auto [operand, second] : {std::pair(&a, 0U), std::pair(&b, 1U)}) {
    std::optional<MatrixElement> element = elementOf(form.kind, field(7 + 3 * second, 3));
    if (!element)
      return concat("gives ", second ? "B" : "A", " a type that this kind lacks");
    bool hasSixBits = element == MatrixElement::E2M3 || element == MatrixElement::E3M2;
    unsigned paddedBits = hasSixBits ? 6 : element == MatrixElement::E2M1 ? 4 : 0;
    *operand = {{*element, field(15 + second) != 0, paddedBits},
                form.blocks != 0 ? field(second ? 4 : 29, 2) : 0};
  }
  m = rowsOf(bits);
  n = columnsOf(bits);
  k = 8 * depthBytes / bitsOf(a.element);
  negates = field(13) != field(14);
  saturates = field(3) != 0;
  accumulator = form.blocks != 0 ? F32 : static_cast<Accumulator>(field(4, 2));
  if (!allowsAccumulator(form.kind, *this))
    return "has types of A, B and D that do not go together";
  if (!allowsShape(form, *this))
    return concat("has the shape ", m, "x", n, ", which this instruction lacks");
  if (form.blocks == 0)
    return "";
  scale = field(23) != 0 ? MatrixElement::UE8M0 : MatrixElement::UE4M3;
  if (scale == MatrixElement::UE4M3 && form.blocks != 4)
    return "has scales of .ue4m3, which need blocks of 16";
  if (a.scaleByte % form.blocks != 0 || b.scaleByte % form.blocks != 0)
    return concat("has a scale factor ID that is not a multiple of ", form.blocks);
  return "";
}

} // namespace heddle::sim::ptx
