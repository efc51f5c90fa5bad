// Kernels name their math by libdevice's symbols on every chip.
#include "compiler/backend/amd/Libraries.h"

#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/IntrinsicsAMDGPU.h"
#include "llvm/Support/Regex.h"

namespace heddle::amd {

namespace {

using llvm::Intrinsic::ID;
namespace Intrinsic = llvm::Intrinsic;

/// Builds one function's result. Each family yields null for a name that is not its own.
class Definer {
public:
  Definer(llvm::Function &function, llvm::BasicBlock *block)
      : b(block), module(*function.getParent()),
        name(function.getName().drop_front(strlen("__nv_"))), result(function.getReturnType()) {
    for (llvm::Argument &argument : function.args())
      in.push_back(&argument);
  }

  llvm::Value *define() {
    if (in.empty() || result->isVoidTy())
      return nullptr;
    for (auto family :
         {&Definer::conversion, &Definer::integers, &Definer::rounded, &Definer::real})
      if (llvm::Value *value = (this->*family)())
        return value;
    return nullptr;
  }

private:
  bool matches(StringRef pattern) {
    return llvm::Regex(("^" + pattern + "$").str()).match(name, &parts);
  }
  llvm::Type *type() const { return in[0]->getType(); }
  /// Whether it takes so many values of one type. A user may have declared anything.
  bool takes(size_t count) const {
    return in.size() == count &&
           llvm::all_of(in, [&](llvm::Value *x) { return x->getType() == type(); });
  }

  llvm::Value *ocml(const Twine &stem, llvm::Type *yields) {
    auto types = llvm::map_to_vector(in, [](llvm::Value *x) { return x->getType(); });
    std::string symbol = ("__ocml_" + stem + (type()->isFloatTy() ? "_f32" : "_f64")).str();
    return b.CreateCall(
        module.getOrInsertFunction(symbol, llvm::FunctionType::get(yields, types, false)), in);
  }

  llvm::Value *conversion() {
    if (in.size() == 2 && name == "hiloint2double" && takes(2) && type()->isIntegerTy(32))
      return b.CreateBitCast(b.CreateOr(b.CreateShl(b.CreateZExt(in[0], b.getInt64Ty()), 32),
                                        b.CreateZExt(in[1], b.getInt64Ty())),
                             b.getDoubleTy());
    if (!takes(1))
      return nullptr;
    if (name.contains("_as_") &&
        type()->getPrimitiveSizeInBits() == result->getPrimitiveSizeInBits())
      return b.CreateBitCast(in[0], result);
    if (matches("double2(hi|lo)int") && type()->isDoubleTy())
      return b.CreateTrunc(
          b.CreateLShr(b.CreateBitCast(in[0], b.getInt64Ty()), parts[1] == "hi" ? 32 : 0),
          b.getInt32Ty());
    if (type()->isIntegerTy())
      return result->isFloatingPointTy() && matches("(u?)(int|ll)2(float|double)_rn")
                 ? (parts[1].empty() ? b.CreateSIToFP(in[0], result)
                                     : b.CreateUIToFP(in[0], result))
                 : nullptr;
    if (name == "double2float_rn" && type()->isDoubleTy())
      return b.CreateFPTrunc(in[0], b.getFloatTy());
    if (!type()->isFloatingPointTy() || !result->isIntegerTy() ||
        !matches("((float|double)2(u?)(int|ll)_(r.)|ll(rint|round)f?)"))
      return nullptr;
    ID rounding = llvm::StringSwitch<ID>(parts[5].empty() ? parts[6] : parts[5])
                      .Case("rz", Intrinsic::trunc)
                      .Case("rd", Intrinsic::floor)
                      .Case("ru", Intrinsic::ceil)
                      .Case("round", Intrinsic::round)
                      .Default(Intrinsic::roundeven);
    return b.CreateIntrinsic(result,
                             parts[3].empty() ? Intrinsic::fptosi_sat : Intrinsic::fptoui_sat,
                             b.CreateUnaryIntrinsic(rounding, in[0]));
  }

