#include "engine/images/projector.h"

#include <algorithm>
#include <charconv>

#include "base/log.h"
#include "weights/blame.h"
#include "weights/digest.h"

namespace gallop {
namespace {

TokenLimits limits_of(const ImageOptions& options, TokenLimits usual) {
  if (options.least_tokens && options.most_tokens && options.least_tokens > options.most_tokens) {
    fail("--image-min-tokens may not be more than --image-max-tokens");
  }
  // Rounding the sides down keeps more than a quarter of the area, so these floors leave an image its naming tokens.
  const int most = std::clamp(options.most_tokens.value_or(std::max(usual.most, options.least_tokens.value_or(0))),
                              4 * kNamingTokens, kMaxImageTokens);
  return {std::clamp(options.least_tokens.value_or(usual.least), kNamingTokens, most), most};
}

Token token_spelled(const Tokenizer& tokenizer, std::string_view spelling) {
  const std::vector<Token> tokens = tokenizer.encode(spelling);
  if (tokens.size() != 1) fail("the model cannot read images: it has no token {}", spelling);
  return tokens.front();
}

bool places_rows_and_columns(const Op& op) {
  const auto* attention = std::get_if<Attention>(&op);
  return attention != nullptr && attention->params.rope->sections[1] > 0;
}

}  // namespace

std::unique_ptr<Projector> Projector::open(const ImageOptions& options, const Model& target,
                                           const Tokenizer& tokenizer) try {
  return options.projector.empty() ? nullptr : std::make_unique<Projector>(options, target, tokenizer);
} catch (const Error& error) {
  if (!options.is_optional) throw;
  log::warning("images are off: {}", error.what());
  return nullptr;
}

Projector::Projector(const ImageOptions& options, const Model& target, const Tokenizer& tokenizer)
    : file_(options.projector),
      model_(file_),
      limits_(limits_of(options, model_.default_limits)),
      open_(token_spelled(tokenizer, VisionModel::kOpen)),
      pad_(token_spelled(tokenizer, VisionModel::kPad)),
      close_(token_spelled(tokenizer, VisionModel::kClose)) {
  if (model_.tower.token_width() != target.embedding_width) {
    fail("{} is for a model of width {}, and this one has {}", file_.path().string(), model_.tower.token_width(),
         target.embedding_width);
  }
  if (std::ranges::none_of(target.program.ops, places_rows_and_columns)) {
    fail("the model cannot read images: its RoPE has no sections for rows and columns");
  }
  log::info("images: {}, {} to {} tokens each; its weights load with the first image", file_.path().filename().string(),
            limits_.least, limits_.most);
}

SharedImage Projector::read(std::string file) const {
  const Extent grid = model_.grid_for(measure_picture(file), limits_);
  std::call_once(identified_, [&] { identity_ = fingerprint(file_); });
  const std::string hex = sha256(std::format("{} {} {} {}", identity_, grid.width, grid.height, sha256(file)));
  Image image{std::move(file), grid, {}, pad_};
  for (const char* digits = hex.data(); uint32_t& word : image.digest) {
    digits = std::from_chars(digits, digits + 8, word, 16).ptr;
  }
  return std::make_shared<const Image>(std::move(image));
}

void Projector::append(const Image& image, std::vector<Token>& prompt) const {
  prompt.push_back(open_);
  for (int index = 0; index < image.tokens(); ++index) prompt.push_back(image.token(index));
  prompt.push_back(close_);
}

size_t Projector::bytes() const { return file_.file_bytes() + vision::encoding_bytes(model_.tower, limits_.most); }

}  // namespace gallop
