// Bundles and their plans, on a device that only records what it is asked.
#include "runtime/Program.h"
#include "test/runtime/Fixtures.h"

#include <cstring>
#include <gmock/gmock.h>

using namespace heddle;
using namespace heddle::runtime;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Pair;

namespace {

struct Recorded {
  std::array<uint32_t, 3> grid, block;
  uint32_t sharedBytes;
  /// Each operand's value and size.
  std::vector<std::pair<uint64_t, size_t>> operands;
};

struct RecordingModule : Module {
  explicit RecordingModule(std::vector<Recorded> &launches) : launches(launches) {}

  Status launch(std::string_view, const Launch &launch) override {
    launches.push_back({launch.grid, launch.block, launch.dynamicSharedBytes});
    for (std::span<const std::byte> bytes : launch.arguments) {
      uint64_t value = 0;
      std::memcpy(&value, bytes.data(), bytes.size());
      launches.back().operands.emplace_back(value, bytes.size());
    }
    return {};
  }

  std::vector<Recorded> &launches;
};

struct PlanTest : testing::Test, Device {
  std::string name() const override { return "recorder"; }
  bool canRun(std::string_view target) const override { return target.starts_with("sm_8"); }
  Status load(const CodeImage &image, std::unique_ptr<Module> &module) override {
    loadedTarget = image.target;
    module = std::make_unique<RecordingModule>(launches);
    return {};
  }
  Status allocate(uint64_t, uint64_t &) override { return {Status::Internal}; }
  Status release(uint64_t) override { return {Status::Internal}; }
  Status copyIn(uint64_t, std::span<const std::byte>, void *) override {
    return {Status::Internal};
  }
  Status copyOut(std::span<std::byte>, uint64_t, void *) override { return {Status::Internal}; }
  Status synchronize(void *) override { return {Status::Internal}; }

  /// Goes through the encoding, so that every test covers it.
  Status run(const Bundle &bundle, const std::vector<Argument> &arguments, Call call = {}) {
    Bundle decoded;
    HEDDLE_PROPAGATE(decode(encode(bundle), decoded));
    std::unique_ptr<Program> program;
    HEDDLE_PROPAGATE(Program::load(*this, decoded, program));
    const Function *function = nullptr;
    HEDDLE_PROPAGATE(program->findFunction("", function));
    call.arguments = arguments;
    return program->call(*function, call);
  }

  plan::KernelInfo signature = test::scaleKernel();
  std::vector<Argument> valid = {{4096}, {48}, {7}};
  std::vector<Recorded> launches;
  std::string loadedTarget;
};

TEST_F(PlanTest, PassesEachArgumentAtItsSize) {
  signature.dynamicSharedBytes = 100;
  valid[1].value = -1;
  EXPECT_EQ(
      run(test::scaleBundle(signature), valid, {.grid = {5, 6, 7}, .sharedBytes = 20}).message, "");
  ASSERT_EQ(launches.size(), 1U);
  EXPECT_THAT(launches[0].grid, ElementsAre(5, 6, 7));
  EXPECT_THAT(launches[0].block, ElementsAre(32, 1, 1));
  EXPECT_EQ(launches[0].sharedBytes, 120U);
  EXPECT_THAT(launches[0].operands, ElementsAre(Pair(4096, 8), Pair(0xffffffff, 4), Pair(7, 4)));
}

TEST_F(PlanTest, AnEmptyGridLaunchesNothing) {
  EXPECT_FALSE(run(test::scaleBundle(), valid, {.grid = {3, 0, 1}}).failed());
  EXPECT_TRUE(launches.empty());
}

TEST_F(PlanTest, TheBlockComesFromTheKernelOrTheCaller) {
  EXPECT_FALSE(run(test::scaleBundle(), valid, {.block = {32, 1, 1}}).failed());
  EXPECT_THAT(run(test::scaleBundle(), valid, {.block = {64, 1, 1}}).message,
              HasSubstr("block size of 32 along x, not 64"));
  signature.block.reset();
  EXPECT_EQ(run(test::scaleBundle(signature), valid).code, Status::Usage);
  ASSERT_FALSE(run(test::scaleBundle(signature), valid, {.block = {8, 4, 2}}).failed());
  EXPECT_THAT(launches.back().block, ElementsAre(8, 4, 2));
}

TEST_F(PlanTest, ArithmeticWrapsAndNeverTraps) {
  using step::Arithmetic;
  auto compute = [&](Arithmetic::Operator op, int64_t lhs, int64_t rhs) {
    Bundle bundle = test::scaleBundle();
    bundle.targets[0].functions[0].plan = {step::Constant{lhs}, step::Constant{rhs},
                                           Arithmetic{op, 0, 1}, step::Constant{0},
                                           step::Require{3, Status::Fault, {"", ""}, {2}}};
    return run(bundle, valid).message;
  };
  EXPECT_EQ(compute(Arithmetic::Multiply, -6, 7), "-42");
  EXPECT_EQ(compute(Arithmetic::Add, INT64_MAX, 1), std::to_string(INT64_MIN));
  EXPECT_EQ(compute(Arithmetic::Remainder, INT64_MIN, -1), "0");
  EXPECT_THAT(compute(Arithmetic::Remainder, 1, 0), HasSubstr("divides by zero"));
}

TEST_F(PlanTest, TakesTheMostSpecificTargetThatRuns) {
  Bundle bundle = test::scaleBundle();
  for (const char *target : {"sm_86", "sm_90a"})
    bundle.targets.emplace_back(TargetCode(bundle.targets[0])).target = target;
  EXPECT_FALSE(run(bundle, valid).failed());
  EXPECT_EQ(loadedTarget, "sm_86");
  bundle.targets.erase(bundle.targets.begin(), bundle.targets.begin() + 2);
  EXPECT_EQ(run(bundle, valid).message, "error: recorder cannot run code for sm_90a\n");
}

TEST_F(PlanTest, RefusesAStepThatNamesWhatDoesNotExist) {
  for (const Step &wrong : std::vector<Step>{
           step::ReadArgument{3}, step::ReadExtent{0, 0}, step::Arithmetic{{}, 0, 1},
           step::Require{0, Status::Fault, {"text"}, {0}}, step::LaunchKernel{.image = 1}}) {
    Bundle bundle = test::scaleBundle();
    bundle.targets[0].functions[0].plan = {step::Constant{}, wrong};
    EXPECT_THAT(run(bundle, valid).message, HasSubstr("step 1 of 'scale' is malformed"));
  }
}

TEST(Bundle, KeepsEveryByteOfItsImages) {
  Bundle bundle = test::scaleBundle(), decoded;
  std::string binary("\0\xff\x80 cubin", 9);
  bundle.targets[0].images[0].binary = binary;
  ASSERT_FALSE(decode(encode(bundle), decoded).failed());
  EXPECT_EQ(decoded.targets[0].images[0].binary, binary);
  EXPECT_EQ(encode(decoded), encode(bundle));
}

TEST(Bundle, RefusesAnotherVersionAndEveryTruncation) {
  std::string bytes = encode(test::scaleBundle());
  Bundle decoded;
  for (size_t size = 0; size < bytes.size(); ++size)
    EXPECT_EQ(decode(bytes.substr(0, size), decoded).code, Status::Refused) << size;
  ++bytes[8];
  EXPECT_THAT(decode(bytes, decoded).message,
              HasSubstr("has version " + std::to_string(bundleVersion + 1)));
  bytes[8] = 1;
  EXPECT_THAT(decode(bytes, decoded).message, HasSubstr("has version 1"));
}

} // namespace
