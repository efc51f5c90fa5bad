// The CUDA device and the C API, against the mock driver.
#include "runtime/Program.h"
#include "runtime/gpu/Open.h"
#include "runtime/heddle.h"
#include "test/runtime/Fixtures.h"
#include "test/runtime/MockCuda.h"

#include <bit>
#include <cuda.h>
#include <gmock/gmock.h>

using namespace heddle;
using namespace heddle::runtime;
using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;

extern "C" HeddleStatus scaleThroughC(const HeddleContext *context, const void *bundle,
                                      size_t bundleBytes, float *data, uint32_t count,
                                      float factor);

namespace {

struct CudaTest : testing::Test {
  void SetUp() override { mock::state() = {}; }
  void TearDown() override { EXPECT_EQ(mock::state().numLiveObjects, 0); }

  /// Triples the first `count` elements of `data`, `numCalls` times.
  Status scale(int ordinal, const Bundle &bundle, uint32_t count = 40, int numCalls = 1) {
    std::unique_ptr<Device> device;
    HEDDLE_PROPAGATE(openCudaDevice(ordinal, device));
    std::unique_ptr<Program> program;
    HEDDLE_PROPAGATE(Program::load(*device, bundle, program));
    auto address = reinterpret_cast<uint64_t>(data.data());
    std::vector<Argument> arguments = {
        {address, {}, address, sizeof data, copiesData}, {count}, {std::bit_cast<uint32_t>(3.0F)}};
    for (int i = 0; i < numCalls; ++i)
      HEDDLE_PROPAGATE(program->callWithCopies(
          program->functions()[0],
          {.arguments = arguments, .grid = {blocks, 1, 1}, .stream = stream}));
    return {};
  }

  CudaTest() { data.fill(2); }

