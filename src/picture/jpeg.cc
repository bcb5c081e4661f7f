#include <turbojpeg.h>

#include <memory>
#include <new>

#include "base/error.h"
#include "picture/codecs.h"

namespace gallop::picture {
namespace {

constexpr int kMaxScans = 100;  // Each is a trip over the whole picture, and encoders write about ten.

class JpegReader {
 public:
  explicit JpegReader(std::string_view file) : file_(file) {
    if (!handle_) throw std::bad_alloc();
    tj3Set(handle_.get(), TJPARAM_SCANLIMIT, kMaxScans);
    check(tj3DecompressHeader(handle_.get(), bytes_of(file), file.size()));
  }

  int get(TJPARAM parameter) const { return tj3Get(handle_.get(), parameter); }

  void decode(std::span<uint8_t> pixels, TJPF format) const {
    check(tj3Decompress8(handle_.get(), bytes_of(file_), file_.size(), pixels.data(), 0, format));
  }

 private:
  // Cameras write files with harmless flaws, but one that was cut short would be finished in grey.
  void check(int status) const {
    if (status == 0) return;
    const std::string_view reason = tj3GetErrorStr(handle_.get());
    if (tj3GetErrorCode(handle_.get()) != TJERR_WARNING || reason.starts_with("Premature end")) {
      fail("the JPEG image cannot be read: {}", reason);
    }
  }

  std::string_view file_;
  std::unique_ptr<void, decltype(&tj3Destroy)> handle_{tj3Init(TJINIT_DECOMPRESS), tj3Destroy};
};

// A segment is 0xFF, its kind, and a length that counts itself.
std::string_view find_exif_segment(std::string_view file) {
  constexpr uint8_t kExifKind = 0xE1, kScanKind = 0xDA;
  const uint8_t* bytes = bytes_of(file);
  for (size_t at = 2; at + 4 <= file.size() && bytes[at] == 0xFF && bytes[at + 1] != kScanKind;) {
    const size_t length = bytes[at + 2] << 8 | bytes[at + 3];
    const std::string_view content = file.substr(at + 4, length - 2);
    if (bytes[at + 1] == kExifKind && content.starts_with(kExifPrefix)) return content;
    at += 2 + length;
  }
  return {};
}

}  // namespace

Header read_jpeg_header(std::string_view file) {
  const JpegReader reader(file);
  return {{reader.get(TJPARAM_JPEGWIDTH), reader.get(TJPARAM_JPEGHEIGHT)}, exif_orientation(find_exif_segment(file))};
}

void decode_jpeg(std::string_view file, std::span<uint8_t> rgba) {
  const JpegReader reader(file);
  const int colours = reader.get(TJPARAM_COLORSPACE);
  if (colours != TJCS_CMYK && colours != TJCS_YCCK) return reader.decode(rgba, TJPF_RGBA);
  // Inks are stored inverted, so each is the light that it lets through.
  reader.decode(rgba, TJPF_CMYK);
  for (size_t at = 0; at < rgba.size(); at += 4) {
    const std::span pixel = rgba.subspan(at, 4);
    for (uint8_t& ink : pixel.first(3)) ink = static_cast<uint8_t>((ink * pixel[3] + 127) / 255);
    pixel[3] = 255;
  }
}

}  // namespace gallop::picture
