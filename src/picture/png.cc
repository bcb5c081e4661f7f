#include <png.h>

#include <algorithm>
#include <csetjmp>
#include <new>
#include <string>

#include "base/error.h"
#include "picture/codecs.h"

// libpng's simple interface would apply gamma, which the pictures that models are trained on never had.
namespace gallop::picture {
namespace {

class PngReader {
 public:
  explicit PngReader(std::string_view file) : rest_(file) {}
  PngReader(const PngReader&) = delete;
  PngReader& operator=(const PngReader&) = delete;
  ~PngReader() { png_destroy_read_struct(&png_, &info_, nullptr); }

  Header read_header() {
    if (info_ == nullptr) throw std::bad_alloc();
    guard([&] {
      png_set_read_fn(png_, this, read);
      // Texts and colour profiles are of no use, and may unpack to any size.
      png_set_keep_unknown_chunks(png_, PNG_HANDLE_CHUNK_NEVER, nullptr, -1);
      png_set_keep_unknown_chunks(png_, PNG_HANDLE_CHUNK_AS_DEFAULT, bytes_of("eXIf"), 1);
      png_read_info(png_, info_);
    });
    png_uint_32 size = 0;
    png_bytep exif = nullptr;
    png_get_eXIf_1(png_, info_, &size, &exif);
    return {{static_cast<int>(png_get_image_width(png_, info_)), static_cast<int>(png_get_image_height(png_, info_))},
            exif_orientation({reinterpret_cast<const char*>(exif), size})};
  }

  void read_pixels(std::span<uint8_t> rgba) {
    const size_t row_bytes = size_t{4} * read_header().stored.width;
    guard([&] {
      png_set_expand(png_);
      png_set_strip_16(png_);
      png_set_gray_to_rgb(png_);
      png_set_add_alpha(png_, 255, PNG_FILLER_AFTER);
      const int passes = png_set_interlace_handling(png_);
      png_read_update_info(png_, info_);
      for (int pass = 0; pass < passes; ++pass) {
        for (size_t row = 0; row < rgba.size(); row += row_bytes) png_read_row(png_, &rgba[row], nullptr);
      }
    });
  }

 private:
  // libpng reports an error by a jump, so `calls` may hold nothing that has a destructor.
  void guard(const auto& calls) {
    // NOLINTNEXTLINE(modernize-avoid-setjmp-longjmp)
    if (setjmp(png_jmpbuf(png_)) != 0) fail("the PNG image cannot be read: {}", reason_);
    calls();
  }

  static void read(png_structp png, png_bytep to, size_t size) {
    std::string_view& rest = static_cast<PngReader*>(png_get_io_ptr(png))->rest_;
    if (size > rest.size()) png_error(png, "it is cut short");
    std::copy_n(bytes_of(rest), size, to);
    rest.remove_prefix(size);
  }

  static void on_error(png_structp png, png_const_charp reason) {
    static_cast<PngReader*>(png_get_error_ptr(png))->reason_ = reason;
    png_longjmp(png, 1);
  }

  std::string_view rest_;
  std::string reason_;
  png_structp png_ = png_create_read_struct(PNG_LIBPNG_VER_STRING, this, on_error, [](png_structp, png_const_charp) {});
  png_infop info_ = png_create_info_struct(png_);
};

}  // namespace

Header read_png_header(std::string_view file) { return PngReader(file).read_header(); }

void decode_png(std::string_view file, std::span<uint8_t> rgba) { PngReader(file).read_pixels(rgba); }

}  // namespace gallop::picture
