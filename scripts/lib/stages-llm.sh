# A real language model's results, beside llama.cpp's and across devices. Sourced by scripts/test.

stage_llm() {
    need_models
    need_lavapipe
    check_perplexities
    check_greedy_text
}

check_perplexities() {
    local type model ours theirs text=$BUILD/perplexity-text
    tr -s ' \n' ' ' <LICENSE-APACHE | cut -c -5500 >"$text"
    for type in F16 Q8_0 Q4_0 Q4_K_M; do
        model=$MODELS/smollm2-$type.gguf
        ours=$("$ANYWARP" perplexity --model "$model" --file "$text" --context 256 --device cpu)
        theirs=$("$LLAMA_PREFIX/bin/llama-perplexity" -m "$model" -f "$text" -c 256 -b 256 --no-warmup 2>&1 |
            sed -n 's/.*Final estimate: PPL = \([0-9.]*\).*/\1/p')
        say "$type: the perplexity is $ours, and llama.cpp's is $theirs"
        python3 -c "raise SystemExit(not abs($ours / $theirs - 1) < 0.01)" || fail "they differ by 1% or more"
    done
}

check_greedy_text() {
    local device text expected=
    for device in cpu vulkan wgpu metal-sim; do
        text=$("$ANYWARP" generate --model "$MODELS/smollm2-F16.gguf" --prompt 'The capital of France is' \
            --temperature 0 --tokens 8 --device $device)
        say "$device:$text"
        [[ $text == *Paris* && $text == "${expected:=$text}" ]] || fail "$device's text is wrong"
    done
}
