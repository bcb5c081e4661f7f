#include "server/attachments.h"

#include <openssl/evp.h>

#include <algorithm>

#include "base/mapped_file.h"
#include "base/stopwatch.h"
#include "base/text.h"
#include "engine/images/projector.h"
#include "server/api_error.h"
#include "weights/byte_reader.h"
#include "weights/hub/http.h"
#include "weights/names.h"

namespace gallop {
namespace {

constexpr size_t kMaxImages = 1024;
constexpr size_t kMaxImageBytes = size_t{128} << 20;  // Of all the files of a request.
constexpr double kMaxFetchMs = 30'000;

void check_image_bytes(size_t bytes) {
  if (bytes > kMaxImageBytes) fail("the images of a request may have at most {}", format_bytes(kMaxImageBytes));
}

std::string from_base64(std::string_view given) {
  std::string text(given);
  std::erase_if(text, [](char c) { return c == '\n' || c == '\r' || c == ' ' || c == '\t'; });
  text.erase(text.find_last_not_of('=') + 1);
  const size_t size = text.size() * 3 / 4;
  text.append(-text.size() % 4, '=');
  std::string bytes(text.size(), '\0');
  if (EVP_DecodeBlock(reinterpret_cast<unsigned char*>(bytes.data()),
                      reinterpret_cast<const unsigned char*>(text.data()), static_cast<int>(text.size())) < 0) {
    fail("the image is not valid base64");
  }
  bytes.resize(size);
  return bytes;
}

std::string from_data_url(std::string_view url) {
  const size_t comma = url.find(',');
  if (comma == url.npos || !url.substr(0, comma).ends_with(";base64")) {
    fail("the data URL of an image must have the form data:TYPE;base64,DATA");
  }
  return from_base64(url.substr(comma + 1));
}

// The refusal is the same whatever lies outside the folder, so that it tells nothing of that.
std::string from_folder(const std::filesystem::path& folder, std::string_view name) {
  if (folder.empty()) fail("the server reads no image files unless it is started with --media-path");
  std::error_code missing;
  const auto path = is_contained_path(name) ? std::filesystem::canonical(folder / name, missing) : "";
  if (std::ranges::mismatch(folder, path).in1 != folder.end() || !std::filesystem::is_regular_file(path, missing)) {
    fail("there is no file '{:.200}' inside --media-path", name);
  }
  const MappedFile file(path);
  check_image_bytes(file.bytes().size());
  return std::string(as_text(file.bytes()));
}

std::string from_network(std::string_view url, bool allowed) {
  if (!allowed) {
    fail("the server fetches no images unless it is started with --media-allow-private-urls; send a data URL");
  }
  std::string bytes;
  const auto receive = [&bytes, stopwatch = Stopwatch()](std::span<const std::byte> piece) {
    check_image_bytes(bytes.size() + piece.size());
    if (stopwatch.elapsed_ms() > kMaxFetchMs) fail("the image took more than {} s to fetch", kMaxFetchMs / 1000);
    bytes += as_text(piece);
  };
  hub::http_get({.url = std::string(url), .receive = receive, .is_to_hub = false});
  return bytes;
}

std::string image_file(std::string_view source, const MediaOptions& media) {
  constexpr std::string_view kFile = "file://";
  if (source.starts_with("data:")) return from_data_url(source);
  if (source.starts_with(kFile)) return from_folder(media.folder, source.substr(kFile.size()));
  if (source.starts_with("http://") || source.starts_with("https://")) return from_network(source, media.fetches);
  return from_base64(source);
}

}  // namespace

int Attachments::add(std::string_view source) {
  if (!are_readable()) throw ApiError(501, "this server reads only text; for images, start it with --mmproj");
  if (images_.size() == kMaxImages) fail("a request may have at most {} images", kMaxImages);
  std::string file = image_file(source, model_->options.media);
  check_image_bytes(bytes_ + file.size());
  bytes_ += images_.emplace_back(model_->engine.projector()->read(std::move(file)))->file.size();
  return static_cast<int>(images_.size()) - 1;
}

std::vector<Token> Attachments::expand(std::vector<Token> prompt) const {
  if (images_.empty()) return prompt;
  std::vector<Token> expanded;
  for (const Token token : prompt) {
    if (is_of_image(token)) {
      model_->engine.projector()->append(*images_[image_number(token)], expanded);
    } else {
      expanded.push_back(token);
    }
  }
  return expanded;
}

}  // namespace gallop
