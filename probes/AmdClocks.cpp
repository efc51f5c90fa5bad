// Turns the marks in LLVM IR into reads of the clock. Each goes straight to the buffer, whose
// bounds drop those for which there is no room.
#include "probes/ProbedLaunch.h"
#include "probes/Recording.h"
#include "simulator/Grid.h"
#include "simulator/amdgpu/Source.h"

#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/InlineAsm.h>
#include <llvm/IR/IntrinsicsAMDGPU.h>

namespace heddle::sim::probes {
namespace {

using namespace llvm::Intrinsic;

constexpr int64_t instructionsPerMark = 4;
constexpr uint32_t warpBytes = Timeline::maxMarksPerWarp * sizeof(Mark);

class Prober {
public:
  Prober(amdgpu::Source &source, const ProbedLaunch &probed, Recording &recording)
      : b(source.module().getContext()), chip(source.chip()), probed(probed), recording(recording) {
  }

  /// The offset of a warp's next slot is passed from block to block.
  void addProbes(llvm::Function &kernel) {
    llvm::DenseMap<llvm::BasicBlock *, llvm::Value *> offsetAfter;
    std::vector<llvm::PHINode *> joins;
    for (llvm::BasicBlock &block : kernel) {
      b.SetInsertPoint(block.begin());
      llvm::Value *offset =
          block.isEntryBlock() ? openBuffer() : joins.emplace_back(b.CreatePHI(b.getInt32Ty(), 2));
      for (llvm::Instruction &instruction : block)
        if (uint32_t tag = tagOf(instruction)) {
          b.SetInsertPoint(&instruction);
          offset = readClock(tag, offset);
        }
      offsetAfter[&block] = offset;
    }
    for (llvm::PHINode *join : joins)
      for (llvm::BasicBlock *from : llvm::predecessors(join->getParent()))
        join->addIncoming(offsetAfter[from], from);
  }

private:
  uint32_t tagOf(const llvm::Instruction &instruction) {
    const auto *call = llvm::dyn_cast<llvm::CallInst>(&instruction);
    if (!call || !call->isInlineAsm())
      return 0;
    std::string_view text = llvm::cast<llvm::InlineAsm>(call->getCalledOperand())->getAsmString();
    std::string_view image = probed.request.image.text;
    size_t at = text.starts_with(beginMark) ? image.find(text) : std::string_view::npos;
    if (at == std::string_view::npos)
      return text == endMark ? endTag : 0;
    recording.labels.push_back(image.substr(at, text.size()).substr(beginMark.size()));
    return firstLabelTag + recording.labels.size() - 1;
  }

  /// The number of a thread in its block, or of a block in the grid.
  llvm::Value *flatten(const std::array<ID, 3> &coordinates, const Extent &extent) {
    llvm::Value *number = b.getInt64(0);
    for (int axis = 2; axis >= 0; --axis)
      number = b.CreateAdd(b.CreateMul(number, b.getInt64(extent[axis])),
                           b.CreateZExt(b.CreateIntrinsic(coordinates[axis], {}), b.getInt64Ty()));
    return number;
  }

  /// Returns the offset of the warp's first slot.
  llvm::Value *openBuffer() {
    const runtime::Launch &launch = probed.request.launch;
    llvm::Value *thread =
        flatten({amdgcn_workitem_id_x, amdgcn_workitem_id_y, amdgcn_workitem_id_z}, launch.block);
    llvm::Value *block =
        flatten({amdgcn_workgroup_id_x, amdgcn_workgroup_id_y, amdgcn_workgroup_id_z}, launch.grid);
    llvm::Value *warp = b.CreateIntrinsic(b.getInt64Ty(), amdgcn_readfirstlane,
                                          b.CreateUDiv(thread, b.getInt64(chip.laneCount)));
    warp = b.CreateAdd(b.CreateMul(block, b.getInt64(recording.warps)), warp);
    llvm::Value *base =
        b.CreateAdd(b.CreateMul(warp, b.getInt64(warpBytes)), b.getInt64(probed.buffer()));
    llvm::Value *size = b.CreateSelect(b.CreateICmpULT(block, b.getInt64(recording.blocks)),
                                       b.getInt64(warpBytes), b.getInt64(0));
    // Raw, with 32-bit elements; and on RDNA, with offsets checked against the size.
    uint32_t flags = chip.isAmong(amdgpu::cdna) ? 0x27000 : 0x31027000;
    slots = b.CreateIntrinsic(
        b.getPtrTy(8), amdgcn_make_buffer_rsrc,
        {b.CreateIntToPtr(base, b.getPtrTy(1)), b.getInt16(0), size, b.getInt32(flags)});
    return b.getInt32(0);
  }

  /// Lanes all write the same, so any may be idle.
  llvm::Value *readClock(uint32_t tag, llvm::Value *offset) {
    llvm::Value *now = b.CreateTrunc(b.CreateIntrinsic(readcyclecounter, {}), b.getInt32Ty());
    llvm::Value *mark =
        b.CreateInsertElement(b.CreateVectorSplat(2, b.getInt32(tag)), now, uint64_t{1});
    b.CreateIntrinsic(b.getVoidTy(), amdgcn_raw_ptr_buffer_store,
                      {mark, slots, offset, b.getInt32(0), b.getInt32(0)});
    return b.CreateBinaryIntrinsic(umin, b.CreateAdd(offset, b.getInt32(sizeof(Mark))),
                                   b.getInt32(warpBytes));
  }

  llvm::IRBuilder<> b;
  const amdgpu::Chip &chip;
  const ProbedLaunch &probed;
  Recording &recording;
  llvm::Value *slots = nullptr;
};

} // namespace

void recordLlvmIr(const Request &request, Recording &recording) {
  amdgpu::Source source(request.image);
  recording.makeRoom(request.launch, source.chip().laneCount);
  recording.instructionsPerMark = instructionsPerMark;
  recording.clockBits = source.chip().isAmong(amdgpu::rdna3) ? 20 : 32;
  ProbedLaunch probed(request, recording.bytes().size());
  llvm::Function &kernel = *source.module().getFunction(request.kernel);
  // These say which of the hardware's inputs the kernel did without.
  for (const char *axis : {"x", "y", "z"})
    for (const char *input : {"amdgpu-no-workitem-id-", "amdgpu-no-workgroup-id-"})
      kernel.removeFnAttr(concat(input, axis));
  kernel.removeFnAttr(llvm::Attribute::Memory);
  Prober(source, probed, recording).addProbes(kernel);
  std::string text;
  llvm::raw_string_ostream(text) << source.module();
  probed.run(text, recording.bytes(), request.launch.dynamicSharedBytes);
}

} // namespace heddle::sim::probes
