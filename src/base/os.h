#pragma once

#include <cstddef>
#include <expected>
#include <filesystem>
#include <span>
#include <string>
#include <system_error>
#include <vector>

// What the portable classes of base/ ask of the operating system; no other layer includes this. A build takes posix/
// with linux/ or macos/, or else windows/. Those folders also define the functions of base/ that share no code.
namespace gallop::os {

// Memory.

size_t page_size();
// Zeroed pages, which take up RAM once they are touched. Null if the system refuses.
void* reserve_pages(size_t bytes);
// The same, but they may be in RAM from the start, if only that gets them huge pages.
void* reserve_huge_pages(size_t bytes);
void free_pages(void* start, size_t bytes);
bool lock_pages(void* start, size_t bytes);
// They then hold zeros.
void discard_pages(std::span<std::byte> pages);

// Files.

std::expected<std::span<const std::byte>, std::error_code> map_file(const std::filesystem::path& path, size_t bytes);
void unmap_file(std::span<const std::byte> mapped);
void evict_mapped(std::span<const std::byte> pages);

// Creates the file if need be, and follows no link. While it is open, it can still be read, renamed and removed.
std::expected<int, std::error_code> open_to_append(const std::filesystem::path& path, bool is_private);
void close_file(int file);
// Returns false if another holds the lock and `wait` is not set.
std::expected<bool, std::error_code> lock_file(int file, bool wait);
bool names_file(const std::filesystem::path& path, int file);
// Returns how many of the bytes it wrote.
std::expected<size_t, std::error_code> append_to_file(int file, std::span<const std::byte> bytes);
std::error_code empty_file(int file);
std::error_code flush_file(int file);

// The process.

// Those that this process may use, without their second hardware threads.
int physical_cores();
// The limits on its processor time, as `threads_within` takes them.
std::vector<std::string> processor_quotas();
// The calling thread's, which grows downwards. Empty if the system does not say.
std::span<const std::byte> own_stack();
// Empty if the system does not say.
std::filesystem::path program_path();
// Makes the system's other ways of asking a process to end, if it has any, raise SIGTERM.
void route_stop_requests();

}  // namespace gallop::os
