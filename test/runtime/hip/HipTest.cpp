// The HIP device, against the mock runtime.
#include "runtime/Batch.h"
#include "runtime/gpu/Open.h"
#include "runtime/heddle.h"
#include "runtime/hip/Library.h"
#include "test/runtime/hip/MockHip.h"

#include <gmock/gmock.h>
#include <hip/hip_runtime_api.h>

using namespace heddle::runtime;
using mock::hipState;
using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;

namespace {

static_assert(sizeof(hip::Properties) == sizeof(hipDeviceProp_t));
static_assert(sizeof(hip::PoolProperties) == sizeof(hipMemPoolProps));
static_assert(sizeof(hip::KernelNode) == sizeof(hipKernelNodeParams));

constexpr std::string_view codeObject = "\177ELF"
                                        R"(
define amdgpu_kernel void @scale(ptr addrspace(1) %data, float %factor) {
  %t = call i32 @llvm.amdgcn.workitem.id.x()
  %mine = getelementptr float, ptr addrspace(1) %data, i32 %t
  %old = load float, ptr addrspace(1) %mine
  %new = fmul float %old, %factor
  store float %new, ptr addrspace(1) %mine
  ret void
})";

struct HipTest : testing::Test {
  void SetUp() override {
    hipState() = {{"gfx942", "gfx1100"}};
    data.fill(2);
  }
  void TearDown() override {
    device.reset();
    EXPECT_EQ(hipState().numLiveObjects, 0);
    int current = -1;
    EXPECT_EQ(hipGetDevice(&current), hipSuccess);
    EXPECT_EQ(current, 0);
    EXPECT_EQ(hipGetLastError(), hipSuccess);
  }

  Status launch(Module &module, uint64_t address) {
    float factor = 3;
    std::array arguments = {std::span<const std::byte>(std::as_bytes(std::span(&address, 1))),
                            std::span<const std::byte>(std::as_bytes(std::span(&factor, 1)))};
    Region region{address, sizeof data, "argument 0"};
    return module.launch("scale", {grid, {threads, 1, 1}, 0, arguments, {&region, 1}, stream});
  }

  /// Triples `data`.
  Status scale(int ordinal) {
    HEDDLE_PROPAGATE(openHipDevice(ordinal, device));
    std::unique_ptr<Module> module;
    HEDDLE_PROPAGATE(device->load({.name = "scale.ll", .binary = binary}, module));
    uint64_t address = 0;
    HEDDLE_PROPAGATE(device->allocateOn(stream, sizeof data, address));
    Status status = [&] {
      HEDDLE_PROPAGATE(device->copyIn(address, std::as_bytes(std::span(data)), stream));
      HEDDLE_PROPAGATE(launch(*module, address));
      HEDDLE_PROPAGATE(device->copyOut(std::as_writable_bytes(std::span(data)), address, stream));
      return device->synchronize(stream);
    }();
    EXPECT_FALSE(device->releaseOn(stream, address).failed());
    return status;
  }

  std::unique_ptr<Device> device;
  std::string_view binary = codeObject;
  std::array<float, 40> data;
  std::array<uint32_t, 3> grid = {1, 1, 1};
  uint32_t threads = 40;
  void *stream = nullptr;
};

TEST_F(HipTest, RunsOnTheGpuAndStreamThatWereAskedFor) {
  EXPECT_EQ(scale(0).message, "");
  stream = reinterpret_cast<void *>(77);
  EXPECT_EQ(scale(1).message, "");
  EXPECT_THAT(data, Each(18));
  EXPECT_THAT(hipState().events,
              ElementsAre("launch on GPU 0, stream 0", "launch on GPU 1, stream 77"));
}

TEST_F(HipTest, KnowsItsGpu) {
  ASSERT_EQ(openHipDevice(0, device).message, "");
  EXPECT_EQ(device->name(), "Mock gfx942");
  EXPECT_EQ(device->multiprocessors(), 304U);
  EXPECT_TRUE(device->canRun("gfx942"));
  EXPECT_FALSE(device->canRun("gfx90a") || device->canRun("gfx94") || device->canRun("sm_80"));
  EXPECT_EQ(openHipDevice(2, device).code, Status::Refused);

  std::unique_ptr<Module> module;
  ASSERT_EQ(device->load({.binary = binary}, module).message, "");
  KernelUsage usage;
  EXPECT_EQ(module->usage("scale", usage).message, "");
  EXPECT_EQ(std::pair(usage.registers, usage.localBytes), std::pair(40U, 8U));
  EXPECT_THAT(module->usage("other", usage).message, HasSubstr("hipModuleGetFunction failed"));
}

