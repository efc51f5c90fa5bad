#include "compiler/instrument/Passes.h"
#include "compiler/tile/ir/TensorMemory.h"

namespace heddle::instrument {
#define GEN_PASS_DEF_PLACEMARKS
#include "compiler/instrument/Passes.h.inc"

namespace {

using Path = SmallVector<std::string, 4>;

std::optional<Path> scopesOf(Operation *op) {
  std::optional<Path> path;
  op->getLoc()->walk([&](Location part) {
    auto fused = dyn_cast<FusedLocWith<DictionaryAttr>>(part);
    auto names = fused ? fused.getMetadata().getAs<ArrayAttr>(scopesKey) : ArrayAttr();
    if (!names)
      return WalkResult::advance();
    path.emplace();
    for (Attribute name : names)
      if (auto text = dyn_cast<StringAttr>(name))
        path->push_back(text.str());
    return WalkResult::interrupt();
  });
  return path;
}

/// Empty for an op that is no step of a loop's schedule.
std::string stepOf(Operation *op) {
  if (isa<scf::ForOp, scf::WhileOp>(op)) {
    FileLineColLoc line = tile::sourceLine(op->getLoc());
    return line ? "loop at line " + std::to_string(line.getLine()) : "loop";
  }
  return TypeSwitch<Operation *, const char *>(op)
      .Case<tile::AsyncCopyOp, tile::TmaLoadOp>([](auto) { return "fill a stage"; })
      .Case<tile::AsyncWaitOp, tile::ReceiveOp>([](auto) { return "wait for a full stage"; })
      .Case<tile::ReserveOp, tile::DrainOp>([](auto) { return "wait for a free stage"; })
      .Case<tile::DotOp, tile::TensorDotOp>([](auto) { return "dot"; })
      .Case([](tile::DotWaitOp) { return "wait for a dot"; })
      .Case<tile::BarrierOp, tile::ClusterBarrierOp, tile::TakeTurnOp>(
          [](auto) { return "barrier"; })
      .Default("");
}

/// Passes move these freely, and to follow them would shatter a scope.
bool isTrivial(Operation *op) {
  return isa<tile::AllocOp, tile::SplatOp, arith::ConstantOp>(op) ||
         (isPure(op) && !op->getNumRegions() &&
          llvm::none_of(op->getResultTypes(), llvm::IsaPred<RankedTensorType>));
}

struct PlaceMarks : impl::PlaceMarksBase<PlaceMarks> {
  using Base::Base;

  void runOnOperation() override {
    for (Block &block : getOperation())
      markBlock(block, {});
  }

  static void mark(OpBuilder &b, Location location, const std::string &text) {
    LLVM::InlineAsmOp::create(b, location, Type(), ValueRange(), "// heddle." + text, "~{memory}",
                              /*has_side_effects=*/true, /*is_align_stack=*/false,
                              LLVM::TailCallKind::None, LLVM::AsmDialectAttr(), ArrayAttr());
  }

  /// The scopes in `outer` are open throughout.
  void markBlock(Block &block, const Path &outer) {
    OpBuilder b(&getContext());
    Path open, scopes;
    Operation *last = nullptr;
    auto closeDownTo = [&](size_t depth) {
      for (; open.size() > depth; open.pop_back()) {
        b.setInsertionPointAfter(last);
        mark(b, last->getLoc(), "end");
      }
    };
    for (Operation &op : llvm::make_early_inc_range(block.without_terminator())) {
      if (isTrivial(&op))
        continue;
      if (std::optional<Path> own = scopesOf(&op)) {
        scopes = std::move(*own);
        llvm::erase_if(scopes, [&](StringRef name) { return llvm::is_contained(outer, name); });
      }
      // The producer's warps never come back to close a scope.
      Path wanted = isa<tile::ProducerOp>(op) ? Path() : scopes;
      if (std::string step = stepOf(&op); loops && !step.empty())
        wanted.push_back(step);
      closeDownTo(llvm::mismatch(open, wanted).first - open.begin());
      b.setInsertionPoint(&op);
      // In hexadecimal, since a name is the user's text.
      for (const std::string &name : ArrayRef(wanted).drop_front(open.size()))
        mark(b, op.getLoc(), "begin " + llvm::toHex(name));
      open = wanted;
      last = &op;
      if (!isa<tile::ReduceOp, tile::ScanOp>(op))
        markRegions(&op, llvm::to_vector<4>(llvm::concat<const std::string>(outer, open)));
    }
    closeDownTo(0);
  }

  void markRegions(Operation *op, const Path &outer) {
    for (Region &region : op->getRegions())
      for (Block &block : region)
        markBlock(block, outer);
    if (!loops || !isa<scf::ForOp, scf::WhileOp>(op))
      return;
    Block &body = op->getRegions().back().front();
    OpBuilder b = OpBuilder::atBlockBegin(&body);
    mark(b, op->getLoc(), "begin " + llvm::toHex("iteration"));
    b.setInsertionPoint(body.getTerminator());
    mark(b, op->getLoc(), "end");
  }
};

} // namespace
} // namespace heddle::instrument
