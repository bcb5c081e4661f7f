#include "server/page/page.h"

#include <algorithm>
#include <array>
#include <span>

#ifdef __clang__
#pragma clang diagnostic ignored "-Wc23-extensions"  // For #embed.
#endif

namespace gallop {
namespace {

// Should a reply ever become markup, it can still run nothing and reach nobody.
constexpr auto kPolicy =
    "default-src 'self'; img-src 'self' data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'";

constexpr unsigned char kIndex[] = {
#embed "index.html"
};
constexpr unsigned char kStyle[] = {
#embed "style.css"
};
constexpr unsigned char kIcon[] = {
#embed "icon.svg"
};
constexpr unsigned char kMain[] = {
#embed "main.js"
};
constexpr unsigned char kApi[] = {
#embed "api.js"
};
constexpr unsigned char kAttachments[] = {
#embed "attachments.js"
};
constexpr unsigned char kChat[] = {
#embed "chat.js"
};
constexpr unsigned char kDashboard[] = {
#embed "dashboard.js"
};
constexpr unsigned char kDom[] = {
#embed "dom.js"
};
constexpr unsigned char kMarkdown[] = {
#embed "markdown.js"
};
constexpr unsigned char kSettings[] = {
#embed "settings.js"
};

struct PageFile {
  std::string_view path;
  std::string_view type;
  std::span<const unsigned char> bytes;
};

constexpr auto kFiles = std::to_array<PageFile>({
    {"/", "text/html", kIndex},
    {"/page/style.css", "text/css", kStyle},
    {"/page/icon.svg", "image/svg+xml", kIcon},
    {"/page/main.js", "text/javascript", kMain},
    {"/page/api.js", "text/javascript", kApi},
    {"/page/attachments.js", "text/javascript", kAttachments},
    {"/page/chat.js", "text/javascript", kChat},
    {"/page/dashboard.js", "text/javascript", kDashboard},
    {"/page/dom.js", "text/javascript", kDom},
    {"/page/markdown.js", "text/javascript", kMarkdown},
    {"/page/settings.js", "text/javascript", kSettings},
});

}  // namespace

bool asks_for_page(const HttpRequest& request) {
  return request.method == "GET" && std::ranges::contains(kFiles, request.path, &PageFile::path);
}

HttpReply page_file(const HttpRequest& request) {
  const PageFile& file = *std::ranges::find(kFiles, request.path, &PageFile::path);
  return {.body = {file.bytes.begin(), file.bytes.end()},
          .content_type = std::string(file.type) + "; charset=utf-8",
          .headers = {{"Content-Security-Policy", kPolicy}, {"Cache-Control", "no-cache"}}};
}

}  // namespace gallop
