// The two functions that would tie a wheel to Debian 12's own glibc and libstdc++. LLVM's static
// libraries call them, so no header of ours could choose older ones.
#include <condition_variable>
#include <cstdint>
#include <sys/random.h>

extern "C" uint32_t arc4random() noexcept {
  uint32_t bits = 0;
  // A request this small is met whole, once the kernel has its entropy.
  while (getrandom(&bits, sizeof bits, 0) < 0 && errno == EINTR) {
  }
  return bits;
}

void std::condition_variable::wait(unique_lock<mutex> &lock) {
  pthread_cond_wait(native_handle(), lock.mutex()->native_handle());
}