  llvm::Value *integers() {
    if (!type()->isIntegerTy() || !result->isIntegerTy())
      return nullptr;
    auto count = [&](ID id) { return b.CreateBinaryIntrinsic(id, in[0], b.getFalse()); };
    auto sized = [&](llvm::Value *x) { return b.CreateZExtOrTrunc(x, result); };
    if (takes(1) && matches("(ll)?(abs|brev|clz|popc|ffs)(ll)?")) {
      if (parts[2] == "ffs")
        return sized(
            b.CreateSelect(b.CreateIsNull(in[0]), in[0],
                           b.CreateAdd(count(Intrinsic::cttz), llvm::ConstantInt::get(type(), 1))));
      if (parts[2] == "abs" || parts[2] == "clz")
        return sized(count(parts[2] == "abs" ? Intrinsic::abs : Intrinsic::ctlz));
      return sized(b.CreateUnaryIntrinsic(
          parts[2] == "brev" ? Intrinsic::bitreverse : Intrinsic::ctpop, in[0]));
    }
    if (name == "byte_perm" && takes(3) && type()->isIntegerTy(32)) {
      llvm::Value *selectors = b.getInt32(0);
      for (uint64_t byte = 0; byte < 4; ++byte)
        selectors = b.CreateOr(
            selectors, b.CreateShl(b.CreateAnd(b.CreateLShr(in[2], 4 * byte), 7), 8 * byte));
      return b.CreateIntrinsic(Intrinsic::amdgcn_perm, {in[1], in[0], selectors});
    }
    if (!matches("(u?)(mulhi|mul64hi|mul24|hadd|rhadd|sad)") || !takes(parts[2] == "sad" ? 3 : 2))
      return nullptr;
    unsigned bits = type()->getIntegerBitWidth();
    auto widen = [&](llvm::Value *x) {
      return b.CreateIntCast(parts[2] == "mul24" ? b.CreateZExtOrTrunc(x, b.getIntNTy(24)) : x,
                             b.getIntNTy(2 * bits), /*isSigned=*/parts[1].empty());
    };
    llvm::Value *x = widen(in[0]), *y = widen(in[1]);
    if (parts[2].starts_with("mul"))
      return sized(b.CreateLShr(b.CreateMul(x, y), parts[2] == "mul24" ? 0 : bits));
    if (parts[2] == "sad")
      return sized(b.CreateAdd(
          b.CreateBinaryIntrinsic(Intrinsic::abs, b.CreateSub(x, y), b.getFalse()), widen(in[2])));
    return sized(b.CreateAShr(
        b.CreateAdd(b.CreateAdd(x, y), llvm::ConstantInt::get(x->getType(), parts[2] == "rhadd")),
        1));
  }

  /// Arithmetic that names its rounding.
  llvm::Value *rounded() {
    if (!type()->isFloatingPointTy() || !matches("([fd](add|sub|mul|div|rcp|sqrt)|(fma)f?)_rn"))
      return nullptr;
    StringRef op = parts[2].empty() ? parts[3] : parts[2];
    if (!takes(op == "fma" ? 3 : (op == "rcp" || op == "sqrt" ? 1 : 2)))
      return nullptr;
    if (op == "fma" || op == "sqrt")
      return b.CreateIntrinsic(type(), op == "fma" ? Intrinsic::fma : Intrinsic::sqrt, in);
    if (op == "rcp")
      return b.CreateFDiv(llvm::ConstantFP::get(type(), 1), in[0]);
    using llvm::Instruction;
    return b.CreateBinOp(llvm::StringSwitch<Instruction::BinaryOps>(op)
                             .Case("add", Instruction::FAdd)
                             .Case("sub", Instruction::FSub)
                             .Case("mul", Instruction::FMul)
                             .Default(Instruction::FDiv),
                         in[0], in[1]);
  }

  /// `sinf` and `sin` are `sin`, of either width.
  llvm::Value *real() {
    if (!type()->isFloatTy() && !type()->isDoubleTy())
      return nullptr;
    if (name == "fast_fdividef" && takes(2))
      return b.CreateFDiv(in[0], in[1]);
    if (name == "saturatef")
      return b.CreateMinNum(b.CreateMaxNum(in[0], llvm::ConstantFP::get(type(), 0)),
                            llvm::ConstantFP::get(type(), 1));
    if (matches("(isnan|isinf|signbit|isfinite|finite)[fd]") && result->isIntegerTy(32))
      return ocml(parts[1] == "finite" ? "isfinite" : parts[1], result);
    if (name == "frsqrt_rn")
      return ocml("rsqrt", result);
    if (matches(".*_r[nzud]"))
      return nullptr;
    StringRef stem = name;
    if (type()->isFloatTy())
      stem.consume_back("f");
    if (stem.consume_front("fast_") && stem != "pow" && stem != "tan" && stem != "tanh")
      return ocml("native_" + stem, result);
    static const llvm::StringMap<StringRef> others = {
        {"powi", "pown"},        {"normcdf", "ncdf"},     {"normcdfinv", "ncdfinv"},
        {"cyl_bessel_i0", "i0"}, {"cyl_bessel_i1", "i1"}, {"norm3d", "len3"},
        {"norm4d", "len4"},      {"rnorm3d", "rlen3"},    {"rnorm4d", "rlen4"}};
    return ocml(others.contains(stem) ? others.at(stem) : stem, result);
  }

  llvm::IRBuilder<> b;
  llvm::Module &module;
  StringRef name;
  llvm::Type *result;
  SmallVector<llvm::Value *> in;
  SmallVector<StringRef> parts;
};

} // namespace

void defineLibdevice(llvm::Module &module) {
  for (llvm::Function &function : module) {
    if (!backend::isUndefined(function) || !function.getName().starts_with("__nv_"))
      continue;
    llvm::BasicBlock *block = startBody(function);
    llvm::Value *value = Definer(function, block).define();
    if (value && value->getType() == function.getReturnType())
      llvm::ReturnInst::Create(module.getContext(), value, block);
    else
      function.deleteBody();
  }
}

} // namespace heddle::amd