TEST_F(HipTest, RefusesWhatHipCannotRun) {
  grid = {1U << 27, 1, 1};
  EXPECT_THAT(scale(0).message, HasSubstr("fewer than 2^32 threads"));
  binary = {};
  EXPECT_THAT(scale(0).message, HasSubstr("scale.ll:1:1: error: HIP needs a code object"));
  EXPECT_THAT(hipState().events, ElementsAre());
}

TEST_F(HipTest, StopsAHostAddressBeforeTheLaunch) {
  std::unique_ptr<Module> module;
  ASSERT_FALSE(openHipDevice(0, device).failed() ||
               device->load({.binary = binary}, module).failed());
  EXPECT_THAT(launch(*module, reinterpret_cast<uint64_t>(data.data())).message,
              HasSubstr("argument 0 is not in memory that this GPU can reach"));
}

TEST_F(HipTest, ReportsAKernelsFault) {
  threads = 41;
  EXPECT_EQ(scale(0).code, Status::Fault);
}

TEST_F(HipTest, LeaksNothingWhicheverCallFails) {
  ASSERT_EQ(scale(1).message, "");
  for (int call = 1, count = hipState().numCalls; call <= count; ++call) {
    hipState().numCalls = 0;
    hipState().callToFail = call;
    EXPECT_EQ(scale(1).code, Status::Refused) << call;
    EXPECT_EQ(hipState().numLiveObjects, 0) << call;
  }
}

TEST_F(HipTest, ClearsAndCopiesOnTheDevice) {
  ASSERT_EQ(openHipDevice(1, device).message, "");
  uint64_t address = 0;
  ASSERT_EQ(device->allocate(16, address).message, "");
  std::array<float, 4> values = {1, 2, 3, 4};
  EXPECT_FALSE(
      device->copyIn(address, std::as_bytes(std::span(values)), stream).failed() ||
      device->copyWithin(address + 12, address, 4, stream).failed() ||
      device->clear(address, 8, stream).failed() ||
      device->copyOut(std::as_writable_bytes(std::span(values)), address, stream).failed() ||
      device->synchronize(stream).failed() || device->release(address).failed());
  EXPECT_THAT(values, ElementsAre(0, 0, 3, 1));
}

TEST_F(HipTest, OpensFromC) {
  HeddleContext context = HEDDLE_CONTEXT_INIT;
  HeddleDevice *opened = nullptr;
  EXPECT_EQ(heddleOpenHipDevice(&context, 1, &opened), 0);
  EXPECT_NE(opened, nullptr);
  heddleCloseDevice(opened);
}

TEST_F(HipTest, ReplaysLaunchesAsAGraphWithNewArguments) {
  ASSERT_FALSE(openHipDevice(0, device).failed());
  std::unique_ptr<Module> module;
  ASSERT_FALSE(device->load({.name = "scale.ll", .binary = binary}, module).failed());
  GraphCache graphs;
  auto scaleThrice = [&](float factor) {
    DeviceAllocator allocator(*device, stream);
    EXPECT_TRUE(Batch::suits(*device, stream));
    Batch batch(graphs, *device, allocator, stream);
    uint64_t address = 0;
    HEDDLE_PROPAGATE(batch.allocate(sizeof data, address));
    HEDDLE_PROPAGATE(device->copyIn(address, std::as_bytes(std::span(data)), stream));
    std::array arguments = {std::span<const std::byte>(std::as_bytes(std::span(&address, 1))),
                            std::span<const std::byte>(std::as_bytes(std::span(&factor, 1)))};
    for (int i = 0; i < 3; ++i)
      HEDDLE_PROPAGATE(batch.add(*module, "scale", {grid, {threads, 1, 1}, 0, arguments}));
    HEDDLE_PROPAGATE(batch.flush());
    HEDDLE_PROPAGATE(device->copyOut(std::as_writable_bytes(std::span(data)), address, stream));
    HEDDLE_PROPAGATE(batch.release(address));
    return device->synchronize(stream);
  };
  for (float factor : {2.0F, 3.0F, -1.0F})
    EXPECT_EQ(scaleThrice(factor).message, "");
  EXPECT_THAT(data, Each(-2 * 8 * 27));
  EXPECT_EQ(std::ranges::count(hipState().events, "launch a graph of 3"), 2);
  EXPECT_EQ(hipState().events.size(), 5U);
}

} // namespace