  std::array<float, 40> data;
  uint32_t blocks = 2;
  bool copiesData = true;
  void *stream = nullptr;
};

TEST_F(CudaTest, RunsOnTheCallersStream) {
  stream = reinterpret_cast<void *>(77);
  EXPECT_EQ(scale(0, test::scaleBundle()).message, "");
  EXPECT_THAT(data, Each(6));
  EXPECT_THAT(mock::state().events, ElementsAre("load ptx", "launch on stream 77"));
}

TEST_F(CudaTest, TakesACubinOnlyWithinItsMajorVersion) {
  Bundle bundle = test::scaleBundle();
  Image &image = bundle.targets[0].images[0];
  image.binary = "\177ELF" + image.text;
  EXPECT_EQ(scale(1, bundle).message, "");
  EXPECT_EQ(scale(0, bundle).message, "");
  EXPECT_THAT(mock::state().events,
              ElementsAre("load cubin", "launch on stream 0", "load ptx", "launch on stream 0"));
}

TEST_F(CudaTest, KnowsWhichTargetsAGpuRuns) {
  std::unique_ptr<Device> hopper, ampere;
  ASSERT_FALSE(openCudaDevice(0, hopper).failed() || openCudaDevice(1, ampere).failed());
  EXPECT_TRUE(hopper->canRun("sm_90a") && hopper->canRun("sm_80") && ampere->canRun("sm_86"));
  EXPECT_FALSE(hopper->canRun("sm_100") || hopper->canRun("gfx942") || ampere->canRun("sm_89"));
  EXPECT_EQ(scale(2, test::scaleBundle()).message,
            "error: Mock GPU 75 cannot run code for sm_80\n");
  EXPECT_THAT(scale(3, test::scaleBundle()).message, HasSubstr("cuDeviceGet failed"));
}

TEST_F(CudaTest, OptsIntoLargeSharedMemoryOnce) {
  plan::KernelInfo signature = test::scaleKernel();
  signature.dynamicSharedBytes = 120000;
  EXPECT_EQ(scale(0, test::scaleBundle(signature), 40, 2).message, "");
  EXPECT_THAT(mock::state().events, ElementsAre("load ptx", "allow 120000 shared bytes",
                                                "launch on stream 0", "launch on stream 0"));
}

TEST_F(CudaTest, OptsIntoLargeClustersOnce) {
  Bundle bundle = test::scaleBundle();
  std::string &text = bundle.targets[0].images[0].text;
  text.insert(text.find('{'), ".reqnctapercluster 16\n");
  text.replace(text.find("sm_80"), 5, "sm_90");
  blocks = 16;
  EXPECT_EQ(scale(0, bundle, 40, 2).message, "");
  EXPECT_THAT(mock::state().events, ElementsAre("load ptx", "allow large clusters",
                                                "launch on stream 0", "launch on stream 0"));
}

TEST_F(CudaTest, TakesTheLastCodeThatFitsOrRefusesAtLoad) {
  plan::KernelInfo signature = test::scaleKernel();
  signature.dynamicSharedBytes = 120000;
  Bundle bundle = test::scaleBundle(signature);
  EXPECT_THAT(scale(1, bundle).message, HasSubstr("needs 120000 bytes of shared memory"));
  EXPECT_THAT(mock::state().events, ElementsAre());

  bundle.targets.insert(bundle.targets.begin(), test::scaleBundle().targets[0]);
  bundle.targets.push_back(bundle.targets[0]);
  bundle.targets.back().images[0].text = "what the driver cannot compile";
  EXPECT_EQ(scale(1, bundle).message, "");
  EXPECT_THAT(data, Each(6));
  EXPECT_THAT(mock::state().events, ElementsAre("load ptx", "launch on stream 0"));
}

TEST_F(CudaTest, UsesTheCurrentContextAndLeavesItCurrent) {
  CUcontext own = nullptr, current = nullptr;
  ASSERT_EQ(cuInit(0), CUDA_SUCCESS);
  ASSERT_EQ(cuDevicePrimaryCtxRetain(&own, 1), CUDA_SUCCESS);
  ASSERT_EQ(cuCtxPushCurrent(own), CUDA_SUCCESS);
  {
    std::unique_ptr<Device> device;
    ASSERT_FALSE(openCudaDevice(1, device).failed());
    EXPECT_EQ(mock::state().numLiveObjects, 1) << "it retained a context of its own";
  }
  for (int ordinal : {0, 1})
    EXPECT_EQ(scale(ordinal, test::scaleBundle()).message, "");
  EXPECT_EQ(cuCtxPopCurrent(&current), CUDA_SUCCESS);
  EXPECT_EQ(current, own);
  EXPECT_EQ(cuCtxPopCurrent(&current), CUDA_ERROR_INVALID_CONTEXT) << "it left a context behind";
  EXPECT_EQ(cuDevicePrimaryCtxRelease(1), CUDA_SUCCESS);
}

TEST_F(CudaTest, AFaultLeavesTheHostsDataAlone) {
  Status status = scale(0, test::scaleBundle(), 64);
  EXPECT_EQ(status.code, Status::Fault);
  EXPECT_THAT(status.message, HasSubstr("CUDA_ERROR_ILLEGAL_ADDRESS"));
  EXPECT_THAT(data, Each(2));
}

TEST_F(CudaTest, RefusesAHostAddress) {
  copiesData = false;
  EXPECT_THAT(scale(0, test::scaleBundle()).message,
              HasSubstr("argument 0 is not in memory that this GPU can reach"));
  EXPECT_THAT(mock::state().events, ElementsAre("load ptx"));
}

TEST_F(CudaTest, PassesOnWhatTheDriverSaysOfBadPtx) {
  Bundle bundle = test::scaleBundle();
  std::string &text = bundle.targets[0].images[0].text;
  text.replace(text.find("mul.f32"), 7, "frobnicate");
  EXPECT_THAT(scale(0, bundle).message, HasSubstr("frobnicate"));
}

TEST_F(CudaTest, ReportsAFailureOfEachCallAndLeaksNothing) {
  ASSERT_FALSE(scale(0, test::scaleBundle()).failed());
  for (int call = mock::state().numCalls; call > 0; --call) {
    mock::state() = {.callToFail = call};
    EXPECT_THAT(scale(0, test::scaleBundle()).message, HasSubstr("failed: the mock driver refuses"))
        << call;
    EXPECT_EQ(mock::state().numLiveObjects, 0) << call;
  }
}

/// Scales a temporary of zeros, after it has made a map of it with this stride.
Bundle bundleWithAMap(int64_t stride) {
  Bundle bundle = test::scaleBundle();
  Function &function = bundle.targets[0].functions[0];
  function.parameters.clear();
  function.plan.clear();
  plan::StepWriter steps(function);
  step::Value one = steps.constant(1), count = steps.constant(32), bytes = steps.constant(128);
  step::Value data = steps.add(step::Allocate{bytes});
  steps.add(step::Clear{data, bytes});
  steps.add(step::EncodeTensorMap{data, {count, one}, {steps.constant(stride)}, {32, 1}, 4, 128});
  step::LaunchKernel launch{.grid = {one, one, one}, .operands = {{data, 8}, {count, 4}, {one, 4}}};
  steps.describeKernel(test::scaleKernel(), launch);
  steps.addLaunch(launch);
  return bundle;
}

TEST_F(CudaTest, ACallCanBeCapturedAndEncodesEachMapOnce) {
  std::unique_ptr<Device> device;
  std::unique_ptr<Program> program;
  ASSERT_FALSE(openCudaDevice(0, device).failed());
  ASSERT_FALSE(Program::load(*device, bundleWithAMap(128), program).failed());
  mock::state().capturing = true;
  EXPECT_EQ(program->call(program->functions()[0], {}).message, "");
  mock::state().capturing = false;

  uint64_t memory = 0;
  ASSERT_FALSE(device->allocate(128, memory).failed());
  mock::state().events.clear();
  Arena workspace(memory, 128);
  for (int i = 0; i < 2; ++i)
    EXPECT_EQ(program->call(program->functions()[0], {.workspace = &workspace}).message, "");
  EXPECT_THAT(mock::state().events,
              ElementsAre("encode a tensor map", "launch on stream 0", "launch on stream 0"));
  EXPECT_EQ(device->synchronize(nullptr).message + device->release(memory).message, "");
}

TEST_F(CudaTest, AMapThatTheDriverRefusesEndsTheCall) {
  for (auto [ordinal, stride, message] :
       {std::tuple(0, 136, "cuTensorMapEncodeTiled failed"), std::tuple(1, 128, "has no TMA")}) {
    std::unique_ptr<Device> device;
    std::unique_ptr<Program> program;
    ASSERT_FALSE(openCudaDevice(ordinal, device).failed());
    ASSERT_FALSE(Program::load(*device, bundleWithAMap(stride), program).failed());
    EXPECT_THAT(program->call(program->functions()[0], {}).message, HasSubstr(message));
    EXPECT_EQ(device->synchronize(nullptr).message, "");
  }
}

TEST_F(CudaTest, TheCApiRunsABundle) {
  std::string bundle = encode(test::scaleBundle());
  HeddleContext context = HEDDLE_CONTEXT_INIT;
  EXPECT_EQ(scaleThroughC(&context, bundle.data(), bundle.size(), data.data(), 40, -4), HeddleOk);
  EXPECT_THAT(data, Each(-8));
}

TEST_F(CudaTest, TheCApiReportsThroughItsContext) {
  std::string message;
  HeddleContext context = HEDDLE_CONTEXT_INIT;
  context.user = &message;
  context.onError = [](void *user, HeddleStatus, const char *text) {
    *static_cast<std::string *>(user) = text;
  };
  EXPECT_EQ(scaleThroughC(&context, "junk", 4, data.data(), 40, 1), HeddleRefused);
  EXPECT_EQ(message, "error: this is not a Heddle bundle\n");
  for (uint32_t version : {HEDDLE_ABI_VERSION - 1, HEDDLE_ABI_VERSION + 1}) {
    context.abiVersion = version;
    EXPECT_EQ(scaleThroughC(&context, "junk", 4, data.data(), 40, 1), HeddleWrongUsage);
  }
}

} // namespace
