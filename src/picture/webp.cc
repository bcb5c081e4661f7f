#include <webp/decode.h>
#include <webp/demux.h>

#include <memory>

#include "base/error.h"
#include "picture/codecs.h"

namespace gallop::picture {
namespace {

using Demuxer = std::unique_ptr<WebPDemuxer, decltype(&WebPDemuxDelete)>;

[[noreturn]] void refuse_webp() { fail("the WebP image cannot be read: it is damaged or cut short"); }

Demuxer open_webp(std::string_view file) {
  const WebPData data{bytes_of(file), file.size()};
  Demuxer demuxer(WebPDemux(&data), WebPDemuxDelete);
  if (!demuxer) refuse_webp();
  return demuxer;
}

Extent canvas_of(const Demuxer& demuxer) {
  return {static_cast<int>(WebPDemuxGetI(demuxer.get(), WEBP_FF_CANVAS_WIDTH)),
          static_cast<int>(WebPDemuxGetI(demuxer.get(), WEBP_FF_CANVAS_HEIGHT))};
}

}  // namespace

Header read_webp_header(std::string_view file) {
  const Demuxer demuxer = open_webp(file);
  WebPChunkIterator exif{};
  if (WebPDemuxGetChunk(demuxer.get(), "EXIF", 1, &exif) == 0) return {canvas_of(demuxer)};
  return {canvas_of(demuxer), exif_orientation({reinterpret_cast<const char*>(exif.chunk.bytes), exif.chunk.size})};
}

// The demuxer has checked that each frame lies inside the canvas.
void decode_webp(std::string_view file, std::span<uint8_t> rgba) {
  const Demuxer demuxer = open_webp(file);
  WebPIterator frame{};
  if (WebPDemuxGetFrame(demuxer.get(), 1, &frame) == 0) refuse_webp();
  const int row_bytes = 4 * canvas_of(demuxer).width;
  const std::span to = rgba.subspan(size_t{1} * frame.y_offset * row_bytes + size_t{4} * frame.x_offset);
  if (WebPDecodeRGBAInto(frame.fragment.bytes, frame.fragment.size, to.data(), to.size(), row_bytes) == nullptr) {
    refuse_webp();
  }
}

}  // namespace gallop::picture
