#include "weights/hub/remote.h"

#include <algorithm>
#include <chrono>
#include <optional>
#include <thread>
#include <utility>

#include "base/log.h"
#include "base/partial_file.h"
#include "base/text.h"
#include "weights/byte_reader.h"
#include "weights/digest.h"
#include "weights/environment.h"
#include "weights/hub/http.h"
#include "weights/json_node.h"
#include "weights/names.h"
#include "weights/progress.h"

namespace gallop::hub {
namespace {

constexpr int kListingRetries = 3;
constexpr int kDownloadRetries = 6;  // They outlast a break of about 20 seconds.
constexpr std::chrono::milliseconds kFirstPause{300};
constexpr std::chrono::seconds kLongestPause{300};  // The window of Hugging Face's rate limits.
// The bridge that serves Xet files over plain HTTP refuses to send 50 GB or more in one reply.
constexpr uint64_t kMostAtOnce = uint64_t{1} << 30;
constexpr int kMaxPages = 100;  // Of a thousand files each.
constexpr size_t kMaxPageBytes = 32 << 20;
constexpr uint64_t kQuietBytes = 16 << 20;  // Smaller downloads get no progress bar.
constexpr size_t kGitHashLength = 40;
constexpr size_t kSha256Length = 64;

// Repeats `attempt` after a transient failure. One that moved `position()` forward does not count.
template <class Attempt, class Position>
void with_retries(int retries, Attempt attempt, Position position) {
  for (int failures = 0;; ++failures) {
    const auto before = position();
    try {
      return attempt();
    } catch (const TransientError& error) {
      if (position() > before) failures = 0;
      if (failures == retries) throw;
      if (error.pause() > kLongestPause) fail("{}; it asks for a pause of {}", error.what(), *error.pause());
      const std::chrono::duration<double> pause = error.pause() ? *error.pause() : kFirstPause * (1 << failures);
      log::warning("{}; trying again in {:.1f} s", error.what(), pause.count());
      std::this_thread::sleep_for(pause);
    }
  }
}

bool is_hash(std::string_view text, size_t length) {
  return text.size() == length && text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

struct Page {
  JsonNode body;
  std::string next_query;  // Empty on the last page.
};

// Only the query is taken from the link, so that a reply cannot send the token elsewhere.
std::string next_query(std::string_view links) {
  const size_t relation = links.find("rel=\"next\"");
  if (relation == std::string_view::npos) return "";
  const std::string_view link = links.substr(0, links.rfind('>', relation));
  const size_t query = link.rfind('?');
  return query == std::string_view::npos ? "" : std::string(link.substr(query));
}

Page get_page(const std::string& url, const std::string& token) {
  std::string body;
  const auto receive = [&](std::span<const std::byte> piece) {
    body += as_text(piece);
    if (body.size() > kMaxPageBytes) fail("the reply from {} is over {}", url, format_bytes(kMaxPageBytes));
  };
  const std::string links = http_get({.url = url, .token = token, .receive = receive});
  return {JsonNode::parse(body, url), next_query(links)};
}

RemoteFile read_file(const JsonNode& entry) {
  const JsonNode large = entry["lfs"];
  RemoteFile file{.path = entry["path"].get<std::string>(),
                  .size = static_cast<uint64_t>(entry["size"].get<int64_t>()),
                  .hash = (large ? large : entry)["oid"].get_or<std::string>("")};
  if (!is_hash(file.hash, large ? kSha256Length : kGitHashLength)) file.hash.clear();
  return file;
}

void check_room(const RemoteFile& file, const PartialFile& partial) {
  std::error_code unknown;
  const std::filesystem::path folder = partial.path().parent_path();
  const uint64_t room = std::filesystem::space(folder, unknown).available;
  // Some network file systems always say that they have none.
  if (unknown || room == 0 || partial.size() + room >= file.size) return;
  fail("{} needs {} more, and {} has {} free: make room, or set HF_HUB_CACHE", file.path,
       format_bytes(file.size - partial.size()), folder.string(), format_bytes(room));
}

void fetch_rest(const std::string& url, const std::string& token, const RemoteFile& file, PartialFile& partial) {
  check_room(file, partial);
  std::optional<Progress> progress;
  if (file.size > kQuietBytes) progress.emplace("downloading " + file.path, file.size, partial.size());
  const auto receive = [&](std::span<const std::byte> piece) {
    if (piece.size() > file.size - partial.size()) {
      partial.clear();
      fail("the server sent more than the {} bytes that it listed for {}", file.size, file.path);
    }
    partial.append(piece);
    if (progress) progress->update(partial.size());
  };
  const auto attempt = [&] {
    while (partial.size() < file.size) {
      const uint64_t offset = partial.size();
      const uint64_t length = std::min(file.size - offset, kMostAtOnce);
      http_get({.url = url,
                .token = token,
                .offset = offset,
                .length = length < file.size ? length : 0,
                .receive = receive});
      if (partial.size() < offset + length) throw TransientError("the download of " + file.path + " ended early");
    }
  };
  with_retries(kDownloadRetries, attempt, [&] { return partial.size(); });
}

}  // namespace

Remote::Remote(std::string repo, std::string token, bool persistent)
    : endpoint_(environment::hub_endpoint()), repo_(std::move(repo)), token_(std::move(token)) {
  with_retries(persistent ? kListingRetries : 0, [&] { list(); }, [] { return 0; });
}

void Remote::list() {
  const std::string api = std::format("{}/api/models/{}", endpoint_, repo_);
  const JsonNode commit = get_page(api, token_).body["sha"];
  commit_ = commit.get<std::string>();
  if (!is_hash(commit_, kGitHashLength)) commit.refuse("should be the hash of a commit");

  files_.clear();
  std::string query = "?recursive=true";
  for (int pages = 0; !query.empty(); ++pages) {
    if (pages == kMaxPages) fail("the listing of {} has more than {} pages", repo_, kMaxPages);
    const Page page = get_page(std::format("{}/tree/{}{}", api, commit_, query), token_);
    for (const JsonNode& entry : page.body.items()) {
      if (entry["type"].get<std::string>() != "file") continue;
      const RemoteFile file = read_file(entry);
      if (!is_contained_path(file.path)) fail("the listing of {} has the unsafe path '{}'", repo_, file.path);
      files_.emplace(file.path, file);
    }
    query = page.next_query;
  }
}

void Remote::download(const RemoteFile& file, const std::filesystem::path& destination) const {
  const std::string url = std::format("{}/{}/resolve/{}/{}", endpoint_, repo_, commit_, url_path(file.path));
  const auto hash_of = file.hash.size() == kSha256Length ? sha256_of_file : git_hash_of_file;
  PartialFile partial(destination, PartialFile::Mode::kResume);
  // What an earlier run left may be the damaged part, so a resumed download gets a second chance from the start.
  for (int chances = partial.size() > 0 ? 2 : 1; chances > 0; --chances) {
    fetch_rest(url, token_, file, partial);
    if (hash_of(partial.path()) == file.hash) return partial.commit();
    partial.clear();
  }
  fail("the download of {} is damaged: its hash is not {}", file.path, file.hash);
}

}  // namespace gallop::hub
