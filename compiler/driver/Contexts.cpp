#include "compiler/driver/Contexts.h"

#include "compiler/driver/Pipelines.h"
#include "compiler/plan/ir/Plan.h"
#include "compiler/tile/ir/Tile.h"

#include <mutex>

namespace heddle {

static constexpr size_t mostSourceBytes = 32 << 10;
static constexpr int mostUses = 100;

static std::mutex mutex;
/// Never destroyed, since MLIR's own static objects may go first.
static auto &spare = *new std::optional<BorrowedContext>;

BorrowedContext::BorrowedContext(StringRef source, StringRef target) : target(target) {
  if (source.size() <= mostSourceBytes && source.contains("stablehlo.")) {
    std::scoped_lock lock(mutex);
    usesLeft = mostUses;
    if (spare && spare->target == target) {
      *this = *std::exchange(spare, std::nullopt);
      return;
    }
  }
  context = std::make_unique<MLIRContext>(MLIRContext::Threading::DISABLED);
  DialectRegistry registry;
  registerDialects(registry);
  context->appendDialectRegistry(registry);
  context->loadDialect<tile::TileDialect, plan::PlanDialect>();
}

void BorrowedContext::giveBack() {
  std::scoped_lock lock(mutex);
  if (--usesLeft > 0)
    spare = std::move(*this);
}

} // namespace heddle
