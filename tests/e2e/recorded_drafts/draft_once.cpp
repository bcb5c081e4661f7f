// draft_once LLAMA_CPP_FLAGS... < ROWS TOKENS...
// Has llama.cpp draft after the tokens, and prints three lines: the draft, the logits of the last ROWS rows of the
// drafter's last pass, and the first value of each row's side output, which in DSpark is its confidence.
#include <iostream>
#include <iterator>

#include "arg.h"
#include "speculative.h"

int main(int argc, char** argv) {
  common_params params;
  if (!common_params_parse(argc, argv, params, LLAMA_EXAMPLE_SPECULATIVE)) return 1;
  int rows = 0;
  std::cin >> rows;
  llama_tokens prompt(std::istream_iterator<llama_token>(std::cin), {});
  const llama_token anchor = prompt.back();
  prompt.pop_back();

  llama_backend_init();
  const auto target = common_init_from_params(params);
  common_params drafter_params = common_base_params_to_speculative(params);
  const auto drafter = common_speculative_init_from_params(drafter_params, target->model(), target->context());
  params.speculative.draft.ctx_tgt = target->context();
  params.speculative.draft.ctx_dft = drafter->context();
  const common_speculative_ptr speculation(common_speculative_init(params.speculative, 1));

  common_batch batch(target->context());
  for (const llama_token token : prompt) batch.add(token, batch.size(), 0, false);
  if (llama_process(target->context(), LLAMA_PROCESS_TYPE_DECODE, batch.get()) != 0) return 1;
  if (!common_speculative_process(speculation.get(), batch)) return 1;
  common_speculative_begin(speculation.get(), 0, prompt);
  // llama.cpp starts MTP with a row that pairs the first token with zeros. The publisher's code has none, nor do we.
  if (!params.speculative.has_dft()) llama_memory_seq_rm(llama_get_memory(drafter->context()), 0, 0, 1);

  llama_tokens draft;
  common_speculative_get_draft_params(speculation.get(), 0) = {
      .drafting = true, .pos0 = batch.size(), .id_last = anchor, .prompt = &prompt, .result = &draft};
  common_speculative_draft(speculation.get());

  for (const llama_token token : draft) std::cout << token << ' ';
  std::cout << '\n';
  const int vocabulary = llama_vocab_n_tokens(llama_model_get_vocab(target->model()));
  for (int row = -rows; row < 0; ++row) {
    std::copy_n(llama_get_logits_ith(drafter->context(), row), vocabulary,
                std::ostream_iterator<float>(std::cout, " "));
  }
  std::cout << '\n';
  for (int row = -rows; row < 0; ++row) {
    if (const float* side = llama_get_embeddings_nextn_ith(drafter->context(), row)) std::cout << *side << ' ';
  }
  std::cout << '\n';
}
