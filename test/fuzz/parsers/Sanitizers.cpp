// LLVM's allocators poison memory in their headers, and its libraries, which have no sanitizer,
// would never take the poison off.
// NOLINTNEXTLINE(readability-identifier-naming): the sanitizer's hook.
extern "C" const char *__asan_default_options() {
  return "allow_user_poisoning=0:detect_container_overflow=0:detect_odr_violation=0";
}
