#include <array>
#include <tuple>

#include "base/os.h"
#include "base/windows/win32.h"

namespace gallop::os {
namespace {

constexpr DWORD kShareAll = FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE;

OwnedHandle open_existing(const std::filesystem::path& path, DWORD access) {
  return own(CreateFileW(path.c_str(), access, kShareAll, nullptr, OPEN_EXISTING, FILE_ATTRIBUTE_NORMAL, nullptr));
}

// Only the low 32 bits of a handle count.
HANDLE handle_of(int file) { return LongToHandle(file); }

std::error_code error_unless(BOOL succeeded) { return succeeded ? std::error_code() : last_error(); }

// Gives access to this user alone, whatever the folder allows.
struct PrivateAccess {
  bool build() {
    DWORD size = 0;
    return GetTokenInformation(process_token(TOKEN_QUERY).get(), TokenUser, token.data(), token.size(), &size) &&
           InitializeAcl(list(), entries.size(), ACL_REVISION) &&
           AddAccessAllowedAce(list(), ACL_REVISION, FILE_ALL_ACCESS,
                               reinterpret_cast<TOKEN_USER*>(token.data())->User.Sid) &&
           InitializeSecurityDescriptor(&descriptor, SECURITY_DESCRIPTOR_REVISION) &&
           SetSecurityDescriptorDacl(&descriptor, TRUE, list(), FALSE) &&
           SetSecurityDescriptorControl(&descriptor, SE_DACL_PROTECTED, SE_DACL_PROTECTED);
  }

  ACL* list() { return reinterpret_cast<ACL*>(entries.data()); }

  alignas(TOKEN_USER) std::array<std::byte, sizeof(TOKEN_USER) + SECURITY_MAX_SID_SIZE> token;
  alignas(DWORD) std::array<std::byte, sizeof(ACL) + sizeof(ACCESS_ALLOWED_ACE) + SECURITY_MAX_SID_SIZE> entries;
  SECURITY_DESCRIPTOR descriptor;
};

}  // namespace

std::expected<std::span<const std::byte>, std::error_code> map_file(const std::filesystem::path& path, size_t bytes) {
  const OwnedHandle file = open_existing(path, GENERIC_READ);
  if (!file) return std::unexpected(last_error());
  const OwnedHandle mapping = own(CreateFileMappingW(file.get(), nullptr, PAGE_READONLY, 0, 0, nullptr));
  const void* const start = mapping ? MapViewOfFile(mapping.get(), FILE_MAP_READ, 0, 0, bytes) : nullptr;
  if (start == nullptr) return std::unexpected(last_error());
  return std::span(static_cast<const std::byte*>(start), bytes);
}

void unmap_file(std::span<const std::byte> mapped) { UnmapViewOfFile(mapped.data()); }

// Unlocking pages that are not locked takes them out of the working set.
void evict_mapped(std::span<const std::byte> pages) {
  VirtualUnlock(const_cast<std::byte*>(pages.data()), pages.size());
}

std::expected<int, std::error_code> open_to_append(const std::filesystem::path& path, bool is_private) {
  PrivateAccess access;
  if (is_private && !access.build()) return std::unexpected(last_error());
  SECURITY_ATTRIBUTES security{sizeof security, is_private ? &access.descriptor : nullptr, FALSE};
  const HANDLE file = CreateFileW(path.c_str(), GENERIC_WRITE | FILE_READ_ATTRIBUTES, kShareAll, &security, OPEN_ALWAYS,
                                  FILE_ATTRIBUTE_NORMAL | FILE_FLAG_OPEN_REPARSE_POINT, nullptr);
  if (file == INVALID_HANDLE_VALUE) return std::unexpected(last_error());
  FILE_ATTRIBUTE_TAG_INFO kind{};
  GetFileInformationByHandleEx(file, FileAttributeTagInfo, &kind, sizeof kind);
  if (kind.ReparseTag == IO_REPARSE_TAG_SYMLINK) {
    CloseHandle(file);
    return std::unexpected(std::make_error_code(std::errc::too_many_symbolic_link_levels));
  }
  return HandleToLong(file);
}

void close_file(int file) { CloseHandle(handle_of(file)); }

// Python's filelock takes the same byte, so this also holds against huggingface_hub. A mapping may still read it.
std::expected<bool, std::error_code> lock_file(int file, bool wait) {
  OVERLAPPED first_byte{};
  const DWORD flags = LOCKFILE_EXCLUSIVE_LOCK | (wait ? 0 : LOCKFILE_FAIL_IMMEDIATELY);
  if (LockFileEx(handle_of(file), flags, 0, 1, 0, &first_byte)) return true;
  if (GetLastError() == ERROR_LOCK_VIOLATION) return false;
  return std::unexpected(last_error());
}

bool names_file(const std::filesystem::path& path, int file) {
  const auto identity = [](HANDLE handle) {
    BY_HANDLE_FILE_INFORMATION facts{};
    GetFileInformationByHandle(handle, &facts);
    return std::tuple(facts.dwVolumeSerialNumber, facts.nFileIndexHigh, facts.nFileIndexLow);
  };
  const OwnedHandle named = open_existing(path, FILE_READ_ATTRIBUTES);
  return named && identity(named.get()) == identity(handle_of(file));
}

std::expected<size_t, std::error_code> append_to_file(int file, std::span<const std::byte> bytes) {
  DWORD written = 0;
  if (SetFilePointerEx(handle_of(file), {}, nullptr, FILE_END) &&
      WriteFile(handle_of(file), bytes.data(), bytes.size(), &written, nullptr)) {
    return written;
  }
  return std::unexpected(last_error());
}

std::error_code empty_file(int file) {
  return error_unless(SetFilePointerEx(handle_of(file), {}, nullptr, FILE_BEGIN) && SetEndOfFile(handle_of(file)));
}

std::error_code flush_file(int file) { return error_unless(FlushFileBuffers(handle_of(file))); }

}  // namespace gallop::os
