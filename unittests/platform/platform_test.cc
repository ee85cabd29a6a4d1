#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdlib>
#include <cstring>
#include <set>
#include <thread>

#include "platform/allocator.h"
#include "platform/cpu_features.h"
#include "platform/parallel.h"
#include "platform/random.h"
#include "unittests/support.h"

namespace oarlock {
namespace {

TEST(Allocator, GivesAlignedWritableBlocksOfAnySize) {
  CachingHostAllocator allocator;
  for (const size_t bytes : {0, 1, 63, 64, 65, 100'000, 5'000'000}) {
    const MemoryBlock block = allocator.Allocate(bytes);
    ASSERT_NE(block.data, nullptr);
    EXPECT_EQ(reinterpret_cast<uintptr_t>(block.data) % kAlignment, 0U);
    EXPECT_GE(block.bytes, bytes);
    std::memset(block.data, 1, block.bytes);
    allocator.Free(block);
  }
}

TEST(Allocator, DiscardsOnlyWholePagesWithinARange) {
  constexpr int kPage = 4096;
  alignas(kPage) std::array<char, size_t{4} * kPage> pages;
  pages.fill(1);
  DiscardPages(pages.data() + 1, kPage);
  EXPECT_EQ(std::ranges::count(pages, 0), 0);
  DiscardPages(pages.data() + 1, pages.size() - 2);
  EXPECT_EQ(std::ranges::count(pages, 0), 2 * kPage);
  EXPECT_EQ(std::ranges::find(pages, 0) - pages.begin(), kPage);
}

TEST(Allocator, ReusesAFreedBlockForANearbySizeOnly) {
  CachingHostAllocator allocator;
  const MemoryBlock first = allocator.Allocate(100'000);
  allocator.Free(first);
  const MemoryBlock small = allocator.Allocate(100);
  EXPECT_EQ(allocator.cached_bytes(), first.bytes);
  const MemoryBlock again = allocator.Allocate(99'000);
  EXPECT_EQ(again.data, first.data);
  EXPECT_EQ(allocator.cached_bytes(), 0U);
  allocator.Free(small);
  allocator.Free(again);
  allocator.ReleaseCache();
  EXPECT_EQ(allocator.cached_bytes(), 0U);
}

TEST(Allocator, LetsGoOfALargeBlockThatALargerOneFollows) {
  CachingHostAllocator allocator;
  for (size_t megabytes = 2; megabytes < 64; megabytes += 3) {
    const MemoryBlock block = allocator.Allocate(megabytes << 20);
    allocator.Free(block);
    EXPECT_EQ(allocator.cached_bytes(), block.bytes);
  }
}

TEST(Allocator, KeepsNoMoreThanItsFlagAllows) {
  const ScopedFlag limit("FLAGS_allocator_cache_mb", "1");
  CachingHostAllocator allocator;
  const auto take = [&](size_t kilobytes) { return allocator.Allocate(kilobytes << 10); };
  for (const MemoryBlock block : {take(400), take(400), take(400), take(2000)}) {
    allocator.Free(block);
    EXPECT_GT(allocator.cached_bytes(), 0U);
    EXPECT_LE(allocator.cached_bytes(), size_t{1} << 20);
  }
}

TEST(Allocator, ThrowsWhereMemoryIsShort) {
  EXPECT_ERROR(HostAllocator().Allocate(SIZE_MAX), kMemory, "18446744073709551615 bytes");
  EXPECT_ERROR(HostAllocator().Allocate((size_t{1} << 47) - 1), kMemory, "cannot allocate");
}

class Parallel : public testing::Test {
 protected:
  void SetUp() override { UseThreads(3); }
  void TearDown() override { UseThreads(NumThreads()); }

  static size_t ThreadsUsed(int64_t count, int64_t grain) {
    std::vector<std::thread::id> threads(count);
    ParallelFor(count, grain, [&](int64_t begin, int64_t end) {
      std::fill(threads.begin() + begin, threads.begin() + end, std::this_thread::get_id());
    });
    return std::set(threads.begin(), threads.end()).size();
  }
};

TEST_F(Parallel, VisitsEachIndexOnce) {
  for (const int64_t count : {0, 1, 2, 3, 4, 100, 1001}) {
    for (const int64_t grain : {0, 1, 7, 5000}) {
      std::vector<std::atomic<int>> visits(count);
      ParallelFor(count, grain, [&](int64_t begin, int64_t end) {
        EXPECT_LT(begin, end);
        for (int64_t i = begin; i < end; ++i) ++visits[i];
      });
      EXPECT_EQ(std::count(visits.begin(), visits.end(), 1), count) << "grain " << grain;
    }
  }
}

TEST_F(Parallel, SplitsCountsBeyond32Bits) {
  std::atomic<int64_t> total = 0;
  ParallelFor(INT64_MAX, 1, [&](int64_t begin, int64_t end) { total += end - begin; });
  EXPECT_EQ(total, INT64_MAX);
}

TEST_F(Parallel, UsesAsManyThreadsAsTheGrainAllows) {
  EXPECT_EQ(ThreadsUsed(100, 1), 3U);
  EXPECT_EQ(ThreadsUsed(100, 50), 2U);
  EXPECT_EQ(ThreadsUsed(100, 51), 1U);
  ParallelFor(3, 1, [](int64_t, int64_t) { EXPECT_EQ(ThreadsUsed(100, 1), 1U); });
}

TEST_F(Parallel, HandsAWorkersExceptionToTheCaller) {
  const auto body = [](int64_t /*begin*/, int64_t end) {
    OARLOCK_CHECK_AS(kIndex, end < 30, "index ", end);
  };
  EXPECT_ERROR(ParallelFor(30, 1, body), kIndex, "index 30");
  EXPECT_EQ(ThreadsUsed(30, 1), 3U);
}

TEST_F(Parallel, WorksInAForkedChild) {
  ASSERT_EQ(ThreadsUsed(30, 1), 3U);
  const pid_t child = fork();
  ASSERT_GE(child, 0);
  if (child == 0) {
    alarm(60);
    _exit(static_cast<int>(ThreadsUsed(30, 1)));
  }
  int status = 0;
  waitpid(child, &status, 0);
  ASSERT_TRUE(WIFEXITED(status));
  EXPECT_EQ(WEXITSTATUS(status), 3);
}

TEST(Errors, FormatTheirMessageOnlyOnFailure) {
  int formatted = 0;
  OARLOCK_CHECK(formatted == 0, ++formatted);
  EXPECT_EQ(formatted, 0);
  const Ints shape{2, -1};
  EXPECT_ERROR(OARLOCK_CHECK(false, "got ", shape, " and ", 0.1), kValue, "got [2, -1] and 0.1");
}

TEST(Errors, BlameTheInnermostOp) {
  Error error(ErrorKind::kType, "wrong");
  error.Blame("relu", "model.py:7");
  error.Blame("while", "model.py:3");
  EXPECT_STREQ(error.what(), "op 'relu': wrong\n  The op was made at model.py:7");
  EXPECT_EQ(error.kind(), ErrorKind::kType);
}

TEST(Errors, SuggestTheNearestName) {
  EXPECT_EQ(SuggestNearest("CONV2", {"concat", "conv2d", "cos"}), " Did you mean 'conv2d'?");
  EXPECT_EQ(SuggestNearest("x", {}), "");
}

TEST(Flags, RefuseBadValuesAndKeepTheOld) {
  const ScopedFlag threads("FLAGS_num_threads", "5");
  for (const char* bad : {"-1", "1025", "many", "", "99999999999"}) {
    EXPECT_ERROR(SetFlag("FLAGS_num_threads", bad), kValue, "FLAGS_num_threads", "0 to 1024", bad);
    EXPECT_EQ(NumThreads(), 5);
  }
  EXPECT_ERROR(GetFlag("FLAGS_use_mkldn"), kValue, "Did you mean 'FLAGS_use_mkldnn'");
  EXPECT_ERROR(SetFlag("", "1"), kValue, "no flag");
}

TEST(Flags, ComeFromTheEnvironment) {
  const ScopedFlag restored("FLAGS_use_mkldnn", "true");
  setenv("FLAGS_use_mkldnn", "0", 1);
  LoadFlagsFromEnvironment();
  EXPECT_FALSE(flags::UseMkldnn());
  setenv("FLAGS_use_mkldnn", "perhaps", 1);
  EXPECT_ERROR(LoadFlagsFromEnvironment(), kValue, "true or false", "'perhaps'");
  unsetenv("FLAGS_use_mkldnn");
}

TEST(Places, AreAnOpenSet) {
  struct Counting final : Device {
    MemoryBlock Allocate(size_t bytes) override {
      ++live;
      return HostAllocator().Allocate(bytes);
    }
    void Free(MemoryBlock block) override {
      --live;
      HostAllocator().Free(block);
    }
    void Copy(void* to, const void* from, size_t bytes, Direction direction) override {
      std::memcpy(to, from, bytes);
      copies.push_back(direction);
    }
    void Synchronize() override {}

    int live = 0;
    std::vector<Direction> copies;
  };
  static Counting first;
  static Counting second;
  const Place place{"abacus", 1};
  EXPECT_FALSE(IsAvailable(place));
  EXPECT_ERROR(DeviceOf(place), kState, "abacus:1", "cpu", "mkldnn", "load_plugin");

  RegisterPlace(place.name, {&first, &second});
  EXPECT_EQ(DeviceOf(place), &second);
  EXPECT_ERROR(DeviceOf({"abacus", 2}), kState, "abacus:2", "2 devices");
  {
    Tensor host(DataType::kInt64, {1});
    *host.mutable_data<int64_t>() = 7;
    const Tensor moved = host.On(&first).On(&second).Clone();
    EXPECT_EQ(second.live, 1);
    EXPECT_ERROR(moved.raw(), kState, "device's memory");
    EXPECT_EQ(moved.ToInts(), Ints{7});
  }
  using enum Device::Direction;
  EXPECT_EQ(first.copies, (std::vector{kToDevice, kToHost}));
  EXPECT_EQ(second.copies, (std::vector{kToDevice, kWithin, kToHost}));
  EXPECT_EQ(first.live + second.live, 0);
  EXPECT_ERROR(RegisterPlace(place.name, {&first}), kValue, "already registered");
}

TEST(VectorTargets, AreChosenByName) {
  const Strings targets = VectorTargets();
  ASSERT_FALSE(targets.empty());
  SelectVectorTarget(targets.back());
  EXPECT_EQ(VectorTargets(), targets);
  SelectVectorTarget("");
  EXPECT_ERROR(SelectVectorTarget("MMX"), kValue, "'MMX'", targets[0]);
}

TEST(Random, IsSplitMix64AndRepeatsAfterASeed) {
  EXPECT_EQ(RandomBits(0, 0), 0xE220A8397B1DCDAFULL);
  SetGlobalSeed(5);
  const uint64_t first = NextGlobalKey();
  EXPECT_NE(NextGlobalKey(), first);
  SetGlobalSeed(5);
  EXPECT_EQ(NextGlobalKey(), first);
}

}  // namespace
}  // namespace oarlock
